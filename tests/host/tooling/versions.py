#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: our Debian versions sort between the right ones of Debian's
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "buildlib"))

from lifecycle.base import Base  # noqa: E402
from lifecycle.deb import version  # noqa: E402

if not shutil.which("dpkg"):
    print("it needs dpkg to compare versions")
    sys.exit(77)

old, new = Base("56.1"), Base("65.0")
ASCENDING = ["44.0-2", "44.0-2+deb12u1", version(old, "12"), "56.1-1",
             version(old, "13"), "56.1-1+b1", "56.1-1+deb13u1", "56.1-1.1",
             "56.1-2", version(new, "12"), version(new, "13"),
             "65.0-1~bpo13+1", "65.0-1", "65.0-1.1"]
for lower, higher in zip(ASCENDING, ASCENDING[1:]):
    subprocess.run(["dpkg", "--compare-versions", lower, "lt", higher],
                   check=True)
