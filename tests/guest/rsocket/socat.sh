#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: Debian's socat copies a file under librspreload, over rsockets
#    and to a server that has only TCP
# Needs: tools
# Topic: fixes
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

preloaded() {
	LD_LIBRARY_PATH=$T_BUILD/lib LD_PRELOAD=$T_BUILD/lib/librspreload.so "$@"
}

# copy ADDRESS PORT LISTENING_COMMAND [preloaded]
copy() {
	rm -f received
	${4:-} socat -u "TCP4-LISTEN:$2,bind=$1" CREATE:received &
	until $3 | grep -q "$1:$2"; do
		kill -0 $!
		sleep 0.1
	done
	preloaded socat -u OPEN:sent "TCP4:$1:$2"
	wait $!
	cmp sent received
}

plug
rdma link add siw0 type siw netdev net1
head -c 500000 /dev/urandom >sent
copy "$address" 7001 'rdma resource show cm_id' preloaded
copy 198.51.100.1 7002 'rdma resource show cm_id' preloaded
copy "$address" 7003 'ss -ltn'
