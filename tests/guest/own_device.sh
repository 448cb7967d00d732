#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: 'tests/run --device' uses a device that is there already, and
#   removes it only on request
# Needs: series
# Timeout: 400
set -euo pipefail

add='rdma link add mine type rxe netdev net1'
run() {
	"$T_TOP/tests/run" --build "$T_BUILD" --device mine --address 198.51.100.1 "$@" | tee log
}

$add
run import/contexts verbs/unplug:rxe
grep '^pass  guest/import/contexts:rxe' log
grep '^skip  guest/import/contexts:siw.*another kind' log
grep '^skip  guest/verbs/unplug:rxe.*--unplug' log
run --unplug 'touch /run/unplugged && rdma link delete mine' --replug "$add" verbs/unplug:rxe
grep '^pass  guest/verbs/unplug:rxe' log
test -e /run/unplugged -a -e /sys/class/infiniband/mine
