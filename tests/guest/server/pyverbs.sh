#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: pyverbs' tests of the server calls pass with no skip, its page's
#   worker serves, and its monitor reports a removal to a thread that waits
# Cases: rxe siw
# Needs: series
# Timeout: 400
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

if [ "$1" = siw ]; then
	device=siw0 address=192.0.2.1
	rdma link add siw0 type siw netdev net0
	unplug() {
		rdma link delete siw0
	}
else
	plug
fi
export -f unplug
export device
"$T_BUILD/bin/run_tests.py" -v --dev "$device" --port 1 --gid 1 test_server_calls \
	test_object_lifetime 2>&1 | tee log
test "$(tail -n 1 log)" = OK

sed -n "/^##### A server's worker/,/^\`\`\`\$/p" "$T_TREE/Documentation/pyverbs.md" |
	sed '1,/^```python/d; $d' >example.py
rdma_acceptor 0.0.0.0 7471 socket &
until [ -S socket ]; do
	sleep 0.1
done

PYTHONPATH=$T_BUILD/python /usr/bin/python3 - "$device" "$address" <<'END'
import multiprocessing
import os
import select
import socket
import sys
from example import work
from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel
from pyverbs.device import Context
from pyverbs.libibverbs_enums import ibv_qp_type
from pyverbs.librdmacm_enums import rdma_port_space
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QPCap, QPInitAttr

data = os.urandom(4096)
context = Context(name=sys.argv[1])
pd = PD(context)
mr = MR(pd, len(data), 0)
mr.write(data, len(data))
address = AddrInfo(dst=sys.argv[2], dst_service="7471",
                   port_space=rdma_port_space.RDMA_PS_TCP)

# The worker finds a non-blocking queue, and in it a client that has gone.
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as acceptor:
    acceptor.connect("socket")
    queue = socket.recv_fds(acceptor, 32, 1)[1][0]
os.set_blocking(queue, False)
events = CMEventChannel()
with CMID(events) as gone:
    gone.resolve_addr(address)
    CMEvent(events).close()
    gone.resolve_route()
    CMEvent(events).close()
    gone.create_qp(QPInitAttr(ibv_qp_type.IBV_QPT_RC, cap=QPCap()))
    gone.connect()
    select.select([queue], [], [])

multiprocessing.get_context("fork").Process(target=work, daemon=True, args=(
    "socket", context.cmd_fd, pd.handle, mr.handle, mr.buf)).start()

for _ in range(3):
    with CMID(address, QPInitAttr(cap=QPCap())) as client:
        hello, reply = client.reg_msgs(8), client.reg_msgs(len(data))
        client.post_recv(reply)
        client.connect()
        client.post_send(hello)
        assert client.get_recv_comp().byte_len == len(data)
        assert reply.read(len(data), 0) == data
END
kill $!
wait $!

PYTHONPATH=$T_BUILD/python /usr/bin/python3 - "$device" <<'END'
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pyverbs.device import DeviceMonitor

with DeviceMonitor() as monitor, ThreadPoolExecutor() as threads:
    added = monitor.get_event()
    waiting = threads.submit(monitor.get_event)
    subprocess.run(["bash", "-c", "unplug"], check=True)
    removed = waiting.result()
assert removed.event_type.name == "IBV_DEVICE_EVENT_REMOVED", removed
assert removed[1:] == added[1:] and removed.name == sys.argv[1], removed
END
