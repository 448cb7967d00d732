#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: upstream's Python suite has no failure on rxe that the unpatched
#   base lacks, and its tests of shared PDs now pass
# Needs: unpatched
# Timeout: 1800
set -euo pipefail

# suite BUILD NAME: leaves NAME.log, and the tests that went wrong in NAME.bad
suite() {
	rdma link add rxe0 type rxe netdev net0
	LD_LIBRARY_PATH=$1/lib "$1/bin/run_tests.py" -v --dev rxe0 --port 1 --gid 1 >"$2.log" 2>&1 || true
	rdma link delete rxe0
	grep -A2 '^Ran [0-9][0-9][0-9] tests' "$2.log"
	sed -nE 's/^(ERROR|FAIL): (test[^ ]* [^ ]*).*/\2/p' "$2.log" | sort -u >"$2.bad"
}

suite "$T_BUILD/unpatched" base
suite "$T_BUILD" ours
echo "Wrong on the base:"
cat base.bad
if comm -13 base.bad ours.bad | grep .; then
	sed -n '/^======/,$p' ours.log
	exit 1
fi

rdma link add rxe0 type rxe netdev net0
grep -A1 'tests.test_shared_pd' base.log | grep skipped
"$T_BUILD/bin/run_tests.py" -v --dev rxe0 --port 1 --gid 1 test_shared_pd test_import_pd 2>&1 | tee shared.log
test "$(tail -n 1 shared.log)" = OK
