#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the Python suite's tests of shared PDs pass, with no skip
# Needs: series
# Timeout: 400
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

plug
"$T_BUILD/bin/run_tests.py" -v --dev "$device" --port 1 --gid 1 test_shared_pd test_import_pd 2>&1 |
	tee log
test "$(tail -n 1 log)" = OK
