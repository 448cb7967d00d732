#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: our source package for Debian 13 has its names and paths
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "buildlib"))

from lifecycle.base import Base, default_base, obtainable_base  # noqa: E402
from lifecycle.deb import source_folder  # noqa: E402

if obtainable_base() != default_base():
    print(f"the source of rdma-core {default_base()} cannot be had")
    sys.exit(77)

with tempfile.TemporaryDirectory() as work:
    debian = source_folder(Base(default_base()), "13", Path(work)) / "debian"
    packages = re.findall(r"(?m)^Package: (\S+)",
                          (debian / "control").read_text())
    assert "librdmacm1t64" in packages and "librdmacm1" not in packages
    for path in [*debian.glob("*.install"), *debian.glob("*.links")]:
        assert path.stem in packages, f"{path.name} is for no package"
        aliased = re.findall(r"(?<!\S)/?(?:lib|s?bin)/\S*", path.read_text())
        assert not aliased, f"{path.name} has {aliased} outside /usr"
