#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: a connection's life takes the system calls that it takes on the
#    unpatched base
# Needs: unpatched
set -euo pipefail

# trace BUILD
trace() {
	LD_LIBRARY_PATH=$1/lib strace -o trace "$1/tests/bench/cm_objects"
	sed -n '/"begin"/,/"end"/s/(.*//p' trace | grep -vx brk | sort | uniq -c
}

rdma link add rxe0 type rxe netdev net0
trace "$T_BUILD/unpatched" >cm-base
trace "$T_BUILD" >cm-ours
grep 'write\|ioctl' cm-ours
diff cm-base cm-ours
