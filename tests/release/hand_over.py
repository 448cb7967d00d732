#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""hand_over.py OLD NEW: ids and servers pass between two builds, or cannot."""
import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from typing import Any, Iterable

OLD, NEW = sys.argv[1:3]
OPTIONS = ["-w1", "-s1", "-d", "rxe0"]


def start(libs: str, *command: str, **streams: Any) -> subprocess.Popen[str]:
    """With no folder of libraries, each program finds its own build's."""
    env = {**os.environ, "LD_LIBRARY_PATH": libs}
    return subprocess.Popen(command, env=env, text=True, **streams)


def passer(build: str, job: str, end: socket.socket) -> subprocess.Popen[str]:
    return start(f"{build}/lib", f"{OLD}/tests/bench/passer", job, stdin=end)


class HandOver(unittest.TestCase):
    def setUp(self) -> None:
        self.ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        for end in self.ends:
            self.addCleanup(end.close)

    def await_line(self, lines: Iterable[str], text: str) -> None:
        self.assertTrue(any(text in line for line in lines))

    def test_requests_pass_both_ways(self) -> None:
        for sender, receiver in (OLD, NEW), (NEW, OLD):
            both = [passer(sender, "request", self.ends[0]),
                    passer(receiver, "receive", self.ends[1])]
            self.assertEqual([each.wait() for each in both], [0, 0])

    def test_listener_is_refused(self) -> None:
        self.assertEqual(passer(NEW, "listener", self.ends[0]).wait(),
                         errno.EOPNOTSUPP)
        # The sender has exited, so its queued request is in the message alone.
        self.assertEqual(passer(OLD, "listener", self.ends[0]).wait(), 0)
        self.assertEqual(passer(NEW, "receive", self.ends[1]).wait(),
                         errno.EPROTO)

    def test_master_outlives_a_successor_of_the_other_build(self) -> None:
        for running, comer in (OLD, NEW), (NEW, OLD):
            with tempfile.TemporaryDirectory() as folder:
                path = f"{folder}/server"
                os.symlink(f"{running}/bin/rdma_prefork", path)
                with start("", path, *OPTIONS, "server", "192.0.2.1",
                           stdout=subprocess.PIPE) as master:
                    assert master.stdout
                    try:
                        self.await_line(master.stdout, "is on port")
                        os.unlink(path)
                        os.symlink(f"{comer}/bin/rdma_prefork", path)
                        master.send_signal(signal.SIGUSR2)
                        self.await_line(master.stdout, "did not take over")
                        self.assertEqual(start("", path, *OPTIONS, "client",
                                               "192.0.2.1").wait(), 0)
                    finally:
                        master.terminate()
                        master.wait()


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
