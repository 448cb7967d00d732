#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: CPython's socket tests that pass on TCP pass under librspreload,
#   but for what rsocket(7) lists; none that passes on the base fails on ours
# Needs: unpatched
# Tier: matrix
# Timeout: 2400
"""Run each test of Debian's CPython suite in a process of its own.

T_PATTERN narrows the choice of tests.
"""
import compileall
import importlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Set, Tuple
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[2] / "lib"))

import device  # noqa: E402

MODULES = ("socket", "select", "selectors", "epoll", "poll")
CHOSEN = (r"test_select\.|test_epoll|test_poll\.|GeneralModule|BasicTCPTest\.|"
          r"BasicUDP|(Recv|Send)msg(TCP|UDP)Test|\.FileObject|Inherit|"
          r"NonBlocking|Interrupted|NetworkConn|Timeout|ContextMan|"
          r"CreateServer|TCPCloser|SendfileUsingSendfile|EpollSelector|"
          r"SelectSelector")
# Other protocols and systems, and tests that need a name server
FOREIGN = (r"CAN|ISOTP|J1939|RDS|TIPC|VSOCK|Bluetooth|QIPCRTR|Crypto|SCTP|"
           r"UDP6|UDPLITE|RFC3542|Windows|Kqueue|Devpoll|DefaultSelector|"
           r"CmsgMacro|above_fd_setsize|test_idna")
# The tests that may fail, under the words of rsocket(7) that say why
LACKING = {
    "connect waits for its result":
        r"TestEPoll\.test_(add|control_and_wait|fromfd|unregister_closed)$",
    "EPOLL_CTL_ADD takes a regular file": r"\.test_register_file$",
    "SO_REUSEPORT with ENOTSUP": r"\.test_reuse_port$",
    "rsendto refuses an address": r"\.testInterruptedSendtoTimeout$",
}
SECONDS = 120
JOBS = 4
# Loopback has no RDMA device, and an emulated call starts after a short alarm.
EDITS = {"127.0.0.1": "{}", '\nHOST = "localhost"': '\nHOST = "{}"',
         "alarm_time = 0.05": "alarm_time = 1"}


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from flatten(item)
        else:
            yield item


def load() -> List[unittest.TestCase]:
    """Import without opening a socket, so that no child inherits a device."""
    real_init = socket.socket.__init__

    def unix_only(self: socket.socket, family: int = -1, *args: int) -> None:
        if family != socket.AF_UNIX:
            raise OSError("only Unix sockets while importing")
        real_init(self, family, *args)

    setattr(importlib.import_module("test.support"), "use_resources", [])
    with mock.patch.object(socket.socket, "__init__", unix_only):
        modules = [importlib.import_module(f"test.test_{name}")
                   for name in MODULES]
    return [test for module in modules for test in flatten(
                unittest.defaultTestLoader.loadTestsFromModule(module))
            if re.search(os.environ.get("T_PATTERN", CHOSEN), test.id())
            and not re.search(FOREIGN, test.id())]


def run_one(test: unittest.TestCase, folder: Path) -> int:
    os.setsid()
    os.chdir(folder)
    output = os.open("output", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    for _, trace in result.errors + result.failures:
        print(trace, flush=True)
    return 0 if result.wasSuccessful() and not result.skipped else 1


def run_all(names: Set[str]) -> None:
    """Print each test's name, and why it failed if it did."""
    waiting = [test for test in load() if not names or test.id() in names]
    running: Dict[int, Tuple[str, Path, float]] = {}
    while waiting or running:
        while waiting and len(running) < JOBS:
            test = waiting.pop()
            folder = Path(f"{os.getpid()}.{len(waiting)}")
            folder.mkdir()
            pid = os.fork()
            if not pid:
                os._exit(run_one(test, folder))
            running[pid] = test.id(), folder, time.monotonic() + SECONDS
        time.sleep(0.05)
        for pid, (name, folder, end) in list(running.items()):
            done, status = os.waitpid(pid, os.WNOHANG)
            if done:
                del running[pid]
                said = (folder / "output").read_text(errors="replace").strip()
                print(name, f"status {status}: {said[-150:]!r}" * bool(status),
                      flush=True)
            elif time.monotonic() > end:
                os.killpg(pid, signal.SIGKILL)


def failures(build: Optional[Path], names: Set[str]) -> Dict[str, str]:
    """Why each test fails under a build's librspreload; "" if it passes."""
    env = {**os.environ, "PYTHONPATH": os.getcwd()}
    if build:
        env["LD_LIBRARY_PATH"] = f"{build}/lib"
        env["LD_PRELOAD"] = f"{build}/lib/librspreload.so"
    output = subprocess.run([sys.executable, __file__, "--run", *names],
                            env=env, check=True, stdout=subprocess.PIPE,
                            text=True).stdout
    return dict(line.partition(" ")[::2] for line in output.splitlines())


def passing(results: Dict[str, str]) -> Set[str]:
    return {name for name in results if not results[name]}


def copy_suite(address: str) -> None:
    library = "usr/lib/python{}.{}/test".format(*sys.version_info)
    for root in Path("/"), Path(os.environ["T_TOP"], "build/packages"):
        for path in (root / library).glob("**/*.py"):
            name = path.relative_to(root / library)
            if name.parts[0] in ("__init__.py", "support",
                                 *(f"test_{name}.py" for name in MODULES)):
                copy = "test" / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)
                text = copy.read_text()
                for old, new in EDITS.items():
                    text = text.replace(old, new.format(address))
                copy.write_text(text)
    compileall.compile_dir("test", quiet=1)


def main() -> int:
    build = Path(os.environ["T_BUILD"])
    if b"repoll_wait" not in (build / "lib/librdmacm.so.1").read_bytes():
        print("this base leaves CPython's sockets to the kernel")
        return 77
    address = device.plug()
    Path("/etc/hosts").write_text(f"{address} localhost guest\n")
    copy_suite(address)

    oracle = passing(failures(None, set()))
    assert len(oracle) > (0 if "T_PATTERN" in os.environ else 250)
    ours = failures(build, oracle)
    failed = oracle - passing(ours)
    print(f"{len(oracle) - len(failed)} of the {len(oracle)} that pass on TCP")
    on_base = passing(failures(build / "unpatched", failed)) if failed else ()

    manual = " ".join(Path(os.environ["T_TREE"], "librdmacm/man/rsocket.7.in")
                      .read_text().split())
    wrong = 0
    for name in sorted(failed):
        listed = any(words in manual and re.search(tests, name)
                     for words, tests in LACKING.items())
        verdict = ("REGRESSION" if name in on_base else
                   "listed" if listed else "NOT LISTED")
        print(verdict, name, ours[name])
        wrong += verdict != "listed"
    return 1 if wrong else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run_all(set(sys.argv[2:]))
    else:
        sys.exit(main())
