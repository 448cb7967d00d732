# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A pinned upstream release: obtaining it and verifying it."""
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Dict, List

from . import apt
from .git import Git, identity
from .util import ROOT, Error, cache_dir, locked, run, say

BASES = ROOT / "buildlib/bases"
SOURCE_VARIABLE = "RDMA_CORE_SOURCE"
PIN_KEYS = ("sha256", "tree", "tag", "suites")
DEBIAN_KEYS = ("debian", "debian-version", "debian-sha256")

# Release tarballs add this folder to what the tag holds.
GENERATED = "buildlib/pandoc-prebuilt"


def default_base() -> str:
    return "".join(read_lines(BASES / "default"))


def all_bases() -> List[str]:
    return sorted(path.parent.name for path in BASES.glob("*/source"))


def orig_name(release: str) -> str:
    return f"rdma-core_{release}.orig.tar.gz"


def read_lines(path: Path) -> List[str]:
    """A list file's lines, less comments and blank lines."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as err:
        raise Error(f"cannot read {path} as UTF-8 text: {err}") from None
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def import_folder(git: Git, folder: Path) -> str:
    """Store a folder's content in git; return the tree's id."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index",
               "GIT_WORK_TREE": str(folder)}
        git.raw("add", "--force", "--all", stdin=b"", **env)
        git.raw("rm", "-rq", "--cached", "--force", "--ignore-unmatch",
                GENERATED, stdin=b"", **env)
        return git("write-tree", stdin=b"", **env)


def unpack(tarball: Path, folder: Path) -> None:
    run("tar", "-xf", tarball, "-C", folder, "--strip-components=1",
        "--no-same-owner")


class Base:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = BASES / name
        if name not in all_bases():
            raise Error(f"there is no base '{name}'; choose one of: "
                        + ", ".join(all_bases()))
        self.pin: Dict[str, str] = {}
        for line in read_lines(self.folder / "source"):
            key, _, value = map(str.strip, line.partition("="))
            if key not in (*PIN_KEYS, *DEBIAN_KEYS) or key in self.pin:
                raise Error(f"{self.folder}/source: {line!r} sets nothing "
                            "new; the keys are "
                            + ", ".join((*PIN_KEYS, *DEBIAN_KEYS)))
            self.pin[key] = value
        for key in (*PIN_KEYS, *(DEBIAN_KEYS if "debian" in self.pin else ())):
            if not self.pin.get(key):
                raise Error(f"{self.folder}/source needs a line '{key} = ...'")

    @classmethod
    def create(cls, name: str, tarball: Path) -> "Base":
        """Pin a release that has no series yet."""
        if not re.fullmatch(r"\d+\.\d+", name):
            raise Error(f"'{name}' is no release number, such as 66.0")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "source"
            folder.mkdir()
            unpack(tarball.resolve(), folder)
            tree = import_folder(Git.init(Path(scratch) / "git", bare=True),
                                 folder)
        shutil.copyfile(tarball, cache_dir() / orig_name(name))
        (BASES / name).mkdir()
        (BASES / name / "series").touch()
        (BASES / name / "source").write_text(
            f"sha256 = {apt.sha256(tarball)}\nsuites = unstable\n"
            "# Upstream's tag, and the git tree id of its content.\n"
            f"tag = v{name}\ntree = {tree}\n")
        return cls(name)

    def ways_out(self) -> str:
        others = [name for name in all_bases() if name != self.name]
        return (f"Set {SOURCE_VARIABLE} to one of:\n"
                f"  - a copy of rdma-core_{self.name}.orig.tar.gz (SHA-256 "
                f"{self.pin['sha256']})\n"
                f"  - a git URL that has upstream's tag {self.pin['tag']}\n"
                "  - a checkout of that tag, or an unpacked release"
                + "".join(f"\nor build on another base: BASE={name} ./build.sh"
                          for name in others))

    def verify(self, tarball: Path) -> None:
        found = apt.sha256(tarball)
        if found != self.pin["sha256"]:
            raise Error(f"{tarball} has the wrong checksum (SHA-256 {found})")

    def tarball(self) -> Path:
        """The pinned tarball: the user's, the cache's or Debian's."""
        cached = cache_dir() / orig_name(self.name)
        given = Path(os.environ.get(SOURCE_VARIABLE, ""))
        if given.is_file():
            self.verify(given)
            if given.resolve() != cached:
                shutil.copyfile(given, cached)
        elif not cached.exists() or apt.sha256(cached) != self.pin["sha256"]:
            say(f"Fetching rdma-core {self.name} from Debian")
            apt.fetch_source(self.pin["suites"].split(), self.pin["sha256"],
                             cached)
        return cached

    def copy_tarball(self, target: Path) -> None:
        """The pinned tarball, or one of the same content made from git."""
        store = self.store()
        if (cache_dir() / orig_name(self.name)).exists():
            shutil.copyfile(self.tarball(), target)
        else:
            store("archive", f"--prefix=rdma-core-{self.name}/", "-o",
                  target.resolve(), self.ref)

    def obtain(self, folder: Path) -> Path:
        """Return a folder that holds upstream's files, using this one."""
        given = os.environ.get(SOURCE_VARIABLE, "")
        path = Path(given)
        if not given or path.is_file():
            unpack(self.tarball(), folder)
        elif (path / "CMakeLists.txt").exists():
            return path.resolve()
        elif path.is_dir() or ":" in given:
            run("git", "-c", "core.autocrlf=false", "clone", "-q", "--depth=1",
                "--branch", self.pin["tag"], "--", given, folder)
        else:
            raise Error(f"{SOURCE_VARIABLE}={given} does not exist")
        return folder

    def store(self) -> Git:
        """A cached repository in which self.ref is the verified release."""
        path = cache_dir() / "upstream.git"
        with locked(cache_dir() / "upstream.lock"):
            git = Git(path) if path.exists() else Git.init(path, bare=True)
            if os.environ.get(SOURCE_VARIABLE) or not git.resolve(self.ref):
                try:
                    self.fill(git)
                except Error as err:
                    raise Error(f"cannot obtain rdma-core {self.name}: "
                                f"{err}\n{self.ways_out()}") from None
        return git

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}-{self.pin['tree']}"

    def fill(self, git: Git) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            tree = import_folder(git, self.obtain(Path(scratch)))
        if tree != self.pin["tree"]:
            raise Error(f"the source's content is not {self.pin['tag']}'s "
                        f"(git tree {tree}, not {self.pin['tree']}); a "
                        "checkout must have no changed or extra files")
        commit = git("commit-tree", "-m", f"rdma-core {self.name}", tree,
                     stdin=b"", **identity("rdma-core", "", "@0 +0000"))
        git("update-ref", self.ref, commit)

    def fetch_into(self, git: Git) -> str:
        """Copy the release into a repository; return its commit."""
        store = self.store()
        git("fetch", "-q", "--no-tags", store.path, self.ref)
        return store.resolve(self.ref)
