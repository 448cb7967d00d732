#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the SUSE, Red Hat and Debian packaging list each program, man
#   page and file that the series installs
"""rpmbuild refuses an installed file that its spec does not list."""
import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import List

TREE = Path(os.environ["T_TREE"])
PACKAGINGS = ("suse/*.spec", "redhat/*.spec", "debian/*.install")


def installed() -> List[str]:
    """The end of each new file's path."""
    diff = subprocess.check_output(
        ["git", "-C", TREE, "diff", "base", "--", "*CMakeLists.txt"],
        text=True)
    added = "\n".join(re.findall(r"(?m)^\+(?!\+\+)(.*)", diff))
    pages = re.findall(r"(?m)(?:^|\s)(\w+\.(\d))(?:\.md)?$", added)
    return [*(f"man{section}/{page}" for page, section in pages),
            *(f"bin/{name}"
              for name in re.findall(r"rdma_executable\((\w+)", added)),
            *re.findall(r'(?:^install\(FILES|RENAME) "(.*?)"', added, re.M)]


def lists(word: str, file: str) -> bool:
    parts = word.replace("%{_bindir}", "bin").split("/")
    pattern = "/".join(parts[-1 - file.count("/"):])
    return pattern != "*" and any(fnmatchcase(name, pattern)
                                  for name in (file, f"{file}.gz"))


def main() -> int:
    files = installed()
    print(*files)
    assert "bin/rdma_prefork" in files and "man3/rdma_move_qp.3" in files
    missing = []
    for packaging in PACKAGINGS:
        words = [word for path in TREE.glob(packaging)
                 for word in path.read_text().split()]
        missing += [f"{packaging} lacks {file}" for file in files
                    if not any(lists(word, file) for word in words)]
    print(*missing, sep="\n")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
