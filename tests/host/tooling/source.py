#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: every way to give upstream's source works, and is verified
# Timeout: 300
import shutil
import unittest

from sandbox import CMA, TOP, Sandbox, snapshot

# Stands in for apt-get and apt-cache. The mirror has a folder for each suite.
APT = r"""#!/bin/sh
[ -d "$MIRROR" ] || exit 0
[ "$1" != indextargets ] || exec echo "file://user:secret@$MIRROR"
suite=$MIRROR/$(awk '{ print $4 }' "${1#*=}")
case " $* " in
*" update "*) [ -d "$suite" ] || { echo "E: no Release file"; exit 100; } ;;
*" showsrc "*) echo "Version: 1"; find "$suite" -type f -exec sha256sum {} + ;;
*" source "*) cp "$suite"/* . ;;
esac
"""


class Offline(Sandbox):
    """Nothing is cached, and every place is in the scratch folder."""

    def setUp(self):
        super().setUp()
        self.pin("1.0")
        shutil.rmtree(self.repo / "build")
        self.mirror = self.scratch / "mirror"
        self.site = self.scratch / "site"
        (self.bases / "urls").write_text(
            f"file://{self.site}/RELEASE.tar.gz\nfile://{self.site}/git\n")
        for name in "apt-get", "apt-cache":
            self.program(self.scratch / "bin" / name, APT)
        self.env["PATH"] = f"{self.scratch}/bin:{self.env['PATH']}"
        self.env["MIRROR"] = str(self.mirror)

    def program(self, path, text):
        self.write(path, text)
        path.chmod(0o755)

    def serve(self, release, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.tarball(release), path)


class Source(Offline):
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

    def upstreams_tarball(self, path):
        """It has the same content as Debian's, but is another file."""
        folder = self.unpacked("2.0")
        self.write(folder / "buildlib/pandoc-prebuilt/page", "page\n")
        path.parent.mkdir(exist_ok=True)
        self.call("tar", "-czf", path, "-C", self.scratch, folder.name)
        return path

    def test_upstreams_tarball(self):
        self.accepts(self.upstreams_tarball(self.scratch / "other.tar.gz"))

    def test_debian_testing(self):
        self.serve("2.0", self.mirror / "testing/rdma-core_2.0.orig.tar.gz")
        self.accepts("")

    def test_upstreams_release(self):
        self.upstreams_tarball(self.site / "2.0.tar.gz")
        self.accepts("")

    def test_upstreams_tag_after_a_wrong_release(self):
        self.serve("1.0", self.site / "2.0.tar.gz")
        self.clone().rename(self.site / "git")
        self.accepts("")

    def test_failure_names_every_place(self):
        self.serve("3.0", self.mirror / "testing/rdma-core_3.0.orig.tar.gz")
        self.serve("1.0", self.site / "2.0.tar.gz")
        self.rejects(
            "", f"Debian unstable, at file://{self.mirror}", "no Release file",
            f"Debian testing, at file://{self.mirror}", "no longer has",
            f"file://{self.site}/2.0.tar.gz\n    its content is not v2.0's",
            f"file://{self.site}/git\n")

    def test_other_urls(self):
        self.serve("2.0", self.site / "2.0.tar.gz")
        self.refuses("checkout", "These were tried", RDMA_CORE_URLS="")
        self.series("checkout", RDMA_CORE_URLS=f"/none {self.clone()}")

    def test_wrong_tarball(self):
        self.rejects(self.tarball("1.0"), "is not v2.0's")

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

    def test_cache_that_was_never_set_up(self):
        (self.repo / "build/cache/upstream.git").mkdir(parents=True)
        self.accepts(self.tarball("2.0"))

    def test_url_of_a_tgz(self):
        self.serve("2.0", self.site / "2.0.tgz")
        self.accepts(f"file://{self.site}/2.0.tgz")

    def test_secrets_in_a_url(self):
        for url, cause in (("http://127.0.0.1:0/2.0.tgz?token=hush", "Errno"),
                           ("file://me:hush@/2.0.tgz", "download it")):
            output = self.call("buildlib/series", "checkout", ok=False,
                               RDMA_CORE_SOURCE=url)
            self.assertIn(cause, output)
            self.assertNotIn("hush", output)

    def test_bad_pin(self):
        self.refuses("checkout --base 3.0", "no base '3.0'", "1.0, 2.0")
        self.edit(self.bases / "2.0/source", "tree =", "three =")
        self.refuses("checkout", "'three = ", "the keys are")
        self.edit(self.bases / "2.0/source", "three =", "# tree =")
        self.refuses("checkout", "needs a line 'tree = ...'")


class Fallback(Offline):
    """2.0 is nowhere, and a stable Debian has 1.0."""
    NOTICE = "Going on with rdma-core 1.0 instead of 2.0"

    def setUp(self):
        super().setUp()
        self.edit(self.bases / "1.0/source", "unstable testing", "stable\n"
                  "debian = 1\ndebian-version = 1.0-1\ndebian-sha256 = 0")
        self.serve("1.0", self.mirror / "stable/rdma-core_1.0.orig.tar.gz")
        for name in "build.sh", "CMakeLists.txt":
            shutil.copy(TOP / name, self.repo)
        self.program(self.repo / "buildlib/install-packages", "#!/bin/sh\n")

    def test_build_sh(self):
        for name in "buildlib/package", "buildlib/guest":
            self.program(self.repo / name, '#!/bin/sh\necho "ran on $BASE"\n')
        self.program(self.scratch / "bin/cmake", "#!/bin/sh\n"
                     '[ "$1" != -S ] || mkdir -p "$4"\necho "ran on $BASE"\n')
        for command in "build", "demo", "deb":
            output = self.call("./build.sh", command)
            for phrase in (self.NOTICE, "ran on 1.0", "RDMA_CORE_SOURCE",
                           f"{self.site}/2.0.tar.gz"):
                self.assertIn(phrase, output)
        self.assertEqual(snapshot(self.repo / "build/1.0/src"),
                         snapshot(self.unpacked("1.0")))
        for named in {"BASE": "2.0"}, {"RDMA_CORE_SOURCE": "/none"}:
            self.assertIn("cannot obtain rdma-core 2.0",
                          self.call("./build.sh", ok=False, **named))

    def test_cmake(self):
        out = self.scratch / "out"
        cmake = ("cmake", "-B", out, "-DBUILD_TESTING=0")
        self.assertIn(self.NOTICE, self.call(*cmake))
        self.assertIn("\nBASE:STRING=1.0\n",
                      (out / "CMakeCache.txt").read_text())
        self.assertIn("cannot obtain rdma-core 2.0",
                      self.call(*cmake, "-DBASE=2.0", ok=False))
        self.assertIn("cannot obtain rdma-core 2.0",
                      self.call("cmake", "-B", f"{out}2", ok=False,
                                BASE="2.0"))
        self.assertIn("with a space",
                      self.call("cmake", "-B", f"{out} 3", ok=False))

    def test_default_comes_back(self):
        self.assertIn(self.NOTICE, self.series("choose"))
        self.serve("2.0", self.site / "2.0.tar.gz")
        self.assertEqual(self.series("choose").splitlines()[-1], "2.0")

    def test_neither(self):
        shutil.rmtree(self.mirror / "stable")
        self.refuses("choose", "Debian testing", "Debian stable",
                     "cannot obtain rdma-core 1.0")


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
