#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: connections, first and last ids and device lists take the system
#    calls that they take on the unpatched base, and a failing call one more
# Needs: unpatched
# Timeout: 300
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

# trace BUILD PROGRAM
trace() {
	LD_LIBRARY_PATH=$1/lib strace -o trace "$1/tests/bench/$2"
}

# calls FROM TO: those between two of the program's marks
calls() {
	sed -n "/\"$1\"/,/\"$2\"/s/(.*//p" trace | grep -vx 'brk\|access'
}

plug
for program in cm_objects cm_life; do
	trace "$T_BUILD/unpatched" $program
	calls begin end | sort | uniq -c >cm-base
	trace "$T_BUILD" $program
	# A process has one page that a fork wipes.
	[ "$(grep -c MADV_WIPEONFORK trace)" -eq 1 ]
	sed -i /MADV_WIPEONFORK/d trace
	# Each of three last ids deallocates the default PD, for one fcntl more.
	[ "$(calls begin end | grep -cx fcntl)" -le 3 ]
	calls begin end | grep -vx fcntl | sort | uniq -c >cm-ours
	grep 'write\|ioctl' cm-ours
	diff cm-base cm-ours
done

calls end failed | tee cm-ours
[ "$(wc -l <cm-ours)" -le 2 ]
