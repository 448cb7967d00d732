# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""git, cut off from the caller's repository and configuration."""
import os
from pathlib import Path
from typing import Dict, List

from .util import ROOT, Arg, Error, run

# Patches must come out the same, byte for byte, for every user.
ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C",
            "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "gc.auto",
            "GIT_CONFIG_VALUE_0": "0"}


def identity(name: str, email: str, date: str) -> Dict[str, str]:
    """The environment that makes a commit's id depend on its content only."""
    return {f"GIT_{role}_{field}": value
            for role in ("AUTHOR", "COMMITTER")
            for field, value in (("NAME", name), ("EMAIL", email),
                                 ("DATE", date))}


class Git:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def init(cls, path: Path, bare: bool = False) -> "Git":
        path.mkdir(parents=True, exist_ok=True)
        git = cls(path)
        git("init", "-q", "-b", "series", *(["--bare"] if bare else []))
        return git

    def raw(self, *args: Arg, stdin: bytes = b"", **extra: str) -> bytes:
        env = {key: value for key, value in os.environ.items()
               if not key.startswith("GIT_")}
        return run("git", *args, cwd=self.path, stdin=stdin,
                   env={**env, **ISOLATED, **extra})

    def __call__(self, *args: Arg, stdin: bytes = b"", **extra: str) -> str:
        return self.raw(*args, stdin=stdin, **extra).decode().rstrip("\n")

    def lines(self, *args: Arg) -> List[str]:
        return self(*args).splitlines()

    def resolve(self, name: str) -> str:
        """The id of an object, or "" where there is none."""
        try:
            return self("rev-parse", "-q", "--verify", name)
        except Error:
            return ""

    def commits(self, start: str, tip: str) -> List[str]:
        return self.lines("rev-list", "--reverse", f"{start}..{tip}")

    def conflicts(self) -> List[str]:
        return self.lines("diff", "--name-only", "--diff-filter=U")

    def merge_change(self, commit: str) -> None:
        """Stage what a commit changes; see conflicts() for what did not go."""
        try:
            self("cherry-pick", "--no-commit", commit)
        except Error:
            if not self("status", "--porcelain", "--untracked-files=no"):
                raise

    def adopt_user(self) -> None:
        """Commit here under the name that the user has in our repository."""
        for key in ("user.name", "user.email"):
            try:
                value = run("git", "config", key, cwd=ROOT).decode().strip()
            except Error:
                continue
            self("config", key, value)
