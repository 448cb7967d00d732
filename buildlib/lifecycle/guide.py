# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""What the port to a new base can take from the port to the nearest one."""
import re
import tempfile
from typing import Dict, List, Optional, Set

from . import ported, series
from .amendment import hunks
from .base import Base, all_bases, default_base
from .git import Git, identity
from .patch import Patch
from .util import Error, say


class Guide:
    """Another base's series, as commits in the new base's repository."""

    def __init__(self, git: Git, base: Base, new: Base) -> None:
        self.git = git
        self.base = base
        self.start = base.fetch_into(git)
        self.new_start = new.fetch_into(git)
        self.record = ported.read(base)
        self.patches = {patch.file_name(): patch
                        for _, patch in series.load(base)[0]}
        self.commits = dict(zip(self.patches, git.commits(
            self.start, series.assemble(git, base, self.start))))

    def lacking(self, release: str, patch: Patch, path: str) -> Set[str]:
        """The lines that a patch expects in a file, and a release lacks."""
        blob = self.git.resolve(f"{release}:{path}")
        diff = "".join(hunks(patch.file_diffs().get(path, "")).values())
        return set(re.findall(r"(?m)^[- ](.*)", diff)).difference(
            self.git.lines("cat-file", "blob", blob) if blob else [])

    def alike(self, patch: Patch, path: str) -> bool:
        """Whether the new release has no more of the code that is changed.

        If it has, this base's port may lack a part that the new one needs.
        """
        return (self.lacking(self.start, patch, path)
                <= self.lacking(self.new_start, patch, path))

    def omission(self, patch: Patch) -> str:
        """This base's reason, if the new one lacks most of that code too."""
        entry = self.record.get(patch.file_name())
        if not entry or not entry.omitted:
            return ""
        old, new = ({(path, line) for path in patch.file_diffs()
                     for line in self.lacking(release, patch, path)}
                    for release in (self.start, self.new_start))
        return (f"as on {self.base.name}: {entry.omitted}"
                if len(old & new) >= len(old - new) else "")

    def changed(self, commit: str) -> List[str]:
        return self.git.lines("diff", "--name-only", "--no-renames",
                              f"{commit}^", commit)

    def conflicts(self, commit: str) -> List[str]:
        self.git.merge_change(commit)
        paths = self.git.conflicts()
        self.git("reset", "-q", "--hard")
        return paths

    def blend(self, patch: Patch, default: str) -> str:
        """A commit with each file's change from this base or the default."""
        own = self.commits.get(patch.file_name(), default)
        if own == default:
            return default
        conflicts = {each: self.conflicts(each) for each in (own, default)}
        chosen: Dict[str, str] = {}
        for path in sorted({*self.changed(own), *self.changed(default)}):
            if self.alike(patch, path):
                order = [own, default]
            else:
                order = [default, *([own] * (path in self.changed(own)))]
            chosen[path] = next((each for each in order
                                 if path not in conflicts[each]), order[0])
            if chosen[path] == own != order[0] and (
                    ported.digests(self.patches[patch.file_name()])[path]
                    != ported.digests(patch)[path]):
                say(f"Review {path} in '{patch.subject}': it has "
                    f"{self.base.name}'s change, but newer code")
        before = self.mix({path: f"{each}^" for path, each in chosen.items()},
                          "HEAD")
        return self.mix(chosen, before)

    def mix(self, files: Dict[str, str], parent: str) -> str:
        """A commit on parent that has each file from the commit named."""
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", parent, stdin=b"", **env)
            for commit in set(files.values()):
                self.git("reset", "-q", "--no-refresh", commit, "--",
                         *(path for path in files if files[path] == commit),
                         stdin=b"", **env)
            tree = self.git("write-tree", stdin=b"", **env)
        return self.git("commit-tree", "-m", "the series", "-p", parent, tree,
                        stdin=b"", **identity("rdma-core", "", "@0 +0000"))


def distance(git: Git, one: Base, other: Base) -> int:
    """The lines in which two releases differ, once for each patch to them."""
    patched = [path for patch in ported.originals().values()
               for path in patch.file_diffs()]
    rows = (line.split("\t") for line in git.lines(
        "diff", "--numstat", "--no-renames", "--diff-filter=M",
        one.fetch_into(git), other.fetch_into(git)))
    return sum((int(added) + int(removed)) * patched.count(path)
               for added, removed, path in rows if path in patched)


def nearest(git: Git, new: Base) -> Optional[Guide]:
    """None if no base is nearer to the new one than the default is."""
    bases = [base for base in map(Base, all_bases())
             if base.name == default_base() or series.listed_files(base)]
    base = min(bases, key=lambda each: (distance(git, each, new),
                                        each.name != default_base()))
    behind = ported.check(base)
    if behind:
        raise Error("\n".join([f"the nearest base, {base.name}, is out of "
                               "date:", *behind]))
    say(f"Starting from the series for {base.name}")
    return None if base.name == default_base() else Guide(git, base, new)
