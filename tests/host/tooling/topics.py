#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: topics are sorted, checked, checked out and exported one by one
# Timeout: 300
# Topic: fixes
import unittest

from sandbox import CMA, VERBS, Sandbox

OURS = "libibverbs/ours.c"


class Topics(Sandbox):
    def add(self, subject, topic, origin=""):
        self.git("add", "--force", "--all")
        self.git("commit", "-qs", "-m", subject, "-m", f"Why.\n\n{origin}")
        self.git("commit", "-q", "--amend", "--no-edit", "--trailer",
                 f"Topic: {topic}")

    def setUp(self):
        super().setUp()
        self.series("checkout")
        self.write(self.tree / OURS, "first\n")
        self.add("verbs: Add ours", "removal")
        self.edit(OURS, "first\n", "first\nsecond\n")
        self.add("verbs: Extend ours", "sharing")
        self.edit(CMA, "cm 5;", "fixed;")
        self.add("rdmacm: Fix 5", "fixes", "No-fixes: it is made up")
        self.series("refresh")

    def test_a_later_fix_goes_first(self):
        self.series("check")
        self.assertTrue((self.bases / "2.0/series").read_text().startswith(
            "## Topic: fixes\nlibrdmacm/patches/2.0/rdmacm-fix-5.patch\n"))

    def test_a_file_is_whole_here_and_arrives_in_parts(self):
        self.assertEqual((self.repo / OURS).read_text(), "first\nsecond\n")
        self.series("checkout", "--topic", "removal")
        tree = self.repo / "build/topic-removal/src"
        self.assertEqual((tree / OURS).read_text(), "first\n")
        self.assertIn("fixed;", (tree / CMA).read_text())

    def test_a_topics_tree_cannot_replace_the_series(self):
        self.series("checkout", "--topic", "fixes")
        self.refuses("refresh --tree build/topic-fixes/src", "checkout")

    def test_export(self):
        out = self.scratch / "out"
        self.series("export", "--topic", "removal", out)
        self.assertEqual(sorted(path.name for path in out.iterdir()), [
            "0000-cover-letter.txt", "0001-rdmacm-Fix-5.patch",
            "0002-verbs-Add-ours.patch"])
        self.assertNotIn("Topic:",
                         (out / "0001-rdmacm-Fix-5.patch").read_text())
        self.refuses("export --topic none elsewhere", "no topic", "fixes")

    def test_a_fix_names_its_origin(self):
        self.edit(VERBS, "verb 5;", "fixed;")
        self.add("verbs: Fix 5", "fixes", "Fixes: 1234 (short)")
        self.series("refresh")
        self.refuses("check", "verbs-fix-5.patch needs 'Fixes:")

    def test_a_fix_fits_a_stable_branch(self):
        self.edit(VERBS, "verb 5;", "fixed;\n" * 100)
        self.add("verbs: Fix 5", "fixes", "No-fixes: it is an example")
        self.series("refresh")
        self.refuses("check", "verbs-fix-5.patch has", "split it")


if __name__ == "__main__":
    unittest.main()
