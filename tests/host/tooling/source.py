#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: every way to give upstream's source works, and is verified
# Timeout: 300
import shutil
import unittest

from sandbox import CMA, Sandbox, snapshot


class Source(Sandbox):
    def setUp(self):
        super().setUp()
        self.pin("1.0")
        shutil.rmtree(self.repo / "build")
        # An apt that knows no mirror, so that nothing is ever downloaded.
        self.write(self.scratch / "bin/apt-get", "#!/bin/sh\n")
        (self.scratch / "bin/apt-get").chmod(0o755)
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"

    def clone(self, release="2.0"):
        folder = self.unpacked(release)
        self.git("init", "-q", cwd=folder)
        self.commit("upstream", folder)
        self.git("tag", "v2.0", cwd=folder)
        return folder

    def accepts(self, source):
        self.series("checkout", RDMA_CORE_SOURCE=str(source))
        self.assertEqual(snapshot(self.tree), snapshot(self.unpacked("2.0")))
        # From now on it comes from the cache.
        self.series("check")

    def rejects(self, source, *phrases):
        self.refuses("checkout", *phrases, "Set RDMA_CORE_SOURCE", "BASE=1.0",
                     RDMA_CORE_SOURCE=str(source))
        self.assertFalse(self.tree.exists())

    def test_tarball(self):
        self.accepts(self.tarball("2.0"))

    def test_unpacked_release(self):
        folder = self.unpacked("2.0")
        self.write(folder / "buildlib/pandoc-prebuilt/page", "page\n")
        self.accepts(folder)

    def test_checkout(self):
        self.accepts(self.clone())

    def test_git_url(self):
        folder = self.clone()
        self.edit(CMA, "cm 1;", "later;", folder)
        self.commit("After the tag", folder)
        self.accepts(f"file://{folder}")

    def test_package_from_git(self):
        """A package needs a tarball even where none was given."""
        self.accepts(self.clone())
        self.python("from lifecycle.base import *; "
                    "Base('2.0').copy_tarball(Path('../build/orig.tar.gz'))")
        self.assertIn(f"rdma-core-2.0/{CMA}",
                      self.call("tar", "-tf", "build/orig.tar.gz"))

    def test_wrong_checksum(self):
        self.rejects(self.tarball("1.0"), "wrong checksum")

    def test_changed_checkout(self):
        folder = self.clone()
        self.edit(CMA, "cm 1;", "changed;", folder)
        self.rejects(folder, "is not v2.0's")

    def test_tag_with_other_content(self):
        self.rejects(f"file://{self.clone('1.0')}", "is not v2.0's")

    def test_no_such_file(self):
        self.rejects(self.scratch / "none.tar.gz", "does not exist")

    def test_no_mirror(self):
        self.rejects("", "no Debian mirror")

    def test_damaged_cache(self):
        self.write(self.repo / "build/cache/rdma-core_2.0.orig.tar.gz", "cut")
        self.rejects("", "no Debian mirror")

    def test_bad_pin(self):
        self.refuses("checkout --base 3.0", "no base '3.0'", "1.0, 2.0")
        self.edit(self.bases / "2.0/source", "tree =", "three =")
        self.refuses("checkout", "'three = ", "the keys are")
        self.edit(self.bases / "2.0/source", "three =", "# tree =")
        self.refuses("checkout", "needs a line 'tree = ...'")


class OtherSystem(Sandbox):
    def install(self, ok):
        self.write(self.scratch / "os-release", "ID=fedora\n")
        return self.call("buildlib/install-packages", "build", ok=ok,
                         OS_RELEASE=str(self.scratch / "os-release"))

    def test_lists_what_is_missing(self):
        listing = self.repo / "buildlib/packages"
        listing.write_text("build here none-such|sh\nbuild debians-own -\n"
                           "test other-group none-such\n")
        self.assertEqual(self.install(ok=True), "")
        listing.write_text(listing.read_text() + "build tool none-such\n"
                           "build library pc:none-such\n")
        self.assertEqual(self.install(ok=False).splitlines()[1:],
                         ["  tool", "  library"])


if __name__ == "__main__":
    unittest.main()
