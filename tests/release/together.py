#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""together.py OLD NEW: processes on the libraries of two builds share a PD."""
import errno
import itertools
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

    def test_any_order(self):
        for order in itertools.permutations(range(3)):
            self.export(OLD)
            builds = (OLD, NEW) if order[0] else (NEW, OLD)
            holders = [self.master, *map(self.join, builds)]
            for index in order:
                self.assertEqual(holders[index]("transfer"), 0)
                self.assertEqual(holders[index]("dealloc"), 0)
                self.assertEqual(self.master("pds"), int(index != order[-1]))
            self.doCleanups()

    def test_each_reclaims_the_dead_and_spares_the_living(self):
        for dead, comer in itertools.product((OLD, NEW), repeat=2):
            self.export(OLD)
            living = [self.join(OLD), self.join(NEW)]
            victim = self.join(dead)
            for worker in *living, victim:
                worker("make")
            victim.kill()
            self.join(comer)
            self.assertEqual(self.master("qps"), 2)
            for worker in living:
                self.assertEqual(worker("destroy"), 0)
            self.doCleanups()

    def test_old_master_reclaims_a_new_worker(self):
        self.export(OLD)
        worker = self.join(NEW)
        worker("make")
        worker.kill()
        self.assertEqual(self.master("dealloc"), 0)
        self.assertEqual(self.master("pds"), 0)

    def test_imported_and_reused_handles(self):
        for maker_build, user_build in (OLD, NEW), (NEW, OLD):
            self.export(OLD)
            maker, user = self.join(maker_build), self.join(user_build)
            handle = maker("make")
            self.assertEqual(user("import_mr", handle), 0)
            maker.kill()
            self.join(maker_build)
            self.assertEqual(self.master("mrs"), 1)
            self.assertEqual(user("dereg_imported"), 0)
            self.assertEqual(self.master("make"), handle)
            self.join(OLD)
            self.join(NEW)
            self.assertEqual(self.master("destroy"), 0)
            self.doCleanups()

    def test_old_importer_of_a_new_creator_is_refused(self):
        self.export(NEW)
        self.join(OLD, errno.EOPNOTSUPP)
        self.join(NEW)
        self.join(OLD, errno.EPROTO)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
