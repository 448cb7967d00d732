#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: porting to another base, adding one, and moving to a new release
# Timeout: 300
import unittest

from sandbox import CMA, NEW_PROVIDER, VERBS, Sandbox, snapshot, upstream

PORT = ("port", "--base", "1.0")


class Port(Sandbox):
    def setUp(self):
        super().setUp()
        self.pin("1.0")
        self.old = self.repo / "build/1.0/src"
        self.store_example()

    def add_conflict(self):
        self.edit(CMA, "cm 30, newer;", "cm 30, newer, fixed;")
        self.edit(VERBS, "verb 40;", "part two;")
        self.commit("rdmacm: Fix 30")
        self.series("refresh")
        self.refuses(" ".join(PORT), "'rdmacm: Fix 30' does not apply", CMA)

    def resolve_conflict(self):
        self.add_conflict()
        self.refuses(" ".join(PORT), "not staged")
        self.write(self.old / CMA,
                   upstream("1.0")[CMA].replace("cm 30;", "cm 30, fixed;"))
        self.git("add", CMA, cwd=self.old)
        self.port()

    def port(self, *args):
        self.series(*PORT, *args)
        self.series("check", "--base", "1.0")
        self.series("check")

    def port_afresh(self):
        """In a new tree, as another clone would: git remembers nothing."""
        self.series("refresh")
        self.refuses("check --base 1.0", "port --base 1.0")
        self.call("rm", "-r", self.old)
        self.port()

    def subjects(self, tree):
        return self.git("log", "--reverse", "--format=%s", "base..",
                        cwd=tree).splitlines()

    def test_same_change_is_stored_once(self):
        self.refuses("check --base 1.0", "missing from 1.0")
        self.port()
        self.assertEqual((self.bases / "1.0/series").read_text(),
                         (self.bases / "2.0/series").read_text())
        self.assertIn("hook();", (self.old / VERBS).read_text())

    def test_only_the_file_that_differs_is_stored(self):
        self.resolve_conflict()
        text = (self.repo / "libibverbs/patches/1.0/rdmacm-fix-30.patch"
                ).read_text()
        self.assertIn("+cm 30, fixed;", text)
        self.assertNotIn("part two", text)
        self.assertNotIn("Why.", text)
        self.call("rm", "-r", self.old)
        self.series("checkout", "--base", "1.0")
        self.assertIn("part two;", (self.old / VERBS).read_text())

    def test_only_the_hunk_that_differs_is_stored(self):
        self.edit(CMA, "cm 50;", "both;")
        self.add_conflict()
        self.write(self.old / CMA, upstream("1.0")[CMA].replace(
            "cm 30;", "cm 30, fixed;").replace("cm 50;", "both;"))
        self.git("add", CMA, cwd=self.old)
        self.port()
        stored = self.repo / "libibverbs/patches/1.0/rdmacm-fix-30.patch"
        self.assertNotIn("both;", stored.read_text())
        self.call("rm", "-r", self.old)
        self.series("checkout", "--base", "1.0")
        self.assertIn("both;", (self.old / CMA).read_text())

        # The hunk that it names goes, so the port must not be reused.
        self.edit(CMA, "both;", "other;")
        self.git("commit", "-qa", "--amend", "--no-edit")
        self.series("refresh")
        self.refuses("check --base 1.0", "port --base 1.0")
        self.call("rm", "-r", self.old)
        self.refuses(" ".join(PORT), "'rdmacm: Fix 30' does not apply")

    def test_other_context_needs_no_copy(self):
        self.edit(CMA, "cm 33;", "fixed;")
        self.commit("rdmacm: Fix 33")
        self.series("refresh")
        self.port()
        self.assertFalse(list(self.repo.glob("lib*/patches/1.0/*")))
        self.assertIn("cm 32;\nfixed;", (self.old / CMA).read_text())

    def test_resolution_follows_amend_rename_and_reorder(self):
        self.resolve_conflict()
        hook, fix = self.git("rev-list", "--reverse", "base..").split()
        self.git("reset", "-q", "--hard", "base")
        self.git("cherry-pick", "-n", fix)
        self.edit(VERBS, "part two;", "part 2;")
        self.commit("rdmacm: Mend 30")
        self.git("cherry-pick", hook)
        self.port_afresh()
        self.assertEqual(self.subjects(self.old), self.subjects(self.tree))
        self.assertIn("cm 30, fixed;", (self.old / CMA).read_text())
        self.assertIn("part 2;", (self.old / VERBS).read_text())

    def test_amendment_is_never_dropped(self):
        self.resolve_conflict()
        self.edit(CMA, "cm 50;", "more;")
        self.git("commit", "-qa", "--amend", "--no-edit")
        self.series("refresh")
        self.refuses("check --base 1.0", "has changed since it was ported")
        self.port()
        text = (self.old / CMA).read_text()
        self.assertIn("cm 30, fixed;", text)
        self.assertIn("more;", text)

    def test_dropped_patch_goes(self):
        self.resolve_conflict()
        self.git("reset", "-q", "--hard", "HEAD^")
        self.port_afresh()
        self.assertEqual(self.subjects(self.old), ["verbs: Add a hook"])
        self.assertFalse((self.bases / "1.0/ported").exists())

    def test_omissions_keep_their_reasons(self):
        self.add_conflict()
        self.port("--omit", "1.0 needs no fix")
        self.git("commit", "-qs", "--amend", "-m", "rdmacm: Mend\n\nWhy.")
        self.edit(NEW_PROVIDER, "new 1;", "fixed;")
        self.commit("new: Fix")
        self.port_afresh()
        record = (self.bases / "1.0/ported").read_text()
        self.assertIn("[rdmacm-mend.patch]\nomitted = 1.0 needs no", record)
        self.assertIn(f"omitted = 1.0 has no {NEW_PROVIDER}", record)
        self.assertEqual(self.subjects(self.old), ["verbs: Add a hook"])

    def test_edits_on_the_other_base_stay(self):
        self.port()
        self.edit(VERBS, "hook();", "old_hook();", self.old)
        self.git("commit", "-qa", "--fixup=HEAD", cwd=self.old)
        self.edit(CMA, "cm 5;", "backport;", self.old)
        self.commit("rdmacm: Backport", self.old)
        self.refuses(" ".join(PORT), "not stored")
        self.series("refresh", "--base", "1.0")
        self.edit(VERBS, "verb 50;", "later;")
        self.commit("verbs: Later")
        self.port_afresh()
        self.assertEqual(self.subjects(self.old), [
            "verbs: Add a hook", "rdmacm: Backport", "verbs: Later"])
        self.assertIn("old_hook();", (self.old / VERBS).read_text())

    def test_restart(self):
        self.add_conflict()
        self.refuses("refresh --base 1.0", "unfinished")
        self.git("reset", "-q", "--hard", "HEAD^")
        self.series("refresh")
        self.refuses(" ".join(PORT), "--restart")
        self.port("--restart")

    def test_add_starts_from_the_nearest(self):
        self.resolve_conflict()
        self.edit(CMA, "cm 5;", "backport;", self.old)
        self.commit("rdmacm: Backport", self.old)
        self.series("refresh", "--base", "1.0")
        self.edit(CMA, "newer, fixed;", "newer, fixed twice;")
        self.commit("rdmacm: Fix 30 again")
        self.edit(NEW_PROVIDER, "new 1;", "fixed;")
        self.commit("new: Fix")
        self.series("refresh")
        # 1.2 is like 1.0, but has the provider.
        add = ("add", "1.2", f"file://{self.clone('1.2', 'v1.2')}")
        self.assertIn("1.0, is out of date", self.series(*add, ok=False))
        self.series(*PORT, ok=False)
        self.port("--omit", "it has no newer code")
        before = snapshot(self.repo)

        output = self.series(*add)
        self.assertIn("Starting from the series for 1.0", output)
        self.assertIn("again.patch: as on 1.0: it has no newer code", output)
        self.series("check", "--base", "1.2")
        tree = self.repo / "build/1.2/src"
        self.assertEqual(self.subjects(tree), [
            "verbs: Add a hook", "rdmacm: Fix 30", "rdmacm: Backport",
            "new: Fix"])
        self.assertEqual((tree / CMA).read_text(),
                         (self.old / CMA).read_text())
        del before["buildlib/bases/1.2/series"]
        self.assertLessEqual(before.items(), snapshot(self.repo).items())

    def test_add_stops_and_goes_on(self):
        self.add_conflict()
        self.port("--omit", "it has no newer code")
        # Here the code that 1.0 lacks is there, so the omission is no guide.
        folder = self.unpacked("1.1")
        self.edit(CMA, "cm 59;", "cm 59;\ncm 30, newer;", folder)
        output = self.series("add", "1.1", folder, ok=False)
        self.assertIn("Starting from the series for 1.0", output)
        self.assertIn("'rdmacm: Fix 30' does not apply to 1.1", output)
        self.refuses(f"add 1.1 {self.tarball('1.1')}", "is not v1.1's")
        self.series("add", "1.1", "--omit", "it differs")
        self.series("check", "--base", "1.1")

    def test_upgrade(self):
        self.resolve_conflict()
        self.series("upgrade", "3.0", self.tarball("3.0"))
        self.assertEqual((self.bases / "default").read_text(), "3.0\n")
        for base in ("1.0", "2.0", "3.0"):
            self.series("check", "--base", base)
        self.assertFalse(list(self.repo.glob("lib*/patches/2.0/*")))
        self.series("checkout")
        self.assertIn("3.0", (self.tree / "CMakeLists.txt").read_text())
        self.assertIn("hook();", (self.tree / VERBS).read_text())

    def test_upgrade_refusals(self):
        self.refuses("upgrade 3.0 none.tar.gz", "does not exist")
        self.refuses(f"upgrade 4.0 {self.tarball('3.0')}", "another release")
        self.refuses("upgrade 3.0 buildlib/series", "tar")
        self.refuses(f"upgrade ../3.0 {self.tarball('3.0')}", "release number")
        self.refuses(f"upgrade 2.0 {self.tarball('2.0')}", "default base")


if __name__ == "__main__":
    unittest.main()
