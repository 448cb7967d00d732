#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: checkout, refresh, check and export lose nothing
# Timeout: 300
import os
import random
import shutil
import time
import unittest

from sandbox import CMA, VERBS, Sandbox, snapshot


class RoundTrip(Sandbox):
    def assert_reproduced(self):
        """A fresh checkout and git am of the export both give the tree."""
        self.series("check")
        wanted = snapshot(self.tree)
        stored = snapshot(self.repo)
        log = self.git("log", "--format=%an %ad %B", "base..")
        shutil.rmtree(self.tree)
        self.series("checkout")
        self.assertEqual(snapshot(self.tree), wanted)
        self.assertEqual(self.git("log", "--format=%an %ad %B", "base.."), log)
        self.series("refresh")
        self.assertEqual(snapshot(self.repo), stored)

        clean, out = self.unpacked("2.0"), self.scratch / "out"
        self.series("export", out)
        self.git("init", "-q", cwd=clean)
        self.commit("upstream", clean)
        self.git("am", *sorted(out.iterdir()), cwd=clean)
        self.assertEqual(snapshot(clean), wanted)
        shutil.rmtree(out)

    def test_new_files_are_stored_whole(self):
        patch = self.store_example().read_text()
        self.assertIn("Adds: libibverbs/ours.c\n", patch)
        self.assertNotIn("+ours", patch)
        self.assertEqual((self.repo / "libibverbs/ours.c").read_text(),
                         "ours\n")
        self.assert_reproduced()

    def test_fixup_is_folded_in(self):
        patch = self.store_example()
        self.edit(VERBS, "hook();", "better();")
        self.git("commit", "-qa", "--fixup=HEAD")
        self.series("refresh")
        self.assertIn("+better();", patch.read_text())
        self.assertEqual(len(list(patch.parent.iterdir())), 1)

    def test_dropped_patch_takes_its_files(self):
        self.store_example()
        self.git("reset", "-q", "--hard", "base")
        self.series("refresh")
        self.assertEqual(snapshot(self.repo / "libibverbs"), {})

    def test_random_histories(self):
        seed = int(os.environ.get("T_SEED", time.time()))
        print(f"T_SEED={seed}")
        rng = random.Random(seed)
        texts = ["plain;", "trailing \t", "--- a/x", "@@ -1 +1 @@", "größe",
                 "index 12..34", "From: x", "form\ffeed", "", "Adds: x/y"]
        names = ["a.c", "Makefile", "man/b.3.md", "two words.c", "größe.c"]
        self.series("checkout")
        for number in range(12):
            for path in rng.sample([VERBS, CMA], rng.randint(0, 2)):
                lines = (self.tree / path).read_text().split("\n")
                place = rng.randrange(len(lines))
                lines[place:place + rng.randint(0, 2)] = [
                    rng.choice(texts), f"edit {number}"]
                (self.tree / path).write_text("\n".join(lines))
            if number < len(names) or not self.git("status", "--porcelain"):
                file = self.tree / f"librdmacm/{number}" / names[number % 5]
                self.write(file, rng.choice(texts) + rng.choice(["", "\n"]))
                file.chmod(rng.choice([0o644, 0o755]))
            self.commit(f"rdmacm: {rng.choice(['Fix', 'Größe'])} {number}")
            if rng.random() < 0.3:
                self.series("refresh")
        self.series("refresh")
        self.assert_reproduced()


class UnstoredWork(Sandbox):
    def setUp(self):
        super().setUp()
        self.patch = self.store_example()

    def change_series(self):
        (self.repo / "libibverbs/ours.c").write_text("theirs\n")

    def assert_kept(self):
        self.series("checkout")
        self.change_series()
        before = snapshot(self.tree), self.git("rev-parse", "HEAD")
        self.refuses("checkout", "not stored", "--rebase")
        self.refuses("refresh")
        self.assertEqual((snapshot(self.tree), self.git("rev-parse", "HEAD")),
                         before)
        self.series("checkout", "--rebase")
        self.assertEqual(snapshot(self.tree),
                         {**before[0], "libibverbs/ours.c":
                          (b"theirs\n", False)})

    def test_edit(self):
        self.edit(CMA, "cm 1;", "mine;")
        self.assert_kept()

    def test_untracked_file(self):
        self.write(self.tree / "librdmacm/mine.c", "mine\n")
        self.assert_kept()

    def test_commit(self):
        self.edit(CMA, "cm 1;", "mine;")
        self.commit("rdmacm: Mine")
        self.assert_kept()

    def test_clean_tree_follows(self):
        self.change_series()
        stamp = (self.tree / CMA).stat().st_mtime_ns
        self.series("checkout")
        self.assertEqual((self.tree / "libibverbs/ours.c").read_text(),
                         "theirs\n")
        self.assertEqual((self.tree / CMA).stat().st_mtime_ns, stamp)

    def test_foreign_folders_and_files(self):
        self.refuses("checkout --tree libibverbs", "not a work tree")
        self.refuses("export libibverbs", "not an empty folder")
        self.write(self.repo / "librdmacm/mine.c", "here\n")
        self.write(self.tree / "librdmacm/mine.c", "there\n")
        self.commit("rdmacm: Mine")
        self.refuses("refresh", "librdmacm/mine.c exists here")

    def test_commit_that_cannot_be_stored(self):
        for path, data in (("top.c", b"x\n"), (CMA, b"\0binary"),
                           (CMA, b"latin \xe9\n")):
            (self.tree / path).write_bytes(data)
            self.commit("rdmacm: Odd")
            self.refuses("refresh", path)
            self.git("reset", "-q", "--hard", "HEAD^")


class Faults(Sandbox):
    def setUp(self):
        super().setUp()
        self.patch = self.store_example()
        self.listing = self.bases / "2.0/series"

    def test_patch_does_not_apply(self):
        self.edit(self.patch, " verb 7;", " other;")
        before = snapshot(self.tree)
        self.refuses("checkout", self.patch.name, "does not apply", "--fuzz")
        self.assertEqual(snapshot(self.tree), before)
        self.series("checkout", "--fuzz")
        self.series("refresh")
        self.series("check")

    def test_offset(self):
        self.edit(self.patch, "@@ -9,7 +9,7 @@", "@@ -20,7 +20,7 @@")
        self.refuses("check", self.patch.name, "out of date")

    def test_unlisted_files(self):
        self.listing.write_text("")
        self.refuses("check", f"{self.patch.name} is in no series",
                     "ours.c is in no series")

    def test_missing_files(self):
        (self.repo / "libibverbs/ours.c").unlink()
        self.refuses("check", "ours.c, which does not exist")
        self.patch.unlink()
        self.refuses("checkout", f"{self.patch.name}, which does not exist")

    def test_listed_twice(self):
        self.listing.write_text(self.listing.read_text() * 2)
        self.refuses("check", "twice")

    def test_no_sign_off(self):
        self.edit(self.patch, "Signed-off-by", "Seen-by")
        self.refuses("check", "sign-off")

    def test_copy_of_upstream(self):
        self.edit(self.patch, "Adds: libibverbs/ours.c", f"Adds: {CMA}")
        self.write(self.repo / CMA, "copy\n")
        self.refuses("checkout", "which rdma-core 2.0 has")

    def test_lists_as_editors_save_them(self):
        wanted = snapshot(self.tree)
        for file in (self.listing, self.bases / "2.0/source",
                     self.bases / "default"):
            text = "# größe\n\n" + file.read_text().replace("\n", " \r\n")
            file.write_text(text, "utf-8-sig")
        shutil.rmtree(self.tree)
        self.series("checkout")
        self.assertEqual(snapshot(self.tree), wanted)
        self.listing.write_text("x\n", "utf-16")
        self.refuses("checkout", "2.0/series", "UTF-8")


if __name__ == "__main__":
    unittest.main()
