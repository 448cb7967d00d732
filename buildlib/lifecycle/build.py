# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""A configured build folder, and how to run programs against it."""
import re
from pathlib import Path
from typing import Dict

from .util import ROOT, Error, cache_dir


class Build:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        cache = self.path / "CMakeCache.txt"
        if not cache.exists():
            raise Error(f"{path} holds no build; run ./build.sh first")
        self.cache: Dict[str, str] = dict(
            re.findall(r"(?m)^(\w+):\w+=(.*)", cache.read_text()))
        self.tree = Path(self.cache["SERIES_TREE"])

    def enabled(self, option: str) -> bool:
        return self.cache.get(option, "").upper() in ("1", "ON", "YES", "TRUE")

    def environment(self) -> Dict[str, str]:
        """What makes a program use this build's libraries and tools."""
        env = {
            "PATH": f"{self.path}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "LD_LIBRARY_PATH": f"{self.path}/lib",
            "PYTHONDONTWRITEBYTECODE": "1",
            "LIFECYCLE_CACHE": str(cache_dir()),
            # No test may turn to upstream's servers for a release.
            "RDMA_CORE_URLS": "",
            "BASE": self.cache["BASE"],
            "T_TOP": str(ROOT),
            "T_BUILD": str(self.path),
            "T_TREE": str(self.tree),
        }
        if not self.enabled("IN_PLACE"):
            # Such a build looks for its providers where it will be installed.
            drivers = sorted(self.path.glob("etc/libibverbs.d/*.driver"))
            env["RDMAV_DRIVERS"] = ":".join(path.stem for path in drivers)
        return env
