# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Exporting the series, and checking that its stored form is sound."""
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, List, Tuple

from . import ported, series, topics
from .base import Base, all_bases
from .git import Git
from .patch import Patch
from .util import ROOT, Error

SOURCE_FOLDERS = ("libibverbs", "librdmacm", "providers")
ORIGIN = re.compile(r'(?m)^(Fixes: [0-9a-f]{12} \(".+"\)|No-fixes: \S.*)$')
# The limit in upstream's Documentation/stable.md
STABLE_LINES = 100


@contextmanager
def assembled(base: Base, topic: str = "",
              trailers: bool = False) -> Iterator[Tuple[Git, str, str]]:
    """A scratch repository, the release's commit and the series' last."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git.init(Path(scratch))
        start = base.fetch_into(git)
        yield git, start, series.assemble(git, base, start, last_topic=topic,
                                          trailers=trailers)


def format_patches(git: Git, start: str, tip: str, out: Path,
                   without: str = "") -> List[str]:
    """Write the commits as mails, leaving out changes to one folder."""
    return git("format-patch", "--zero-commit", "--no-signature",
               "--no-renames", "-o", out.resolve(), f"{start}..{tip}",
               *(["--", f":!{without}"] if without else []),
               GIT_LITERAL_PATHSPECS="0").splitlines()


def cover_letter(git: Git, start: str, tip: str, base: Base,
                 name: str) -> str:
    """A topic's own words, those of the topics that it needs, and a list."""
    known = topics.read()
    patches = [patch for _, patch in series.load(base)[0]]
    text = (git("log", "-1", "--format=From: %an <%ae>%nDate: %aD", tip)
            + f"\nSubject: [PATCH 0/{len(git.commits(start, tip))}] "
            f"{known[name].title}\n\n{known[name].text}\n\n"
            f"The patches apply to rdma-core {base.name}.\n")
    for each in list(known)[:topics.rank(name)]:
        text += f"\n{known[each].title}:\n" + "".join(
            f"  {patch.subject}\n" for patch in patches if patch.topic == each)
    return f"{text}\n{git('diff', '--stat=76', start, tip)}\n"


def export(base: Base, out: Path, topic: str = "") -> List[str]:
    """Write numbered patches for git am, new files included."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise Error(f"{out} is not an empty folder; name a new one")
    with assembled(base, topic) as (git, start, tip):
        mails = format_patches(git, start, tip, out)
        if topic and mails:
            # Not .patch: git am would stop at a mail that has no diff.
            (out / "0000-cover-letter.txt").write_text(
                cover_letter(git, start, tip, base, topic))
        return mails


def strays(base: Base) -> List[str]:
    """Patches and source files that no base's series uses."""
    used = {*series.load(base)[1], *series.used_by_others(base)}
    for each in map(Base, all_bases()):
        if "debian" in each.pin:
            used |= {series.debian_variant(each, series.read_patch(path, each))
                     for path in series.listed_files(each)
                     if path.endswith(".patch")}
    found = [path for folder in SOURCE_FOLDERS
             for path in (ROOT / folder).rglob("*") if path.is_file()]
    found += [path for folder in ("debian", "redhat", "buildlib")
              for path in (ROOT / folder).glob("patches/*/*.patch")]
    return sorted({str(path.relative_to(ROOT)) for path in found} - used)


def size(patch: Patch) -> int:
    """As git format-patch writes it, with an index line for each file."""
    return patch.diff.count("\n") + patch.diff.count("diff --git ") + sum(
        (ROOT / path).read_bytes().count(b"\n") for path in patch.adds)


def check(base: Base) -> List[str]:
    """What is wrong with the stored series, a line for each fault."""
    behind = ported.check(base)
    if behind:
        return behind
    patches, stored = series.load(base)
    faults = [f"{path} is in no series; list it or delete it"
              for path in strays(base)]
    for path, patch in patches:
        why, signed, _ = patch.body.partition("Signed-off-by: ")
        if not why.strip() or not signed:
            faults.append(f"{path} needs an explanation and a sign-off")
        if patch.topic == topics.FIXES and not ORIGIN.search(patch.body):
            faults.append(f"{path} needs 'Fixes: HASH (\"SUBJECT\")' with 12 "
                          "digits, or 'No-fixes: REASON'")
        if patch.topic == topics.FIXES and size(patch) > STABLE_LINES:
            faults.append(f"{path} has {size(patch)} lines with context, and "
                          f"a stable branch takes {STABLE_LINES}; split it, "
                          "or move it to a later topic")
    ranks = [topics.rank(patch.topic) for _, patch in patches]
    if ranks != sorted(ranks):
        faults.append(f"{series.series_path(base)} has the topics in another "
                      "order than buildlib/topics; refresh it")
    with assembled(base, trailers=True) as (git, start, tip):
        fresh = series.disassemble(git, base, start, tip)
        faults += [f"{path} is out of date; run 'buildlib/series checkout', "
                   "then 'buildlib/series refresh'"
                   for path in sorted({*stored, *fresh})
                   if stored.get(path) != fresh.get(path)]
        mails = format_patches(git, start, tip, git.path / ".git/export")
        git("checkout", "-q", "--detach", start)
        if mails:
            git("-c", "user.name=check", "-c", "user.email=", "am", "-q",
                *mails)
        if git("diff", "--name-only", "HEAD", tip):
            faults.append("git am of the export gives another tree")
    return faults
