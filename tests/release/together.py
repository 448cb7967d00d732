#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""together.py OLD NEW: the libraries of two releases refuse to share a PD."""
import errno
import os
import subprocess
import sys
import unittest

OLD, NEW = sys.argv[1:3]


class Sharer:
    def __init__(self, build):
        self.process = subprocess.Popen(
            [f"{OLD}/tests/bench/sharer", "rxe0"], text=True,
            env={**os.environ, "LD_LIBRARY_PATH": f"{build}/lib"},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, word, a=0, b=0):
        print(word, a, b, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        if not self.process.stdout.closed:
            self.process.communicate()


class Together(unittest.TestCase):
    def start(self, build):
        sharer = Sharer(build)
        self.addCleanup(sharer.kill)
        return sharer

    def export(self, build):
        self.master = self.start(build)
        self.fd = self.master("export")

    def join(self, build, result=0):
        worker = self.start(build)
        self.assertEqual(worker("import", self.master.process.pid, self.fd),
                         result)
        return worker

    def test_each_runs_its_own_library(self):
        for build in OLD, NEW:
            self.export(build)
            with open(f"/proc/{self.master.process.pid}/maps") as maps:
                self.assertIn(f"{build}/upstream/lib/libibverbs", maps.read())

    def check_unharmed(self, worker):
        for holder in self.master, worker:
            self.assertEqual(holder("transfer"), 0)
            self.assertEqual(holder("dealloc"), 0)
        self.assertEqual(self.master("pds"), 0)

    def test_new_importer_of_an_old_creator(self):
        self.export(OLD)
        self.join(NEW, errno.EPROTO)
        worker = self.join(OLD)
        self.join(NEW, errno.EPROTO)
        self.check_unharmed(worker)

    def test_old_importer_of_a_new_creator(self):
        self.export(NEW)
        self.join(OLD, errno.EOPNOTSUPP)
        worker = self.join(NEW)
        self.join(OLD, errno.EPROTO)
        self.check_unharmed(worker)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
