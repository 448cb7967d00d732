#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: rdma_prefork's demo, which './build.sh demo' shows
# Cases: rxe siw-eio rxe-wait mlx5
# Needs: series
set -euo pipefail

# demo KIND: a driver, with -eio for an old kernel's answers after the removal,
# or with -wait for a removal that waits for its users. mlx5 is the real driver,
# whose emulated firmware fails.
demo() {
	driver=${1%-*}
	name=${1%-eio}-demo
	add="rdma link add $name type $driver netdev net0"
	remove="rdma link delete $name"
	address=192.0.2.1
	if [ "$1" = mlx5 ]; then
		name=mlx5_0 add="connectx plug" remove="connectx crash" address=198.18.0.1
	fi
	preload=
	[ "$1" = "${1%-eio}" ] || preload=$T_BUILD/tests/libinject-eio.so

	[ "$1" = rxe ] || [ -d /sys/module/unplug ] || /run/busybox insmod /run/modules/unplug.ko

	printf '\n=== %s\n' "$1"
	$add
	# A build with only some providers warns of each other provider.
	LD_PRELOAD=$preload ASAN_OPTIONS=verify_asan_link_order=0 rdma_prefork -w 2 -s 2 \
		-d "$name" -R "$remove" -A "$add" demo $address 2>&1 |
		grep --line-buffered -v "couldn't load driver"
	if [ "$1" = mlx5 ]; then connectx pull; else $remove; fi
}

for device in /sys/class/infiniband/*; do
	[ ! -e "$device" ] || rdma link delete "${device##*/}"
done
for kind; do
	demo "$kind"
done
