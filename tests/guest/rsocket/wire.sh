#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: our rsockets talk to the unpatched base's, as client and server
# Needs: unpatched
# Topic: fixes
# Timeout: 240
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

# peer BUILD ARGUMENT...
peer() {
	LD_LIBRARY_PATH=$1/lib "$1/tests/bench/rs_peer" "${@:2}"
}

# talk SERVER_BUILD CLIENT_BUILD ADDRESS PORT
talk() {
	echo "$*"
	peer "$1" serve "$3" "$4" | { read -r && peer "$2" call "$3" "$4" 300000; }
}

plug
rdma link add siw0 type siw netdev net1
for host in "$address" 198.51.100.1; do
	talk "$T_BUILD" "$T_BUILD/unpatched" "$host" 7001
	talk "$T_BUILD/unpatched" "$T_BUILD" "$host" 7002
done
