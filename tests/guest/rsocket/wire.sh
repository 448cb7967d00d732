#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: our rsockets talk to the unpatched base's, as client and server
# Needs: unpatched
# Topic: fixes
# Timeout: 240
set -euo pipefail

# peer BUILD ARGUMENT...
peer() {
	LD_LIBRARY_PATH=$1/lib "$1/tests/bench/rs_peer" "${@:2}"
}

# talk SERVER_BUILD CLIENT_BUILD ADDRESS PORT
talk() {
	echo "$*"
	peer "$1" serve "$3" "$4" | { read -r && peer "$2" call "$3" "$4" 300000; }
}

rdma link add rxe0 type rxe netdev net0
rdma link add siw0 type siw netdev net1
for address in 192.0.2.1 198.51.100.1; do
	talk "$T_BUILD" "$T_BUILD/unpatched" $address 7001
	talk "$T_BUILD/unpatched" "$T_BUILD" $address 7002
done
