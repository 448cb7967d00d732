#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: under IBV_SHOW_WARNINGS, an empty list of devices says that
#   ib_uverbs is not loaded, but only if the kernel has a device
# Needs: series
# Topic: explain
set -euo pipefail

load() {
	modprobe -d /run/kernel -C /dev/null -a "$@"
}

said() {
	IBV_SHOW_WARNINGS=1 ibv_devices 2>&1 | tee /dev/stderr | grep -c 'run modprobe ib_uverbs' || true
}

rmmod siw rdma_ucm
shopt -s nullglob
holders=(/sys/module/ib_uverbs/holders/*)
rmmod "${holders[@]##*/}" rdma_cm ib_uverbs
load siw
if [ -d /sys/module/ib_uverbs ]; then
	load rdma_ucm rdma_rxe
	echo "this kernel's siw loads ib_uverbs, so no device can be without it"
	exit 77
fi
test "$(said)" = 0
rdma link add siw0 type siw netdev net0
test "$(said)" = 1
load ib_uverbs rdma_ucm rdma_rxe
test "$(said)" = 0
ibv_devices | grep siw0
