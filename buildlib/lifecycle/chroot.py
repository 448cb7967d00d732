# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Debian systems in a folder, installed from the machine's own mirror."""
import os
import shlex
import shutil
from pathlib import Path
from typing import Mapping, Optional

from . import apt
from .util import Arg, Error, cache_dir, locked, run, say, show

SUITES = {"12": "bookworm", "13": "trixie"}


def host_release() -> str:
    """The Debian release that this machine runs, or ""."""
    path = Path("/etc/debian_version")
    release = path.read_text().split(".")[0] if path.exists() else ""
    return release if release in SUITES else ""


class Chroot:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def minimal(cls, release: str) -> "Chroot":
        """A cached system with nothing but apt, to be copied."""
        if os.geteuid():
            raise Error(f"a Debian {release} chroot needs root; use sudo")
        root = cls(cache_dir() / f"debian{release}")
        with locked(cache_dir() / f"debian{release}.lock"):
            if not (root.path / "complete").exists():
                say(f"Installing a minimal Debian {release} in {root.path}")
                shutil.rmtree(root.path, ignore_errors=True)
                run("mmdebstrap", "--variant=apt", f"--keyring={apt.KEYRING}",
                    SUITES[release], root.path,
                    f"deb {apt.mirror()} {SUITES[release]} main")
                root.configure()
                (root.path / "complete").touch()
        return root

    @classmethod
    def with_packages(cls, release: str, name: str, *packages: str,
                      architecture: str = "amd64") -> "Chroot":
        """A cached system that has these packages too."""
        root = cls(cache_dir() / f"debian{release}-{name}")
        stamp = root.path / "packages"
        with locked(cache_dir() / f"{root.path.name}.lock"):
            if not stamp.exists() or stamp.read_text() != " ".join(packages):
                cls.minimal(release).copy(root.path)
                say(f"Installing {', '.join(packages)} in {root.path}")
                root.run("dpkg", "--add-architecture", architecture)
                root.apt_get("update")
                root.apt_get("install", *packages)
                stamp.write_text(" ".join(packages))
        return root

    def configure(self) -> None:
        # No package may start a daemon on the host.
        policy = self.path / "usr/sbin/policy-rc.d"
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        (self.path / "etc/dpkg/dpkg.cfg.d/fast").write_text(
            "force-unsafe-io\n")
        # It uses the host's mirror, so it needs the host's settings for that.
        (self.path / "etc/apt/apt.conf.d/host").write_bytes(
            b'APT::Install-Recommends "false";\n'
            + run("apt-config", "dump", "Acquire::http::Proxy",
                  "Acquire::https::Proxy", "Acquire::Check-Date",
                  "Acquire::Check-Valid-Until"))

    def copy(self, path: Path) -> "Chroot":
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-a", self.path, path)
        copy = Chroot(path)
        copy.configure()
        return copy

    def run(self, *argv: Arg, cwd: Path = Path("/"),
            shared: Optional[Mapping[Path, Path]] = None,
            env: Optional[Mapping[str, str]] = None,
            capture: bool = False) -> str:
        """Run a command; shared maps the host's folders to places inside.

        Its mounts and processes are in namespaces that end with it.
        """
        for name in ("etc/hosts", "etc/resolv.conf"):
            shutil.copyfile(f"/{name}", self.path / name)
        # A chroot inside this one needs its root to be a mount point.
        script = [["mount", "--bind", str(self.path), str(self.path)],
                  ["mount", "-t", "proc", "proc", f"{self.path}/proc"]]
        for outside, inside in (shared or {}).items():
            place = self.path / inside.relative_to("/")
            place.mkdir(parents=True, exist_ok=True)
            script.append(["mount", "--bind", str(outside), str(place)])
        settings = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                    "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8",
                    **(env or {})}
        script.append(["exec", "chroot", str(self.path), "env", "-i", "-C",
                       str(cwd), *map("=".join, settings.items()),
                       *map(str, argv)])
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child",
                   "sh", "-ec", "\n".join(map(shlex.join, script))]
        if capture:
            return run(*command).decode()
        show(*command, name=shlex.join(map(str, argv)))
        return ""

    def apt_get(self, *args: Arg,
                shared: Optional[Mapping[Path, Path]] = None) -> None:
        self.run("apt-get", "-qy", *args, shared=shared, capture=True)
