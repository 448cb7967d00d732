#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: rdma_prefork's demo, which './build.sh demo' shows
# Cases: rxe siw-eio rxe-wait
# Needs: series
set -euo pipefail

# demo KIND: a driver, with -eio for an old kernel's answers after the removal,
# or with -wait for a removal that waits for its users
demo() {
	driver=${1%-*}
	name=${1%-eio}-demo
	add="rdma link add $name type $driver netdev net0"
	preload=
	[ "$1" = "${1%-eio}" ] || preload=$T_BUILD/tests/libinject-eio.so

	[ "$1" = rxe ] || [ -d /sys/module/unplug ] || /run/busybox insmod /run/modules/unplug.ko

	printf '\n=== %s\n' "$1"
	$add
	# A build with only rxe and siw warns of each other provider.
	LD_PRELOAD=$preload ASAN_OPTIONS=verify_asan_link_order=0 rdma_prefork -w 2 -s 2 \
		-d "$name" -R "rdma link delete $name" -A "$add" demo 192.0.2.1 2>&1 |
		grep --line-buffered -v "couldn't load driver"
	rdma link delete "$name"
}

for device in /sys/class/infiniband/*; do
	[ ! -e "$device" ] || rdma link delete "${device##*/}"
done
[ $# -gt 0 ] || set -- rxe siw-eio
for kind; do
	demo "$kind"
done
