#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: apart from a PD's locks, creating and destroying objects makes
#   the system calls that it makes on the unpatched base
# Needs: unpatched
set -euo pipefail

# calls BUILD: how often each is made between the program's two marks
calls() {
	LD_LIBRARY_PATH=$1/lib RDMAV_ALLOW_DISASSOC_DESTROY=1 \
		strace -o trace "$1/tests/bench/objects" rxe0
	sed -n '/"begin"/,/"end"/s/(.*//p' trace | grep -vx brk | sort | uniq -c
}

rdma link add rxe0 type rxe netdev net0
calls "$T_BUILD/unpatched" >base
calls "$T_BUILD" >ours
grep ioctl ours
diff base ours
