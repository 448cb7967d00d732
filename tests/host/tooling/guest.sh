#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: buildlib/guest returns a command's output and status, can inject
#   EIO, fails on a hang or a kernel warning, and repeats a boot that dies
# Timeout: 600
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
# Allowing one function's warnings hides no other's.
# shellcheck disable=SC2016
expect 125 sh -c 'for line in "allow warnings in known" "WARNING: staged known+0x1" \
	"[ end trace ]" "WARNING: staged other+0x1" "[ end trace ]"; do
	echo "<4>$line" >/dev/kmsg; done'
test "$(grep -o 'WARNING: staged [a-z]*' err)" = 'WARNING: staged other'

# A QEMU whose first $DEATHS starts end at once.
mkdir bin
cat >bin/qemu-system-x86_64 <<EOF
#!/bin/sh
echo >>"$PWD/starts"
[ "\$(wc -l <"$PWD/starts")" -gt "\$DEATHS" ] || exit 1
exec "$(command -v qemu-system-x86_64)" "\$@"
EOF
chmod +x bin/qemu-system-x86_64
PATH=$PWD/bin:$PATH
DEATHS=1 expect 3 sh -c 'exit 3'
grep -q 'Booting again' err
rm starts
DEATHS=100 expect 1 true
grep -q "^guest: the guest died" err
test "$(wc -l <starts)" -eq 3
