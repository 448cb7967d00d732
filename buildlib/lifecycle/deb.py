# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Debian packages of the series, under the distribution's own names."""
import os
import re
import shutil
from pathlib import Path
from typing import Dict, List

from . import apt, export, series
from .base import Base, orig_name
from .chroot import SUITES, Chroot, host_release
from .git import Git, identity
from .source import unpack
from .util import (PACKAGES, ROOT, Error, cache_dir, package_topic, run, say,
                   show, vendor_tag)

T64 = ("librdmacm1", "libibnetdisc5")
PASSED_ON = ("DEB_", "CCACHE_", "CMAKE_", "EXTRA_CMAKE_FLAGS")


def version(base: Base, release: str) -> str:
    """Above what the release has, and below Debian's next of this base.

    Letters straight after the revision sort below +deb13u1 and +b1.
    """
    suffix = f"{vendor_tag()}~deb{release}"
    if "debian" not in base.pin:
        return f"{base.name}-0{suffix}"
    older = int(release) < int(base.pin["debian"])
    return base.pin["debian-version"] + ("~" if older else "") + suffix


def binaries(base: Base, release: str) -> List[Path]:
    return sorted(PACKAGES.glob(f"*_{version(base, release)}_*.deb"))


def commit_all(git: Git, subject: str) -> str:
    git("add", "--force", "--all")
    git("commit", "-q", "--allow-empty", "-m", subject, stdin=b"",
        **identity("rdma-core", "", "@0 +0000"))
    return git.resolve("HEAD")


def debians_packaging(base: Base) -> Path:
    digest = base.pin["debian-sha256"]
    name = f"rdma-core_{base.pin['debian-version']}.debian.tar.xz"
    path = cache_dir() / name
    if not path.exists() or apt.sha256(path) != digest:
        say(f"Fetching Debian's packaging of rdma-core {base.name}")
        try:
            apt.fetch_source(base.pin["suites"].split(), digest, path,
                             "--diff-only")
        except Error as err:
            raise Error(f"{err}\nPut a copy at {path}, or pin Debian's newer "
                        f"upload in {base.folder}/source.") from None
    return path


def rebase_on_debian(git: Git, base: Base, start: str, tip: str) -> str:
    """Check out Debian's packaging and patches, then ours; return the join."""
    git("checkout", "-q", "--detach", start)
    shutil.rmtree(git.path / "debian")
    run("tar", "-xf", debians_packaging(base), "-C", git.path)
    for name in (git.path / "debian/patches/series").read_text().split():
        git("apply", "--whitespace=nowarn", f"debian/patches/{name}")
    join = commit_all(git, "Debian's packaging")
    for commit, (_, patch) in zip(git.commits(start, tip),
                                  series.load(base)[0]):
        variant = series.debian_variant(base, patch)
        if (ROOT / variant).exists():
            git("apply", "--index",
                stdin=series.read_patch(variant, base).diff.encode())
        else:
            git.merge_change(commit)
        if git.conflicts():
            raise Error(f"'{patch.subject}' conflicts with Debian's own "
                        f"changes to {', '.join(git.conflicts())}; put a "
                        f"version that applies on top of them in {variant}")
        git("-c", "user.name=rdma-core", "-c", "user.email=", "commit", "-q",
            "--allow-empty", "-C", commit)
    return join


def adapt_to_debian_13(debian: Path) -> None:
    """Upstream's packaging has the names and paths of Debian 12."""
    names = "|".join(T64)
    for path in list(debian.iterdir()):
        if path.is_file() and path.name not in ("changelog", "copyright"):
            text = re.sub(rf"\b({names})\b(?!-)", r"\1t64", path.read_text())
            text = re.sub(r"(?m)((?:^|[\[ =])/?)lib/(systemd|udev)/",
                          r"\1usr/lib/\2/", text)
            path.write_text(re.sub(
                rf"(?m)^Package: ({names})t64\n",
                r"\g<0>Provides: ${t64:Provides}\nReplaces: \1\n"
                r"Breaks: \1 (<< ${source:Version})\n", text))
            if path.stem in T64:
                path.rename(debian / f"{path.stem}t64{path.suffix}")


def reconcile_t64(debian: Path) -> None:
    """The series' lines for librdmacm1 go beside those of its t64 rename."""
    control = debian / "control"
    twice = r"(?m)^(Provides: .*)\n((?:.+\n)*?)Provides:(.*)\n"
    control.write_text(re.sub(twice, r"\1,\3\n\2", control.read_text()))
    for path in debian.glob("*t64.symbols"):
        path.write_text(re.sub(r"(?m)^\| \S+", f"| {path.stem}",
                               path.read_text()))


def add_changelog_entry(git: Git, base: Base, release: str) -> None:
    author, date = git("log", "-1", "--format=%an <%ae>%n%aD").split("\n")
    path = git.path / "debian/changelog"
    path.write_text(
        f"rdma-core ({version(base, release)}) {SUITES[release]}; "
        "urgency=medium\n\n"
        "  * Local package, with the lifecycle series in debian/patches.\n\n"
        f" -- {author}  {date}\n\n{path.read_text()}")


def add_patches(git: Git, start: str) -> None:
    """debian/ holds our changes to itself already, so is in no patch."""
    folder = git.path / "debian/patches"
    paths = export.format_patches(git, start, "HEAD", folder / "lifecycle",
                                  without="debian")
    with open(folder / "series", "a") as listing:
        listing.writelines(f"lifecycle/{Path(path).name}\n" for path in paths)


def source_folder(base: Base, release: str, work: Path) -> Path:
    """Upstream's tarball, unpacked, with the debian/ for this release."""
    source = work / f"rdma-core-{base.name}"
    source.mkdir(parents=True)
    base.copy_tarball(work / orig_name(base.name))
    unpack(work / orig_name(base.name), source)
    shutil.rmtree(source / "debian")
    with export.assembled(base, package_topic()) as (git, start, tip):
        if base.pin.get("debian") == release:
            start = rebase_on_debian(git, base, start, tip)
        else:
            git("checkout", "-q", "--detach", tip)
            if int(release) >= 13:
                adapt_to_debian_13(git.path / "debian")
        reconcile_t64(git.path / "debian")
        add_patches(git, start)
        add_changelog_entry(git, base, release)
        shutil.copytree(git.path / "debian", source / "debian", symlinks=True)
    return source


def settings() -> Dict[str, str]:
    return {key: value for key, value in os.environ.items()
            if key.startswith(PASSED_ON)}


def build_in_chroot(release: str, source: Path, command: List[str]) -> None:
    root = Chroot(cache_dir() / f"debian{release}-build")
    if not (root.path / "complete").exists():
        Chroot.minimal(release).copy(root.path)
    shared = {source.parent: source.parent}
    if os.environ.get("CCACHE_DIR"):
        shared[Path(os.environ["CCACHE_DIR"])] = Path(os.environ["CCACHE_DIR"])
    say(f"Installing the build dependencies in {root.path}")
    root.apt_get("update")
    root.apt_get("install", "build-essential", "ccache", "lintian")
    root.apt_get("build-dep", source, shared=shared)
    root.run(*command, cwd=source, shared=shared, env=settings())


def build(base: Base, release: str, source_only: bool = False) -> None:
    work = PACKAGES / f"work-{base.name}-deb{release}"
    shutil.rmtree(work, ignore_errors=True)
    source = source_folder(base, release, work)
    if source_only:
        show("dpkg-source", "--build", source, cwd=work)
    else:
        command = ["dpkg-buildpackage", "--no-sign", "-sa",
                   "--check-command=lintian", "--check-option=--fail-on=error"]
        if release == host_release():
            show(*command, cwd=source, env={
                **os.environ, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        else:
            build_in_chroot(release, source, command)
    for path in work.iterdir():
        if path.is_file():
            path.replace(PACKAGES / path.name)
    shutil.rmtree(work)
    print(f"rdma-core {version(base, release)} is in {PACKAGES}")
