# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Turning a base's stored series into commits, and commits back into files."""
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple

from . import amendment, topics
from .base import Base, all_bases, default_base, read_lines
from .git import Git, identity
from .patch import Patch, without_line_numbers
from .util import ROOT, Error


class File(NamedTuple):
    data: bytes
    executable: bool = False


# By path, relative to the repository.
Files = Dict[str, File]


def series_path(base: Base) -> str:
    return f"buildlib/bases/{base.name}/series"


def debian_variant(base: Base, patch: Patch) -> str:
    """Where a patch's version for Debian's own patched tree would be."""
    return f"debian/patches/{base.pin['debian-version']}/{patch.file_name()}"


def read_file(path: str, wanted_by: str) -> File:
    if not (ROOT / path).is_file():
        raise Error(f"{wanted_by} names {path}, which does not exist; "
                    "restore the file or remove that line")
    return File((ROOT / path).read_bytes(), os.access(ROOT / path, os.X_OK))


def read_patch(path: str, base: Base) -> Patch:
    text = read_file(path, series_path(base)).data.decode(errors="replace")
    partial = amendment.Amendment.parse(text)
    if not partial:
        return Patch.parse(text, path)
    if partial.amends == path:
        raise Error(f"{path} amends itself; restore it with git")
    return partial.applied_to(read_patch(partial.amends, base))


def amended(path: str) -> List[str]:
    """The patches that a stored patch cannot be read without."""
    partial = amendment.Amendment.parse(
        (ROOT / path).read_text(errors="replace"))
    if not partial or partial.amends == path \
            or not (ROOT / partial.amends).exists():
        return []
    return [partial.amends, *amended(partial.amends)]


def listed_files(base: Base) -> List[str]:
    """What a series names, even if it no longer applies or is incomplete."""
    paths = []
    for path in read_lines(ROOT / series_path(base)):
        if (ROOT / path).exists():
            paths += [path, *amended(path), *read_patch(path, base).adds]
    return paths


def load(base: Base) -> Tuple[List[Tuple[str, Patch]], Files]:
    """A base's patches in order, and every file of its series."""
    listing = series_path(base)
    files = {listing: read_file(listing, f"base {base.name}")}
    paths = read_lines(ROOT / listing)
    topic_of = topics.parse_listing(files[listing].data.decode("utf-8-sig"))
    patches = []
    for path in paths:
        if path in files:
            raise Error(f"{listing} lists {path} twice; remove one")
        files[path] = read_file(path, listing)
        patch = read_patch(path, base)
        files.update({each: read_file(each, path) for each in amended(path)})
        patch.topic = topic_of[path]
        patches.append((path, patch))
        for added in patch.adds:
            if added in files:
                raise Error(f"two patches add {added}; remove one 'Adds:'")
            files[added] = read_file(added, path)
    return patches, files


def first_versions(patches: List[Tuple[str, Patch]], files: Files) -> Files:
    """Our files as they are added: the stored ones, less later patches."""
    added = {path for _, patch in patches for path in patch.adds}
    first = dict(files)
    with tempfile.TemporaryDirectory() as scratch:
        for origin, patch in reversed(patches):
            for path, diff in patch.file_diffs().items():
                if path not in added:
                    continue
                copy = Path(scratch, path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(first[path].data)
                try:
                    Git(Path(scratch))("apply", "-R", "--whitespace=nowarn",
                                       stdin=diff.encode())
                except Error as err:
                    raise Error(f"{path} was changed where {origin} extends "
                                f"it: {err}\nRestore the file with git, and "
                                "make the change in the work tree.") from None
                first[path] = first[path]._replace(data=copy.read_bytes())
    return first


def assemble(git: Git, base: Base, start: str, fuzz: bool = False,
             last_topic: str = "", trailers: bool = True) -> str:
    """Commit the series on top of start, touching no work tree or branch."""
    patches, files = load(base)
    files = first_versions(patches, files)
    if last_topic:
        patches = [(path, patch) for path, patch in patches
                   if topics.rank(patch.topic) <= topics.rank(last_topic)]
    upstream = set(git.lines("ls-tree", "-r", "--name-only", start))
    tip = start
    with tempfile.TemporaryDirectory() as scratch:
        def index(*args: str, stdin: bytes = b"") -> str:
            return git(*args, stdin=stdin, GIT_INDEX_FILE=f"{scratch}/index")

        index("read-tree", start)
        for path, patch in patches:
            try:
                if patch.diff:
                    index("apply", "--cached", "--whitespace=nowarn",
                          *(["-C1"] if fuzz or base.name != default_base()
                            else []),
                          stdin=patch.diff.encode())
            except Error as err:
                raise Error(
                    f"{path} does not apply to rdma-core {base.name}: {err}\n"
                    "Restore the patch with git, correct its context lines, "
                    "or try 'buildlib/series checkout --fuzz' and refresh."
                    + ("" if base.name == default_base() else
                       "\nAfter a change to the default base's series, run "
                       f"'buildlib/series port --base {base.name}'.")
                ) from None
            for added in patch.adds:
                if added in upstream:
                    raise Error(f"{path} adds {added}, which rdma-core "
                                f"{base.name} has; rename ours")
                blob = git("hash-object", "-w", "--stdin",
                           stdin=files[added].data)
                mode = "100755" if files[added].executable else "100644"
                index("update-index", "--add", "--cacheinfo",
                      f"{mode},{blob},{added}")
            tip = git("commit-tree", "-p", tip, index("write-tree"),
                      stdin=patch.message(trailers).encode(),
                      **identity(patch.name, patch.email, patch.date))
    return tip


def to_patch(git: Git, commit: str) -> Patch:
    name, email, date, subject, body = git(
        "log", "-1", "--format=%an%x00%ae%x00%aD%x00%s%x00%b",
        commit).split("\0")
    adds, edits = [], []
    fields = git("diff-tree", "-r", "-z", "--no-renames", "--name-status",
                 f"{commit}^", commit).split("\0")
    for status, path in zip(fields[::2], fields[1::2]):
        if status == "A":
            adds.append(path)
        else:
            edits.append(path)
    diff = git.raw("diff-tree", "-p", "--no-renames", f"{commit}^", commit,
                   "--", *edits).decode(errors="replace") if edits else ""
    if re.search("(?m)^Binary files |\ufffd", diff):
        raise Error(f"'{subject}' changes {', '.join(edits)}, and a patch can "
                    "hold UTF-8 text only; amend the commit")
    body, topic = topics.split_trailer(body + "\n" if body else "")
    patch = Patch(name, email, date, subject, body, adds,
                  re.sub(r"(?m)^index \w+\.\.\w+( \d+)?\n", "", diff), topic)
    patch.check_adds()
    return patch


def stored_form(git: Git, commit: str, base: Base, patch: Patch) -> Files:
    """The file that the series lists for a patch, and then any that it needs.

    Another base stores only what differs from the default base's patch.
    """
    folder = f"{patch.component()}/patches"
    own = f"{folder}/{base.name}/{patch.file_name()}"
    shared = f"{folder}/{default_base()}/{patch.file_name()}"
    whole = {own: File(patch.text().encode())}
    if base.name == default_base() or not (ROOT / shared).exists():
        return whole
    original = read_patch(shared, base)
    default = {shared: read_file(shared, own)}
    if without_line_numbers(original.text()) \
            == without_line_numbers(patch.text()):
        return default
    if replace(original, diff="").text() != replace(patch, diff="").text():
        return whole
    partial = amendment.between(git, commit, patch, original, shared)
    if not partial.omits and not partial.diff:
        return default
    return {own: File(partial.text().encode()), **default}


def disassemble(git: Git, base: Base, start: str, tip: str) -> Files:
    """The files that store the commits from start to tip."""
    files: Files = {}
    order: List[Tuple[str, str]] = []
    topic = ""
    for commit in git.commits(start, tip):
        patch = to_patch(git, commit)
        topic = patch.topic or topic
        if not patch.adds and not patch.diff:
            raise Error(f"'{patch.subject}' changes no file; drop it")
        stored = stored_form(git, commit, base, patch)
        path = next(iter(stored))
        if path in files:
            raise Error(f"two commits are called '{patch.subject}'; reword "
                        "one")
        files.update(stored)
        order.append((path, topic))
        for added in patch.adds:
            entry = git("ls-tree", tip, "--", added).split()
            if not entry:
                raise Error(f"'{patch.subject}' adds {added} and a later "
                            "commit deletes it; amend the first")
            files[added] = File(git.raw("cat-file", "blob", entry[2]),
                                entry[0] == "100755")
    files[series_path(base)] = File(topics.listing(order).encode())
    return files


def used_by_others(base: Base) -> List[str]:
    """The files that only another base's series may still need."""
    return [path for name in all_bases() if name != base.name
            for path in listed_files(Base(name))]


def save(base: Base, new: Files) -> None:
    """Replace the files of a series."""
    old = {series_path(base), *listed_files(base)}
    others = set(used_by_others(base))
    changed = {path: file for path, file in new.items()
               if not (ROOT / path).exists() or read_file(path, "") != file}
    for path in set(changed) - old - others:
        if (ROOT / path).exists():
            raise Error(f"{path} exists here and is not part of the series; "
                        "move it away, or rename the new file")
    for path in old - set(new) - others:
        (ROOT / path).unlink(missing_ok=True)
    for path, file in changed.items():
        (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / path).write_bytes(file.data)
        (ROOT / path).chmod(0o755 if file.executable else 0o644)
