#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: pyverbs' tests of the server calls pass with no skip, and its
#   monitor reports a removal to a thread that waits
# Cases: rxe siw
# Needs: series
# Timeout: 400
set -euo pipefail

rdma link add "${1}0" type "$1" netdev net0
"$T_BUILD/bin/run_tests.py" -v --dev "${1}0" --port 1 --gid 1 test_server_calls 2>&1 | tee log
test "$(tail -n 1 log)" = OK

PYTHONPATH=$T_BUILD/python /usr/bin/python3 - "${1}0" <<'END'
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pyverbs.device import DeviceMonitor

with DeviceMonitor() as monitor, ThreadPoolExecutor() as threads:
    added = monitor.get_event()
    waiting = threads.submit(monitor.get_event)
    subprocess.run(["rdma", "link", "delete", sys.argv[1]], check=True)
    removed = waiting.result()
assert removed.event_type.name == "IBV_DEVICE_EVENT_REMOVED", removed
assert removed[1:] == added[1:] and removed.name == sys.argv[1], removed
END
