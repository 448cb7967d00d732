# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The stored form of a patch that another base changes in part.

An amendment names the default base's patch, and holds a diff only for each
file whose change differs. The message and the other diffs are that patch's. In
such a diff, one line stands for each hunk that the two have in common.
"""
import hashlib
import re
import tempfile
from dataclasses import replace
from typing import Dict, List, NamedTuple, Optional

from .git import Git
from .patch import Patch
from .util import Error

FORMAT = re.compile(r"Amends: (.+)\n((?:Omits: .+\n)*)(?:---\n((?s:.+)))?")
# The lines around a change may differ between bases, but for the nearest.
APPLY = ("apply", "--cached", "--whitespace=nowarn", "-C1")
SAME_HUNK = re.compile(r"(?m)^@@ -(\d+) \+(\d+) @@ same as (\S+)\n")
PLACE = re.compile(r"@@ -(\d+)(,\d+|) \+(\d+)(,\d+|) @@")


def hunks(diff: str) -> Dict[str, str]:
    """One file's hunks, named by the lines that they change."""
    named: Dict[str, str] = {}
    for hunk in re.split(r"(?m)^(?=@@ )", diff)[1:]:
        changes = "".join(re.findall(r"(?m)^[-+].*\n", hunk))
        name = hashlib.sha256(changes.encode()).hexdigest()[:8]
        while name in named:
            name += "+"
        named[name] = hunk
    return named


def expand(diff: str, original: str) -> str:
    """A line whose hunk has gone stays, and keeps the diff from applying."""
    theirs = hunks(original)
    return SAME_HUNK.sub(
        lambda same: PLACE.sub(rf"@@ -{same[1]}\2 +{same[2]}\4 @@",
                               theirs[same[3]], count=1)
        if same[3] in theirs else same[0], diff)


class Amendment(NamedTuple):
    amends: str
    omits: List[str]
    diff: str

    @classmethod
    def parse(cls, text: str) -> Optional["Amendment"]:
        match = FORMAT.fullmatch(text)
        if not match:
            return None
        return cls(match[1], re.findall("Omits: (.+)", match[2]),
                   match[3] or "")

    def text(self) -> str:
        return (f"Amends: {self.amends}\n"
                + "".join(f"Omits: {path}\n" for path in self.omits)
                + (f"---\n{self.diff}" if self.diff else ""))

    def applied_to(self, original: Patch) -> Patch:
        diffs = original.file_diffs()
        for path, diff in replace(original,
                                  diff=self.diff).file_diffs().items():
            diffs[path] = expand(diff, diffs.get(path, ""))
        return replace(original, diff="".join(
            diffs[path] for path in sorted(diffs) if path not in self.omits))


def reproduces(git: Git, commit: str, path: str, diff: str) -> bool:
    """Whether a diff does to a file what the commit does."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git("read-tree", f"{commit}^", stdin=b"", **env)
        try:
            git(*APPLY, stdin=diff.encode(), **env)
        except Error:
            return False
        return not git("diff-index", "--cached", commit, "--", path,
                       stdin=b"", **env)


def shorten(git: Git, commit: str, path: str, diff: str, original: str) -> str:
    """Name each hunk for which the original's will do."""
    theirs = hunks(original)
    for name, hunk in hunks(diff).items():
        if name in theirs:
            place = PLACE.findall(hunk)[0]
            shorter = diff.replace(
                hunk, f"@@ -{place[0]} +{place[2]} @@ same as {name}\n")
            if reproduces(git, commit, path, expand(shorter, original)):
                diff = shorter
    return diff


def between(git: Git, commit: str, patch: Patch, original: Patch,
            original_path: str) -> Amendment:
    """What turns the default base's patch into this commit's."""
    ours, theirs = patch.file_diffs(), original.file_diffs()
    return Amendment(
        original_path, [path for path in theirs if path not in ours],
        "".join(shorten(git, commit, path, diff, theirs.get(path, ""))
                for path, diff in ours.items() if path not in theirs or (
                    diff != theirs[path]
                    and not reproduces(git, commit, path, theirs[path]))))
