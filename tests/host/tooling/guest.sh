#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: buildlib/guest returns a command's output and status, can inject
#   EIO, and fails on a hang or a kernel warning
# Timeout: 400
set -euo pipefail

# expect STATUS ARGUMENT...
expect() {
	local status=0
	"$T_TOP/buildlib/guest" --build "$T_BUILD" "${@:2}" >out 2>err || status=$?
	cat out err
	test "$status" -eq "$1"
}

# shellcheck disable=SC2016
expect 3 --inject-eio sh -c 'ls /sys/class/infiniband; echo "$LD_PRELOAD" >&2
	touch "$T_BUILD/from-guest"; exit 3'
test "$(xargs <out)" = 'rxe0 siw0'
grep -q inject-eio err
test ! -e "$T_BUILD/from-guest"

expect 124 --timeout 1 sleep 100
expect 125 sh -c 'echo "<4>WARNING: staged" >/dev/kmsg'
grep -q 'WARNING: staged' err
