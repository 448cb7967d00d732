# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Running one case, on the host or in a guest, and judging it."""
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Optional, Tuple

from lifecycle.guest import KERNEL_TROUBLE, Guest, Lost, boot
from lifecycle.kernel import Kernel

from . import device
from .jobs import Job

SKIP = 77
TIMED_OUT = 124


@dataclass
class Result:
    verdict: str
    reason: str = ""
    output: str = ""
    seconds: float = 0


def judge(status: int, output: str, kernel_log: str = "") -> Result:
    if KERNEL_TROUBLE.search(kernel_log):
        return Result("FAIL", "kernel warning", output + kernel_log)
    if status == 0:
        return Result("pass", "", output)
    if status == SKIP and output.strip():
        return Result("skip", output.strip().splitlines()[-1], output)
    reason = "hang" if status == TIMED_OUT else f"status {status}"
    return Result("FAIL", reason, output + kernel_log)


class Worker:
    """Runs cases one after another, booting its guest when one needs it."""

    def __init__(self, modules: Optional[Path], kvm: bool = False) -> None:
        self.modules = modules
        self.kvm = kvm
        self.guest: Optional[Guest] = None

    def close(self) -> None:
        if self.guest:
            self.guest.close()
        self.guest = None

    def run(self, job: Job, extra: Dict[str, str]) -> Result:
        env = {**job.environment(), **extra}
        in_guest = job.case.in_guest and "T_DEVICE" not in env
        if in_guest and not self.guest:
            assert self.modules
            self.guest = boot(Kernel(), self.modules, kvm=self.kvm)
        start = time.monotonic()
        if in_guest:
            result = self.run_in_guest(job, env)
        else:
            result = judge(*run_on_host(job, env))
            device.restore(env)
        result.seconds = time.monotonic() - start
        return result

    def run_in_guest(self, job: Job, env: Dict[str, str]) -> Result:
        assert self.guest
        output = self.guest.share / "stdout"
        try:
            status = self.guest.run(job.command(), env, job.case.timeout,
                                    cwd=Path("/tmp"))
            result = judge(status, output.read_text(errors="replace"),
                           self.guest.kernel_log())
        except Lost as lost:
            result = Result("FAIL", "guest lost",
                            output.read_text(errors="replace") + str(lost))
        # A test that fails may leave the guest unfit for the next.
        if result.verdict == "FAIL":
            self.close()
        return result


def run_on_host(job: Job, env: Dict[str, str]) -> Tuple[int, str]:
    with tempfile.TemporaryDirectory() as scratch, \
            tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            job.command(), env={**os.environ, **env}, cwd=scratch,
            stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            start_new_session=True)
        try:
            status = child.wait(job.case.timeout)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            status = TIMED_OUT
        log.seek(0)
        return status, log.read().decode(errors="replace")
