# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A QEMU guest that sees the host's files, and runs commands one by one."""
import os
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, List, Mapping, Optional

from .kernel import Kernel
from .util import ROOT, Error, say

BOOT_SECONDS = 300
BOOT_ATTEMPTS = 3
KERNEL_TROUBLE = re.compile(
    r"\bBUG\b|WARNING:|Oops|Call Trace:|Kernel panic|general protection fault")
# QEMU emulates string instructions byte by byte, and walks every page table.
CPU = "max,-erms,-fsrm,-la57"
# QEMU translates a library again for each address that it is loaded at.
FIXED_ADDRESSES = "norandmaps"
# Memory that stands for the emulated cards' BARs: 16 MiB for each.
CARD_MEMORY = "memmap=32M$0x40000000"
# Put before a command, it gives that one rxe0 and siw0.
WITH_DEVICES = ("sh", "-c", "rdma link add rxe0 type rxe netdev net0 && "
                'rdma link add siw0 type siw netdev net1 && exec "$@"', "sh")
WITH_CONNECTX = ("sh", "-c", 'connectx plug && exec "$@"', "sh")


class Lost(Error):
    """The guest died or stopped answering."""


def guest_cpus() -> int:
    """An emulated CPU spins while it waits for the other. So guests with two
    slow each other down unless the host has two cores for each.
    """
    count = os.environ.get("GUEST_CPUS") or "2"
    if count not in ("1", "2"):
        raise Error(f"GUEST_CPUS is {count!r}; set it to 1 or 2")
    return int(count)


def quote_option(path: Path) -> str:
    return str(path).replace(",", ",,")


def drop_allowed_warnings(log: str) -> str:
    """A test that must make the kernel warn first logs where that will be."""
    for function in set(re.findall(r"allow warnings in (\w+)", log)):
        log = re.sub(rf"WARNING: .* {function}\+0x"
                     r"(?s:(?!WARNING:|\bBUG\b).)*?\[ end trace",
                     f"an allowed warning in {function} [ end trace", log)
    return log


class Guest:
    """Writes in the guest are discarded, except those to self.share."""

    def __init__(self, kernel: Kernel, modules: Path, root: Path = Path("/"),
                 kvm: bool = False, memory: str = "3G") -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="guest-")
        self.share = Path(self.scratch.name)
        self.console = self.share / "console"
        self.console.touch()
        self.console_seen = 0
        for name in "agent", "connectx", "nitro":
            shutil.copy(ROOT / "buildlib/guest-root" / name, self.share)
        (self.share / "checkout").write_bytes(bytes(ROOT))

        command = [
            "qemu-system-x86_64", "-nodefaults", "-no-user-config",
            "-display", "none", "-nic", "none", "-no-reboot",
            "-accel", "kvm" if kvm else "tcg", "-cpu", CPU,
            "-smp", str(guest_cpus()), "-m", memory,
            "-kernel", str(kernel.image),
            "-initrd", str(kernel.initramfs()),
            "-append", "console=ttyS0 loglevel=5 panic=-1 oops=panic "
            "mitigations=off nokaslr no_timer_check cryptomgr.notests "
            f"{FIXED_ADDRESSES} {CARD_MEMORY}",
            "-serial", f"file:{self.console}", "-device", "virtio-serial",
            "-chardev", "stdio,id=agent,signal=off",
            "-device", "virtserialport,chardev=agent"]
        for tag, path in (("root", root), ("share", self.share),
                          ("kernel", kernel.root), ("modules", modules)):
            command += ["-virtfs", f"local,path={quote_option(path)},"
                        f"mount_tag={tag},security_model=none,multidevs=remap"
                        + ("" if tag == "share" else ",readonly=on")]
        with open(self.share / "qemu", "w") as log:
            try:
                self.qemu = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    stderr=log, bufsize=0)
            except FileNotFoundError:
                raise Error("QEMU was not found; run "
                            "'buildlib/install-packages guest'") from None
        try:
            self.reply(BOOT_SECONDS)
            self.kernel_log()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.communicate()
        self.scratch.cleanup()

    def reply(self, seconds: float,
              idle: Optional[Callable[[], None]] = None) -> int:
        assert self.qemu.stdout
        deadline = time.monotonic() + seconds
        while not select.select([self.qemu.stdout], [], [], 0.1)[0]:
            if idle:
                idle()
            if time.monotonic() > deadline:
                raise Lost(f"the guest hung for {seconds:.0f} s\n"
                           + self.kernel_log())
        line = self.qemu.stdout.readline()
        if not line:
            raise Lost("the guest died\n" + self.kernel_log()
                       + (self.share / "qemu").read_text())
        return int(line)

    def kernel_log(self) -> str:
        """What the kernel has printed since the last call."""
        text = self.console.read_bytes()[self.console_seen:]
        self.console_seen += len(text)
        return drop_allowed_warnings(text.decode(errors="replace"))

    def run(self, argv: List[str], env: Mapping[str, str], seconds: float,
            cwd: Optional[Path] = None, merge: bool = True,
            idle: Optional[Callable[[], None]] = None) -> int:
        """Run a command, with its output going to share/stdout and stderr.

        Afterwards its processes and RDMA devices are gone. The status is 124
        if it was stopped at the time limit.
        """
        assert self.qemu.stdin
        for name in ("stdout", "stderr"):
            (self.share / name).write_bytes(b"")
        settings = [f"{key}={value}" for key, value in env.items()]
        (self.share / "job").write_text(
            f"cd {shlex.quote(str(cwd or os.getcwd()))} 2>/dev/null\n"
            + ("exec 2>&1\n" if merge else "")
            + f"exec timeout -k 5 {seconds:.0f} env "
            + shlex.join([*settings, *argv]) + "\n")
        self.qemu.stdin.write(b"run\n")
        return self.reply(seconds + 60, idle)


def boot(kernel: Kernel, modules: Path, root: Path = Path("/"),
         kvm: bool = False) -> Guest:
    """A guest that is ready for its first command.

    Linux patches its own code as it boots, and QEMU's other CPU may go on
    running the breakpoint that stood there meanwhile, which kills the kernel.
    No command has run by then, so another boot hides no test's failure.
    """
    for _ in range(BOOT_ATTEMPTS - 1):
        try:
            return Guest(kernel, modules, root, kvm)
        except Lost as lost:
            say(f"Booting again, because {lost}")
    return Guest(kernel, modules, root, kvm)
