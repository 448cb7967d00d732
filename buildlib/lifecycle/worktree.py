# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The git work tree in which the series is built and edited."""
import hashlib
import tempfile
from pathlib import Path
from typing import List

from . import ported, series, topics
from .base import Base
from .git import Git
from .util import Error, say

# The release, and the last commit that the stored series holds.
START = "refs/tags/base"
STORED = "refs/series/stored"


class WorkTree:
    def __init__(self, base: Base, path: Path) -> None:
        self.base = base
        self.path = path.resolve()
        self.git = Git(self.path)
        self.stamp = self.path / ".git/series-stamp"
        self.port_state = self.path / ".git/series-port"

    def fingerprint(self, patched: bool = True, topic: str = "") -> str:
        files = series.load(self.base)[1] if patched else {}
        content = repr((self.base.ref, sorted(files.items()))).encode()
        return f"{self.base.name} {hashlib.sha256(content).hexdigest()}{topic}"

    def busy(self) -> bool:
        return any((self.path / ".git" / name).exists() for name in
                   ("rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD",
                    self.port_state.name))

    def dirty(self) -> bool:
        return bool(self.git("status", "--porcelain"))

    def has_work(self) -> bool:
        return (self.busy() or self.dirty()
                or self.git.resolve("HEAD") != self.git.resolve(STORED))

    def record(self, tip: str, fingerprint: str) -> None:
        self.git("update-ref", STORED, tip)
        self.stamp.write_text(fingerprint)

    def create(self) -> None:
        if self.path.exists() and any(self.path.iterdir()):
            raise Error(f"{self.path} exists and is not a work tree of the "
                        "series; move it away or choose another --tree")
        self.base.store()
        Git.init(self.path).adopt_user()
        self.stamp.touch()

    def checkout(self, patched: bool = True, rebase: bool = False,
                 fuzz: bool = False, topic: str = "") -> None:
        """Bring the tree up to date, rewriting only files that change."""
        fingerprint = self.fingerprint(patched, topic)
        if not self.stamp.exists():
            self.create()
        elif self.stamp.read_text() == fingerprint:
            if self.has_work():
                say(f"{self.path} has work that the series lacks; "
                    "'buildlib/series refresh' stores it")
            return
        carry = self.has_work()
        if carry and (not rebase or self.busy()):
            raise Error(
                f"the series has changed, and {self.path} has work that is "
                "not stored. Finish any rebase there and run 'buildlib/series "
                "checkout --rebase' to keep both, or delete the folder to "
                "drop that work.")
        start = self.base.fetch_into(self.git)
        tip = (series.assemble(self.git, self.base, start, fuzz, topic)
               if patched else start)
        old = self.git.resolve(STORED)
        if not carry:
            self.git("checkout", "-q", "--no-overwrite-ignore", "-B",
                     "series", tip)
        self.git("update-ref", START, start)
        self.record(tip, fingerprint)
        if carry:
            self.carry_over(old, tip)

    def carry_over(self, old: str, tip: str) -> None:
        # Where commits were rewritten too, git drops those that tip has.
        fork = self.git("merge-base", old, "HEAD")
        try:
            self.git("rebase", "--autostash", "--onto", tip,
                     old if fork == old else tip)
        except Error as err:
            raise Error(f"{err}\nResolve this in {self.path}, then run "
                        "'git rebase --continue' there.") from None

    @staticmethod
    def by_topic(git: Git) -> List[str]:
        """The commits in the topics' order; one that names none stays put."""
        topic, ranks = "", {}
        for entry in git("log", "-z", "--reverse", "--format=%H%n%b",
                         f"{START}..HEAD").split("\0")[:-1]:
            commit, _, body = entry.partition("\n")
            topic = topics.split_trailer(body)[1] or topic
            ranks[commit] = topics.rank(topic)
        return sorted(ranks, key=ranks.__getitem__)

    def tidy(self) -> str:
        """HEAD with fixup! commits folded in, and sorted by topic.

        Done aside, so that the build does not see every file as changed.
        """
        subjects = self.git.lines("log", "--format=%s", f"{START}..HEAD")
        marks = ("fixup! ", "amend! ", "squash! ")
        if (not any(subject.startswith(marks) for subject in subjects) and
                self.by_topic(self.git) == self.git.commits(START, "HEAD")):
            return self.git.resolve("HEAD")
        with tempfile.TemporaryDirectory() as scratch:
            self.git("worktree", "add", "-q", "--detach", scratch)
            aside = Git(Path(scratch))
            try:
                aside("rebase", "-i", "--autosquash", START, GIT_EDITOR="true")
                left = [subject for subject in aside.lines(
                    "log", "--format=%s", f"{START}..HEAD")
                    if subject.startswith(marks)]
                if left:
                    raise Error(f"'{left[0]}' names no earlier commit")
                todo = "".join(f"pick {commit}\n"
                               for commit in self.by_topic(aside))
                aside("rebase", "-i", START, TODO=todo,
                      GIT_SEQUENCE_EDITOR='printf %s "$TODO" >')
                return aside.resolve("HEAD")
            except Error as err:
                raise Error(f"{err}\nRun 'git rebase -i --autosquash base' "
                            f"in {self.path}, put each commit with its topic, "
                            "then refresh again.") from None
            finally:
                self.git("worktree", "remove", "--force", scratch)

    def refresh(self) -> None:
        """Write the tree's commits back to the repository."""
        if not self.stamp.exists():
            raise Error(f"{self.path} is not a work tree; run "
                        "'buildlib/series checkout' first")
        if self.busy() or self.dirty():
            raise Error(f"{self.path} has uncommitted changes or an "
                        "unfinished rebase or port; finish those first")
        if self.stamp.read_text() != self.fingerprint():
            raise Error(f"the series has changed since {self.path} was checked"
                        " out; run 'buildlib/series checkout --rebase' first")
        self.store(self.tidy(), ported.read(self.base))

    def store(self, head: str, record: ported.Record) -> None:
        start = self.git.resolve(START)
        series.save(self.base,
                    series.disassemble(self.git, self.base, start, head))
        ported.update(self.base, record)
        tip = series.assemble(self.git, self.base, start)
        if self.git("diff", "--name-only", "HEAD", tip):
            raise Error(f"the stored series does not reproduce {self.path}, "
                        f"which is left as it was; see 'git diff {tip}' there")
        self.git("checkout", "-q", "-B", "series", tip)
        self.record(tip, self.fingerprint())
