# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A pinned upstream release: obtaining it and verifying it."""
import os
import re
import shutil
import textwrap
from functools import partial
from pathlib import Path
from typing import Callable, Dict, List, Tuple

from . import apt
from .git import Git, identity
from .source import import_from
from .util import ROOT, Error, cache_dir, locked, say

BASES = ROOT / "buildlib/bases"
SOURCE_VARIABLE = "RDMA_CORE_SOURCE"
URLS_VARIABLE = "RDMA_CORE_URLS"
PIN_KEYS = ("tree", "tag")
TARBALL_KEYS = ("sha256", "suites")
DEBIAN_KEYS = ("debian", "debian-version", "debian-sha256")

# An address, and what stores its files in a repository and returns their tree.
Place = Tuple[str, Callable[[Git], str]]


class Unavailable(Error):
    """No place had the release."""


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


def place(address: str, tag: str) -> Place:
    return address, partial(import_from, address, tag)


def upstreams_places(release: str, tag: str) -> List[Place]:
    urls = (os.environ[URLS_VARIABLE].split() if URLS_VARIABLE in os.environ
            else read_lines(BASES / "urls"))
    return [place(url.replace("RELEASE", release), tag) for url in urls]


def first_good(release: str, places: List[Place], git: Git,
               verify: Callable[[str], None], cure: str) -> str:
    """The tree of the first place that has the release."""
    report = f"cannot obtain rdma-core {release}. These were tried:\n"
    for address, fetch in places:
        try:
            tree = fetch(git)
            verify(tree)
            return tree
        except Error as err:
            report += f"  {address}\n{textwrap.indent(str(err), '    ')}\n"
    # An address may hold a password or a token.
    report = re.sub(r"(://[^\s?]*)\?[^\s']*", r"\1", report)
    raise Unavailable(re.sub(r"://[^/\s]*@", "://", report) + cure)


def releases() -> Git:
    """The cached repository of the releases."""
    return Git.init(cache_dir() / "upstream.git", bare=True)


class Base:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = BASES / name
        if name not in all_bases():
            raise Error(f"there is no base '{name}'; choose one of: "
                        + ", ".join(all_bases()))
        self.pin: Dict[str, str] = {}
        keys = (*PIN_KEYS, *TARBALL_KEYS, *DEBIAN_KEYS)
        for line in read_lines(self.folder / "source"):
            key, _, value = map(str.strip, line.partition("="))
            if key not in keys or key in self.pin:
                raise Error(f"{self.folder}/source: {line!r} sets nothing "
                            "new; the keys are " + ", ".join(keys))
            self.pin[key] = value
        for key in (keys if "debian" in self.pin else PIN_KEYS
                    if self.pin.keys().isdisjoint(TARBALL_KEYS)
                    else (*PIN_KEYS, *TARBALL_KEYS)):
            if not self.pin.get(key):
                raise Error(f"{self.folder}/source needs a line '{key} = ...'")

    @classmethod
    def create(cls, name: str, address: str = "") -> "Base":
        """Pin a release that has no series yet."""
        if not re.fullmatch(r"\d+\.\d+", name):
            raise Error(f"'{name}' is no release number, such as 66.0")
        tag = f"v{name}"

        def verify(tree: str) -> None:
            if f'set(PACKAGE_VERSION "{name}")' not in git(
                    "show", f"{tree}:CMakeLists.txt"):
                raise Error("its CMakeLists.txt is of another release")

        with locked(cache_dir() / "upstream.lock"):
            git = releases()
            tree = first_good(
                name, [place(address, tag)] if address
                else upstreams_places(name, tag), git, verify,
                f"Name a tarball of it, a checkout of {tag}, or a git URL.")
            pin = ("# Upstream's tag, and the git tree id of its content.\n"
                   f"tag = {tag}\ntree = {tree}\n")
            if Path(address).is_file():
                shutil.copyfile(address, cache_dir() / orig_name(name))
                pin = (f"sha256 = {apt.sha256(Path(address))}\n"
                       f"suites = unstable testing\n{pin}")
            (BASES / name).mkdir()
            (BASES / name / "series").touch()
            (BASES / name / "source").write_text(pin)
            base = cls(name)
            base.keep(git)
        return base

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}-{self.pin['tree']}"

    @property
    def tarball(self) -> Path:
        """Where the cache keeps Debian's tarball."""
        return cache_dir() / orig_name(self.name)

    def is_tarball(self, path: Path) -> bool:
        return path.is_file() and apt.sha256(path) == self.pin.get("sha256")

    def copy_tarball(self, target: Path) -> None:
        """The pinned tarball, or one of the same content made from git."""
        git = self.store()
        if self.is_tarball(self.tarball):
            shutil.copyfile(self.tarball, target)
        else:
            git("archive", f"--prefix=rdma-core-{self.name}/", "-o",
                target.resolve(), self.ref)

    def from_debian(self, suite: str, git: Git) -> str:
        say(f"Fetching rdma-core {self.name} from Debian {suite}")
        apt.fetch_source([suite], self.pin["sha256"], self.tarball)
        return import_from(str(self.tarball), self.pin["tag"], git)

    def places(self) -> List[Place]:
        """The user's; or else the cache, Debian's and upstream's."""
        tag, given = self.pin["tag"], os.environ.get(SOURCE_VARIABLE)
        if given:
            if self.is_tarball(Path(given)) \
                    and not self.is_tarball(self.tarball):
                shutil.copyfile(given, self.tarball)
            return [place(given, tag)]
        if self.is_tarball(self.tarball):
            return [place(str(self.tarball), tag)]
        return [*((apt.address(suite), partial(self.from_debian, suite))
                  for suite in self.pin.get("suites", "").split()),
                *upstreams_places(self.name, tag)]

    def verify(self, tree: str) -> None:
        if tree != self.pin["tree"]:
            raise Error(f"its content is not {self.pin['tag']}'s (git tree "
                        f"{tree}, not {self.pin['tree']}); a checkout must "
                        "have no changed or extra files")

    def require_source(self, address: str) -> None:
        first_good(self.name, [place(address, self.pin["tag"])], releases(),
                   self.verify, f"To pin it anew, delete {self.folder}.")

    def ways_out(self) -> str:
        others = [name for name in all_bases() if name != self.name]
        return (f"Set {SOURCE_VARIABLE} to one of:\n"
                "  - Debian's or upstream's tarball, as a file or a URL\n"
                f"  - a git URL that has upstream's tag {self.pin['tag']}\n"
                "  - a checkout of that tag, or an unpacked release"
                + "".join(f"\nor build on another base: BASE={name} ./build.sh"
                          for name in others))

    def keep(self, git: Git) -> None:
        git("update-ref", self.ref, git(
            "commit-tree", "-m", f"rdma-core {self.name}", self.pin["tree"],
            stdin=b"", **identity("rdma-core", "", "@0 +0000")))

    def store(self) -> Git:
        """A cached repository in which self.ref is the verified release."""
        with locked(cache_dir() / "upstream.lock"):
            git = releases()
            if os.environ.get(SOURCE_VARIABLE) or not git.resolve(self.ref):
                first_good(self.name, self.places(), git, self.verify,
                           self.ways_out())
                self.keep(git)
        return git

    def fetch_into(self, git: Git) -> str:
        """Copy the release into a repository; return its commit."""
        store = self.store()
        try:
            git("fetch", "-q", "--no-tags", store.path, self.ref)
        except Error as err:
            raise Error(f"{err}\nIf {store.path} is damaged, delete it.") \
                from None
        return store.resolve(self.ref)


def obtainable_base() -> str:
    """The default base, or if it has gone, one that a stable Debian keeps."""
    default = Base(default_base())
    if os.environ.get(SOURCE_VARIABLE):
        return default.name
    try:
        default.store()
        return default.name
    except Unavailable as gone:
        lasting = [base for base in map(Base, all_bases())
                   if "debian" in base.pin and base.name != default.name]
        if not lasting:
            raise
        other = max(lasting, key=lambda base: int(base.pin["debian"]))
        say(f"warning: {gone}")
    other.store()
    say(f"Going on with rdma-core {other.name} instead of {default.name}.")
    return other.name
