# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Carrying the default base's series over to another base."""
import json
import tempfile
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional

from . import amendment, guide, ported, series
from .base import BASES, Base, all_bases, default_base, read_lines
from .git import Git, identity
from .patch import Patch
from .util import ROOT, Error, say
from .worktree import START, STORED, WorkTree


class Step(NamedTuple):
    patch: Patch
    # The commit to merge, or "" for a stored patch that only this base has.
    commit: str


class Port:
    """One commit at a time in the base's work tree; it can stop and go on."""

    def __init__(self, tree: WorkTree) -> None:
        self.tree = tree
        self.git = tree.git
        self.base = tree.base
        self.default = Base(default_base())
        if self.base.name == self.default.name:
            raise Error(f"{self.base.name} is the default base; name the one "
                        "to port to with --base")
        self.record = ported.read(self.base)
        self.listed = read_lines(ROOT / series.series_path(self.base))
        self.own = {
            Path(path).name: series.read_patch(path, self.base)
            for path in self.listed if ported.is_own(self.base, path)}
        self.omitted: Dict[str, str] = {}
        self.guide: Optional[guide.Guide] = None

    def plan(self) -> List[Step]:
        start = self.default.fetch_into(self.git)
        commits = self.git.commits(
            start, series.assemble(self.git, self.default, start))
        steps = [Step(patch, commit) for patch, commit
                 in zip(ported.originals().values(), commits)]
        if not self.listed:
            self.guide = guide.nearest(self.git, self.base)
        # The extra patches follow what they followed before.
        if self.guide:
            order = list(self.guide.patches)
            extra = {name: Step(patch, self.guide.commits[name])
                     for name, patch in self.guide.patches.items()}
        else:
            order = [Path(path).name for path in self.listed]
            extra = {name: Step(patch, "") for name, patch in self.own.items()
                     if name not in self.record}
        place = 0
        for name in order:
            names = [step.patch.file_name() for step in steps]
            if name in names:
                place = names.index(name) + 1
            elif name in extra:
                steps.insert(place, extra[name])
                place += 1
        return steps

    def earlier_name(self, patch: Patch) -> Optional[str]:
        """What the patch was called when its port was last decided."""
        if patch.file_name() in self.record:
            return patch.file_name()
        changes = set(ported.digests(patch).items())
        return next((name for name, entry in self.record.items()
                     if changes & set(entry.digests.items())), None)

    def apply_aside(self, diff: str) -> str:
        """The tree that a diff makes of HEAD, or "" if it does not apply."""
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", "HEAD", stdin=b"", **env)
            try:
                if diff:
                    self.git(*amendment.APPLY, stdin=diff.encode(), **env)
            except Error:
                return ""
            return self.git("write-tree", stdin=b"", **env)

    def reuse(self, patch: Patch, name: str) -> None:
        """Take the earlier port of each file whose change is the same."""
        then, now = self.record[name].digests, ported.digests(patch)
        diffs = self.own[name].file_diffs()
        for path in {**then, **diffs}:
            tree = (self.apply_aside(diffs.get(path, ""))
                    if then.get(path) == now.get(path) else "")
            if not tree:
                if path in now:
                    say(f"{path}: '{patch.subject}' is merged afresh")
            elif self.git.resolve(f"{tree}:{path}"):
                self.git("checkout", tree, "--", path)
            else:
                self.git("rm", "-qf", "--ignore-unmatch", "--", path)

    def pick(self, step: Step) -> None:
        """Stage the patch's change, or note why this base omits it."""
        patch = step.patch
        name = self.earlier_name(patch)
        if name and self.record[name].omitted \
                and self.record[name].digests == ported.digests(patch):
            self.omitted[patch.file_name()] = self.record[name].omitted
            return
        reason = self.guide.omission(patch) if self.guide else ""
        if reason:
            self.omitted[patch.file_name()] = reason
            return
        self.git.merge_change(self.guide.blend(patch, step.commit)
                              if self.guide else step.commit)
        absent = [path for path in self.git.conflicts()
                  if not self.git.resolve(f"HEAD:{path}")]
        if absent:
            self.git("rm", "-qf", "--", *absent)
        for path in self.git.conflicts():
            tree = self.apply_aside(patch.file_diffs().get(path, "no diff"))
            if tree:
                self.git("checkout", tree, "--", path)
        if name in self.own:
            self.reuse(patch, name)
        if not self.git("status", "--porcelain"):
            self.omitted[patch.file_name()] = (
                f"{self.base.name} has no {', '.join(absent)}" if absent
                else f"{self.base.name} has this change already")

    def stage(self, step: Step) -> bool:
        """Whether the step went through without help."""
        if step.commit:
            self.pick(step)
            return not self.git.conflicts()
        for path in step.patch.adds:
            (self.tree.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.tree.path / path).write_bytes((ROOT / path).read_bytes())
            self.git("add", "--force", "--", path)
        tree = self.apply_aside(step.patch.diff)
        if tree and step.patch.diff:
            self.git("checkout", tree, "--", *step.patch.file_diffs())
        return bool(tree)

    def commit(self, patch: Patch) -> None:
        if self.git("status", "--porcelain"):
            self.git("commit", "-q", "--cleanup=verbatim", "-F-",
                     stdin=patch.message().encode(),
                     **identity(patch.name, patch.email, patch.date))
        elif patch.file_name() not in self.omitted:
            raise Error(f"nothing is left of '{patch.subject}'; to leave it "
                        "out, give the reason with --omit")

    def begin(self) -> None:
        if not self.tree.stamp.exists():
            self.tree.create()
        if self.tree.has_work():
            raise Error(f"{self.tree.path} has work that is not stored; run "
                        "'buildlib/series refresh' for it, or delete it")
        start = self.base.fetch_into(self.git)
        self.git("config", "rerere.enabled", "true")
        self.git("config", "rerere.autoUpdate", "true")
        self.git("checkout", "-q", "--no-overwrite-ignore", "-B", "series",
                 start)
        self.git("update-ref", START, start)
        if not self.git.resolve(STORED):
            self.tree.record(start, "")

    def resume(self, steps: List[Step], omit: str) -> int:
        """Finish the step that stopped; return how many are done."""
        state = json.loads(self.tree.port_state.read_text())
        self.omitted = state["omitted"]
        done = len(state["steps"])
        if state["steps"] != [step.commit for step in steps[:done]]:
            raise Error("the series has changed since the port stopped; run "
                        "the same command with --restart")
        patch = steps[done - 1].patch
        if omit:
            self.git("reset", "-q", "--hard")
            self.omitted[patch.file_name()] = " ".join(omit.split())
        elif self.git("diff", "--name-only"):
            raise Error(f"{self.tree.path} has conflicts or changes that are "
                        "not staged; 'git add' the files that you have fixed")
        self.commit(patch)
        return done

    def run(self, omit: str = "", restart: bool = False) -> None:
        if restart and self.tree.port_state.exists():
            self.git("rerere")
            self.git("reset", "-q", "--hard")
            self.tree.record(self.git.resolve("HEAD"), "")
            self.tree.port_state.unlink()
        stopped = self.tree.port_state.exists()
        if omit and not stopped:
            raise Error("--omit is for the patch at which a port has stopped")
        if not stopped:
            self.begin()
        steps = self.plan()
        for index in range(self.resume(steps, omit) if stopped else 0,
                           len(steps)):
            self.tree.port_state.write_text(json.dumps({
                "steps": [step.commit for step in steps[:index + 1]],
                "omitted": self.omitted}))
            if not self.stage(steps[index]):
                raise Error(
                    f"'{steps[index].patch.subject}' does not apply to "
                    f"{self.base.name}. In {self.tree.path}, fix and 'git add'"
                    + "".join(f"\n  {path}" for path in self.git.conflicts()
                              or steps[index].patch.file_diffs())
                    + "\nthen run the same command again; or run it with "
                    "--omit REASON to leave the patch out.")
            self.commit(steps[index].patch)
        self.tree.store(self.git.resolve("HEAD"), {
            name: ported.Entry(ported.digests(patch), self.omitted[name])
            for name, patch in ported.originals().items()
            if name in self.omitted})
        self.tree.port_state.unlink(missing_ok=True)
        for name, reason in self.omitted.items():
            say(f"Omitted {name}: {reason}")


def make_default(base: Base) -> None:
    """Store every series anew, with the others sharing this base's files."""
    with tempfile.TemporaryDirectory() as scratch:
        others = [Base(name) for name in all_bases() if name != base.name]
        git = Git.init(Path(scratch))
        ranges = []
        for each in (base, *others):
            start = each.fetch_into(git)
            ranges.append((each, start, series.assemble(git, each, start)))
        (BASES / "default").write_text(f"{base.name}\n")
        wanted = {patch.file_name(): patch
                  for _, patch in series.load(base)[0]}
        for each, start, tip in ranges:
            record = ported.read(each)
            series.save(each, series.disassemble(git, each, start, tip))
            ported.update(each, {
                name: ported.Entry(ported.digests(wanted[name]), entry.omitted)
                for name, entry in record.items() if name in wanted})
