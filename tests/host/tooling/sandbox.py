# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A copy of the tools in a repository of its own, on a made-up upstream."""
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
VERBS = "libibverbs/verbs.c"
CMA = "librdmacm/cma.c"
NEW_PROVIDER = "providers/new/new.c"


def numbered(word):
    return "".join(f"{word} {number};\n" for number in range(60))


def upstream(release):
    """2.0 has more lines than 1.0, one that differs, and a provider.

    1.1 is like 1.0, and 1.2 has the provider too.
    """
    files = {"CMakeLists.txt": f'set(PACKAGE_VERSION "{release}")\n',
             ".gitignore": "Makefile\n",
             VERBS: numbered("verb"), CMA: numbered("cm")}
    if not release.startswith("1."):
        files[VERBS] = "first;\n" + files[VERBS]
        files[CMA] = files[CMA].replace("cm 30;", "cm 30, newer;")
    if release not in ("1.0", "1.1"):
        files[NEW_PROVIDER] = numbered("new")
    return files


def snapshot(folder):
    return {str(path.relative_to(folder)):
            (path.read_bytes(), os.access(path, os.X_OK))
            for path in folder.rglob("*") if path.is_file()
            and path.relative_to(folder).parts[0] not in (".git", "build")}


class Sandbox(unittest.TestCase):
    """The default base is 2.0, and its tarball is in the cache."""

    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.repo = self.scratch / "a repo"
        self.tree = self.repo / "build/src"
        self.bases = self.repo / "buildlib/bases"
        shutil.copytree(TOP / "buildlib", self.repo / "buildlib",
                        ignore=shutil.ignore_patterns(
                            "bases", "patches", "__pycache__"))
        self.bases.mkdir()
        (self.bases / "default").write_text("2.0\n")
        (self.bases / "urls").touch()
        (self.scratch / "gitconfig").write_text(
            "[user]\nname = A Tester\nemail = tester@example.org\n")
        self.env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8",
                    "GIT_CONFIG_GLOBAL": str(self.scratch / "gitconfig"),
                    "PYTHONPYCACHEPREFIX": str(Path.cwd() / "pycache")}
        self.pin("2.0")

    def call(self, *argv, cwd=None, ok=True, **env):
        done = subprocess.run([str(arg) for arg in argv], text=True,
                              cwd=cwd or self.repo, env={**self.env, **env},
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertNotIn("Traceback", done.stdout)
        self.assertEqual(done.returncode == 0, ok, f"{argv}:\n{done.stdout}")
        return done.stdout

    def series(self, *args, ok=True, **env):
        return self.call(sys.executable, "buildlib/series", *args, ok=ok,
                         **env)

    def refuses(self, args, *phrases, **env):
        """The command fails, says why, and changes no stored file."""
        before = snapshot(self.repo)
        output = self.series(*args.split(), ok=False, **env)
        for phrase in phrases:
            self.assertIn(phrase, output)
        self.assertEqual(snapshot(self.repo), before)

    def python(self, code):
        return self.call(sys.executable, "-c", code,
                         cwd=self.repo / "buildlib")

    def git(self, *args, cwd=None):
        return self.call("git", *args, cwd=cwd or self.tree)

    def unpacked(self, release):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for path, text in upstream(release).items():
            self.write(folder / path, text)
        return folder

    def tarball(self, release):
        path = self.scratch / f"{release}.tar.gz"
        if not path.exists():
            folder = self.unpacked(release)
            self.call("tar", "-czf", path, "-C", self.scratch, folder.name)
        return path

    def clone(self, release="2.0", tag="v2.0"):
        folder = self.unpacked(release)
        self.git("init", "-q", cwd=folder)
        self.commit("upstream", folder)
        self.git("tag", tag, cwd=folder)
        return folder

    def pin(self, release):
        self.python("from lifecycle.base import *; Base.create("
                    f"{release!r}, {str(self.tarball(release))!r})")

    @staticmethod
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def edit(self, path, old, new, tree=None):
        file = (tree or self.tree) / path
        self.assertIn(old, file.read_text())
        file.write_text(file.read_text().replace(old, new, 1))

    def commit(self, subject, tree=None):
        self.git("add", "--force", "--all", cwd=tree)
        self.git("commit", "-qs", "-m", subject, "-m", "Why.", cwd=tree)

    def store_example(self):
        """A series of one patch, with a hook and a new file."""
        self.series("checkout")
        self.edit(VERBS, "verb 10;", "hook();")
        self.write(self.tree / "libibverbs/ours.c", "ours\n")
        self.commit("verbs: Add a hook")
        self.series("refresh")
        return self.repo / "libibverbs/patches/2.0/verbs-add-a-hook.patch"
