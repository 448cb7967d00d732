#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: each test of upstream's Python suite that passes on the unpatched
#   base passes on ours, and none fails on ours alone
# Needs: unpatched pyverbs
# Tier: matrix
# Timeout: 1800
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

# Some tests draw their attributes, and skip if the device lacks one of those.
export PYTHONUSERBASE=$PWD/seeded
site=$(/usr/bin/python3 -m site --user-site)
mkdir -p "$site"
cat >"$site/usercustomize.py" <<'END'
import random
import unittest
run = unittest.TestCase.run
unittest.TestCase.run = lambda test, *args: random.seed(test.id()) or run(test, *args)
END

# suite BUILD NAME: leaves NAME.log, and "VERDICT TEST" for each test in NAME
suite() {
	plug
	LD_LIBRARY_PATH=$1/lib "$1/bin/run_tests.py" -v --dev $device --port 1 --gid 1 >"$2.log" 2>&1 ||
		[ $? -eq 1 ]
	unplug
	grep -A2 '^Ran [0-9][0-9][0-9] tests' "$2.log"
	awk '/^test[^ ]* \(tests\./ { test = $1 $2; verdict[test] = "passed" }
		/(^|\.\.\. )skipped ["\047]/ { verdict[test] = "skipped" }
		/^(ERROR|FAIL): / { verdict[$2 $3] = "wrong" }
		END { for (test in verdict) print verdict[test], test }' "$2.log" >"$2"
}

# having VERDICT NAME
having() {
	sed -n "s/^$1 //p" "$2" | sort -u
}

suite "$T_BUILD/unpatched" base
suite "$T_BUILD" ours
echo "Wrong on the base:"
having wrong base
# Upstream imports a PD on mlx5 alone.
having "$([ $device = rxe0 ] && echo skipped || echo passed)" base | grep test_shared_pd
# The fewest that pass on any base and kernel: 56.1 on the rxe of Linux 6.1.
[ "$(having passed base | wc -l)" -ge 100 ]
{
	comm -13 <(having wrong base) <(having wrong ours) | sed 's/^/wrong on ours alone: /'
	comm -23 <(having passed base) <(having passed ours) | sed 's/^/passes on the base alone: /'
} >worse
if [ -s worse ]; then
	sed -n '/^======/,$p' ours.log
	cat worse
	exit 1
fi
