# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Debian's kernel, unpacked in the cache, and the modules built for it."""
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import List

from .build import Build
from .util import ROOT, Error, cache_dir, locked, run, say

BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p",
                "overlay")
SBIN_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"


def depends(package: str) -> List[str]:
    text = run("apt-cache", "depends", "--important", package,
               env={**os.environ, "LC_ALL": "C"}).decode()
    return re.findall(r"Depends: (linux-\S+)", text)


def digest(paths: List[Path]) -> str:
    content = b"".join(path.name.encode() + path.read_bytes()
                       for path in sorted(paths) if path.is_file())
    return hashlib.sha256(content).hexdigest()[:16]


def close_siw_race(siw: Path) -> None:
    """siw answers a request first, and only then lets the QP read the socket.

    A message that arrives in between stays unread, and its sender hangs.
    """
    path = siw / "siw_cm.c"
    before, name, accept = path.read_text().partition("int siw_accept(")
    path.write_text(before + name + re.sub(
        r"(?=\trv = siw_send_mpareqrep\()",
        "\tif (!wait_for_peer_rts)\n\t\tsiw_qp_socket_assoc(cep, qp);\n",
        accept, count=1))


class Kernel:
    def __init__(self) -> None:
        self.root = cache_dir() / "kernel"
        with locked(cache_dir() / "kernel.lock"):
            if not (self.root / "complete").exists():
                self.fetch()
        self.image = next(self.root.glob("boot/vmlinuz-*"))
        self.release = self.image.name[len("vmlinuz-"):]
        self.source = self.root / "source"

    def fetch(self) -> None:
        if os.uname().machine != "x86_64" or not shutil.which("apt-get"):
            raise Error("the guest is made from the host's own files and "
                        "Debian's kernel, so it needs Debian on x86-64; use a "
                        "container, or run the tests on a real device")
        say("Fetching Debian's kernel for the guest (nothing is installed)")
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        headers = depends("linux-headers-amd64")[0]
        packages = [name for name in depends(headers)
                    if not name.startswith(("linux-compiler", "linux-image"))]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                run("apt-get", "download", headers, *packages,
                    headers.replace("headers", "image"),
                    depends("linux-source")[0], cwd=Path(scratch))
            except Error as err:
                raise Error(f"{err}\nIf apt's lists are out of date, run "
                            "'apt-get update' and try again.") from None
            for deb in Path(scratch).iterdir():
                run("dpkg-deb", "-x", deb, self.root)
        if not (self.root / "lib").exists():
            (self.root / "lib").symlink_to("usr/lib")

        # Debian builds no siw, and checkpatch comes with the source too.
        tarball = next(self.root.glob("usr/src/linux-source-*.tar.xz"))
        (self.root / "source").mkdir()
        run("tar", "-xf", tarball, "-C", self.root / "source", "--wildcards",
            "--strip-components=1", "*/drivers/infiniband/sw/siw",
            "*/scripts/checkpatch.pl", "*/scripts/spelling.txt",
            "*/scripts/const_structs.checkpatch")
        tarball.unlink()

        release = headers[len("linux-headers-"):]
        makefile = self.root / "usr/src" / headers / "Makefile"
        makefile.write_text(makefile.read_text().replace(
            " /usr/src/", f" {self.root}/usr/src/"))
        siw = self.root / "source/drivers/infiniband/sw/siw"
        close_siw_race(siw)
        self.make(release, siw, "CONFIG_RDMA_SIW=m")
        shutil.copy(siw / "siw.ko", self.root / "lib/modules" / release)
        run("depmod", "-b", self.root, release, env={"PATH": SBIN_PATH})
        (self.root / "complete").touch()

    def make(self, release: str, folder: Path, *variables: str) -> None:
        run("make", f"-j{os.cpu_count()}", "-C",
            self.root / f"usr/src/linux-headers-{release}", f"M={folder}",
            *variables, "modules")

    def test_modules(self, build: Build) -> Path:
        """Build each folder of tests/kmod; return where the .ko files are."""
        return self.modules(build.path / "kmod",
                            sorted((ROOT / "tests/kmod").iterdir()),
                            f"RDMA_CORE={build.tree}")

    def modules(self, out: Path, sources: List[Path], *variables: str) -> Path:
        out.mkdir(exist_ok=True)
        with locked(out / "lock"):
            for source in sources:
                folder = out / source.name
                stamp = folder / "stamp"
                state = self.release + digest(list(source.iterdir()))
                if stamp.exists() and stamp.read_text() == state:
                    continue
                say(f"Building the guest's {source.name} module")
                shutil.copytree(source, folder, dirs_exist_ok=True)
                self.make(self.release, folder, *variables)
                for module in folder.glob("*.ko"):
                    shutil.copy(module, out)
                stamp.write_text(state)
        return out

    def initramfs(self) -> Path:
        """busybox, the modules that reach the host's files, and init."""
        init = ROOT / "buildlib/guest-root/init"
        archive = self.root / f"initramfs-{digest([init])}"
        with locked(cache_dir() / "kernel.lock"), \
                tempfile.TemporaryDirectory() as scratch:
            if archive.exists():
                return archive
            root = Path(scratch)
            shutil.copy(init, root)
            shutil.copy(shutil.which("busybox") or "busybox", root)
            listing = run("modprobe", "-d", self.root, "-S", self.release,
                          "-C", os.devnull, "--show-depends", "-a",
                          *BOOT_MODULES, env={"PATH": SBIN_PATH}).decode()
            modules = dict.fromkeys(re.findall(r"(?m)^insmod (.*\.ko\S*)",
                                               listing))
            for number, module in enumerate(modules):
                shutil.copy(module, root / f"{number:02}-{Path(module).name}")
            archive.write_bytes(run(
                "cpio", "-o", "-H", "newc", "--quiet", cwd=root,
                stdin="\n".join(os.listdir(root)).encode()))
        return archive
