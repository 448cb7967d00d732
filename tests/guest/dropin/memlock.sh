#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: Debian's perftest says that the locked-memory limit stopped it
# Topic: explain
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

cd "$(mktemp -d)"
plug
export LD_LIBRARY_PATH=$T_BUILD/lib
perftest=(/usr/bin/ib_write_bw -d "$device" -x 1 -s 8388608 -n 5 -F)

"${perftest[@]}" >server.log 2>&1 &
server=$!
until grep -q ':0000 0A ' /proc/net/tcp /proc/net/tcp6; do
	kill -0 $server
	sleep 0.2
done
ulimit -l 8192
if IBV_SHOW_WARNINGS=1 setpriv --bounding-set=-ipc_lock "${perftest[@]}" "$address" 2>client.log; then
	echo "it ran within the limit"
	exit 1
fi
wait $server || true
cat client.log
grep -q '^libibverbs: ibv_reg_mr of 16 MiB failed: RLIMIT_MEMLOCK is 8 MiB' client.log
