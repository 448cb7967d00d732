# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Claims about installed packages, and running their programs in the guest."""
from contextlib import closing
from pathlib import Path
from typing import List

from lifecycle.guest import KERNEL_TROUBLE, WITH_DEVICES, boot
from lifecycle.kernel import Kernel
from lifecycle.util import ROOT, Error


def require(condition: object, claim: str) -> None:
    if not condition:
        raise Error(f"it is not so that {claim}")
    print(f"ok: {claim}", flush=True)


def run_in_guest(root: Path, work: Path, claim: str,
                 commands: List[List[str]], cwd: Path) -> None:
    """Each must pass, with rxe0 and siw0 and no library path."""
    kernel = Kernel()
    modules = kernel.modules(work / "kmod", [ROOT / "tests/kmod/unplug"])
    with closing(boot(kernel, modules, root)) as guest:
        for command in commands:
            status = guest.run([*WITH_DEVICES, *command], {}, 600, cwd)
            log = guest.kernel_log()
            print((guest.share / "stdout").read_text(), end="")
            if KERNEL_TROUBLE.search(log):
                raise Error(f"the guest's kernel reported trouble:\n{log}")
            require(status == 0, f"{' '.join(command)} passes {claim}")
