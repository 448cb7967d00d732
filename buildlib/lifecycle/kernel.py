# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Debian's kernel, unpacked in the cache, and the modules built for it."""
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import List, Sequence

from . import apt
from .build import Build
from .chroot import Chroot, host_release
from .util import ROOT, Error, cache_dir, locked, run, say

# For each value of $KERNEL: the Debian release whose compiler builds its
# modules, and the suite that has it.
KERNELS = {"6.1": ("12", "bookworm"),
           "6.12": ("13", "trixie"),
           "newest": ("13", "trixie-backports")}
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p",
                "overlay")
SBIN_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
SIW_PATCH = ROOT / "buildlib/guest-root/siw-accept.patch"
# Files that are put beside the sources of each module of tests/kmod.
SHARED = ROOT / "tests/kmod/shared"


def default_kernel() -> str:
    """The host's own, whose modules need no chroot."""
    return "6.12" if host_release() == "13" else "6.1"


def depends(options: List[str], package: str, *kinds: str) -> List[str]:
    """The linux-KIND-* packages that this one depends on."""
    text = run("apt-cache", *options, "depends", "--important", package,
               env={**os.environ, "LC_ALL": "C"}).decode()
    return re.findall(rf"Depends: (linux-(?:{'|'.join(kinds)})-\S+)", text)


def digest(paths: List[Path]) -> str:
    content = b"".join(path.name.encode() + path.read_bytes()
                       for path in sorted(paths) if path.is_file())
    return hashlib.sha256(content).hexdigest()[:16]


class Kernel:
    def __init__(self, name: str = "") -> None:
        self.name = name or os.environ.get("KERNEL") or default_kernel()
        if self.name not in KERNELS:
            raise Error(f"KERNEL is '{self.name}'; use one of "
                        + ", ".join(KERNELS))
        self.debian, self.suite = KERNELS[self.name]
        self.native = self.debian == host_release()
        self.root = cache_dir() / f"kernel-{self.name}"
        self.lock = cache_dir() / f"kernel-{self.name}.lock"
        self.source = self.root / "source"
        with locked(self.lock):
            if not (self.root / "complete").exists():
                self.fetch()
        self.release = next((self.root / "lib/modules").iterdir()).name
        self.image = next(path for path in (
            self.root / f"boot/vmlinuz-{self.release}",
            self.root / f"lib/modules/{self.release}/vmlinuz")
            if path.is_file())

    def download(self, folder: Path) -> None:
        options = []
        if not self.native or self.name == "newest":
            options = apt.private_state(folder / "apt", [self.suite], "deb")
        headers = depends(options, "linux-headers-amd64", "headers")[0]
        image = headers.replace("headers", "image")
        series = ".".join(headers.split("-")[2].split(".")[:2])
        try:
            run("apt-get", *options, "download", headers, image,
                *depends(options, headers, "base", "headers", "kbuild"),
                *depends(options, image, "binary", "modules"),
                f"linux-source-{series}", cwd=folder)
        except Error as err:
            raise Error(f"{err}\nIf apt's lists are out of date, run "
                        "'apt-get update' and try again.") from None

    def fetch(self) -> None:
        if os.uname().machine != "x86_64" or not shutil.which("apt-get"):
            raise Error("the guest is made from the host's own files and "
                        "Debian's kernel, so it needs Debian on x86-64; use a "
                        "container, or run the tests on a real device")
        say(f"Fetching the kernel of {self.suite} for the guest (nothing is "
            "installed)")
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            self.download(Path(scratch))
            for deb in Path(scratch).glob("*.deb"):
                run("dpkg-deb", "-x", deb, self.root)
        if not (self.root / "lib").exists():
            (self.root / "lib").symlink_to("usr/lib")

        # For the drivers that Debian does not build, checkpatch, and the test
        # of which drivers disassociate.
        tarball = next(self.root.glob("usr/src/linux-source-*.tar.xz"))
        self.source.mkdir()
        run("tar", "-xf", tarball, "-C", self.source, "--wildcards",
            "--strip-components=1", "*/drivers/infiniband",
            "*/scripts/checkpatch.pl", "*/scripts/spelling.txt",
            "*/scripts/const_structs.checkpatch")
        tarball.unlink()

        makefile = next(self.root.glob("usr/src/*-amd64/Makefile"))
        makefile.write_text(makefile.read_text().replace(
            "/usr/src/", f"{self.root}/usr/src/"))
        (self.root / "complete").touch()

    def make(self, folder: Path, *variables: str,
             reads: Sequence[Path] = ()) -> None:
        """Build the modules in a folder, whose sources include from reads."""
        command = ["make", f"-j{os.cpu_count()}", "-C",
                   f"{self.root}/usr/src/linux-headers-{self.release}",
                   f"M={folder}", "CONFIG_DEBUG_INFO_BTF_MODULES=",
                   f"KERNEL_SOURCE={self.source}", *variables, "modules"]
        if self.native:
            run(*command)
            return
        Chroot.with_packages(
            self.debian, "kbuild", "gcc", "make", "libdw1", "libelf1").run(
            *command, capture=True,
            shared={path: path for path in (self.root, folder, *reads)})

    def add_driver(self, path: str, option: str, *patches: Path) -> None:
        """Build a folder of drivers/infiniband that Debian leaves out."""
        name = Path(path).name
        folder = self.root / name
        stamp = folder / "stamp"
        with locked(self.lock):
            if stamp.exists() and stamp.read_text() == digest([*patches]):
                return
            say(f"Building {name} for Linux {self.release}")
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(self.source / "drivers/infiniband" / path, folder)
            for patch in patches:
                try:
                    run("patch", "--force", "--fuzz=0", "-p5", "-i", patch,
                        cwd=folder)
                except Error as err:
                    raise Error(f"{err}\n{name} has changed in Linux "
                                f"{self.release}; bring {patch} up to date"
                                ) from None
            self.make(folder, f"{option}=m")
            shutil.copy(folder / f"{name}.ko",
                        self.root / "lib/modules" / self.release)
            run("depmod", "-b", self.root, self.release,
                env={"PATH": SBIN_PATH})
            stamp.write_text(digest([*patches]))

    def test_modules(self, build: Build) -> Path:
        """Build each module of tests/kmod; return where the .ko files are."""
        return self.modules(build.path / f"kmod-{self.name}",
                            sorted(path.parent for path in
                                   ROOT.glob("tests/kmod/*/Kbuild")),
                            f"RDMA_CORE={build.tree}", reads=[build.tree])

    def modules(self, out: Path, sources: List[Path], *variables: str,
                reads: Sequence[Path] = ()) -> Path:
        self.add_driver("sw/siw", "CONFIG_RDMA_SIW", SIW_PATCH)
        if any(source.name == "nitro" for source in sources):
            self.add_driver("hw/efa", "CONFIG_INFINIBAND_EFA")
        out.mkdir(exist_ok=True)
        with locked(out / "lock"):
            for source in sources:
                folder = out / source.name
                stamp = folder / "stamp"
                state = self.release + digest([*source.iterdir(),
                                               *SHARED.iterdir()])
                if stamp.exists() and stamp.read_text() == state:
                    continue
                say(f"Building the guest's {source.name} module")
                for files in source, SHARED:
                    shutil.copytree(files, folder, dirs_exist_ok=True)
                self.make(folder, *variables, reads=reads)
                for module in folder.glob("*.ko"):
                    shutil.copy(module, out)
                stamp.write_text(state)
        return out

    def initramfs(self) -> Path:
        """busybox, the modules that reach the host's files, and init."""
        init = ROOT / "buildlib/guest-root/init"
        archive = self.root / f"initramfs-{digest([init])}"
        with locked(self.lock), tempfile.TemporaryDirectory() as scratch:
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
