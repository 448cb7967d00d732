#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: listening, connecting and closing take the system calls that
#    they take on the unpatched base, from a process's first socket on, but for
#    setting up the detection of forks and masking the service threads' signals
# Needs: unpatched
# Timeout: 240
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

# trace BUILD: leaves out memory, locks and clocks, which depend on timing
trace() {
	# On Linux 6.12, rxe completes work after the command has returned. The delay
	# lets it finish, or chance would decide whether rsockets wait for it.
	LD_LIBRARY_PATH=$1/lib strace -fy -o trace -e inject=write,ioctl:delay_exit=50ms \
		"$1/tests/bench/rs_cycle"
	# mlx5 posts with no system call to delay, so there chance does decide.
	[ "$device" = rxe0 ] || sed -i '/ read([0-9]*<anon_inode:.infinibandevent/d' trace
	sed '0,/MADV_WIPEONFORK/{//d}' trace |
		sed -En '/"begin"/,/"end"/s/^[0-9]+ +(\w+)\(.*/\1/p' |
		grep -Evx 'brk|mmap|munmap|mprotect|futex|clock_gettime|rt_sigprocmask' | sort | uniq -c
}

if [ "$BASE" = 56.1 ]; then
	echo "on this base, ours gives a client the service thread that 65.0 gives it"
	exit 77
fi
plug
trace "$T_BUILD/unpatched" >rs-base
trace "$T_BUILD" >rs-ours
grep ioctl rs-ours
awk '{ calls += $1 } END { print calls, "calls" }' rs-ours
diff rs-base rs-ours
