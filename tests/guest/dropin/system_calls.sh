#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: a program that asks for nothing has the base's descriptors,
#   threads, fork handlers and locks, and its system calls but for one F_GETFL
#   for each PD and one page that a fork wipes
# Needs: unpatched
# Topic: sharing
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

# observe BUILD NAME: the base's binary on that build's libraries
observe() {
	LD_LIBRARY_PATH=$1/lib strace -o "$2.trace" \
		"$T_BUILD/unpatched/tests/bench/bystander" $device >"$2"
	# The loader's work depends on the build's folder and its libraries' sizes.
	sed -n '/"begin"/,$p' "$2.trace" |
		sed -n '/socket(AF_NETLINK\|infiniband/,$p' |
		sed '/libibverbs\.d/,/open.*\/dev\/infiniband/{/\/dev\/infiniband/!d}' |
		sed -n 's/^\(fcntl\)([0-9]*, \([A-Z_]*\).*/\1 \2/p; t; s/(.*//p' |
		grep -vx brk >>"$2"
}

plug
observe "$T_BUILD/unpatched" base
observe "$T_BUILD" ours
grep : ours
[ "$(grep -cx ioctl ours)" -gt 10 ]
diff base ours | tee differences || true
[ "$(grep '^[<>]' differences | xargs)" = "> madvise > fcntl F_GETFL" ]
[ "$(grep -c MADV_WIPEONFORK ours.trace)" = 1 ]
