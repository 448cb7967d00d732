# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# shellcheck shell=bash disable=SC2034
# For scripts: rxe0, or the emulated ConnectX that $T_FOR_RXE puts in its place.
# The programs that a script starts find it in $T_NAME and $T_ADDRESS.

if [ -z "${T_FOR_RXE:-}" ]; then
	device=rxe0 address=192.0.2.1
	plug() {
		rdma link add rxe0 type rxe netdev net0
	}
	unplug() {
		rdma link delete $device
	}
	# Leaves in packets how many the device has sent.
	count_packets() {
		read -r packets </sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
	}
else
	device=mlx5_0 address=198.18.0.1
	plug() {
		connectx plug
	}
	unplug() {
		case $T_FOR_RXE in
		*-crash | *-freeze) connectx "${T_FOR_RXE#*-}" ;;
		*) connectx unbind ;;
		esac
	}
	count_packets() {
		local kind
		while read -r kind packets && [ "$kind" != requests ]; do :; done </proc/connectx
	}
fi
export T_NAME=$device T_ADDRESS=$address
