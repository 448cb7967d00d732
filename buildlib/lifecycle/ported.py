# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Where another base's series differs from the default base's, and why.

The file "ported" has a section for each patch that the base omits, or keeps a
version of its own of. The section holds a digest of the default base's change
to each file. While that matches, the decision that was taken still stands.
"""
import hashlib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Dict, List

from . import series
from .base import Base, default_base, read_lines
from .patch import Patch
from .util import ROOT, read_sections

HEADER = "# Written by 'buildlib/series port'.\n"


@dataclass
class Entry:
    digests: Dict[str, str]
    omitted: str = ""


# By the patch's file name.
Record = Dict[str, Entry]


def digests(patch: Patch) -> Dict[str, str]:
    """For each file, a hash of the lines that change but not of context."""
    return {path: hashlib.sha256("".join(re.findall(
        r"(?m)^(?:[-+]|new mode|deleted).*\n", diff)).encode()).hexdigest()[:8]
        for path, diff in patch.file_diffs().items()}


def read(base: Base) -> Record:
    sections = read_sections(base.folder / "ported")
    return {name: Entry(omitted=keys.pop("omitted", ""), digests=keys)
            for name, keys in sections.items()}


def write(base: Base, record: Record) -> None:
    path = base.folder / "ported"
    if not record:
        path.unlink(missing_ok=True)
        return
    path.write_text(HEADER + "".join(
        f"\n[{name}]\n"
        + (f"omitted = {entry.omitted}\n" if entry.omitted else "")
        + "".join(f"{file} = {digest}\n"
                  for file, digest in entry.digests.items())
        for name, entry in sorted(record.items())))


def originals() -> Dict[str, Patch]:
    return {patch.file_name(): patch
            for _, patch in series.load(Base(default_base()))[0]}


def is_own(base: Base, path: str) -> bool:
    return PurePosixPath(path).parent.name == base.name


def update(base: Base, record: Record) -> None:
    """Store the record, with an entry for just the patches that differ."""
    if base.name == default_base():
        write(base, {})
        return
    listed = {PurePosixPath(path).name: is_own(base, path)
              for path in read_lines(ROOT / series.series_path(base))}
    kept = {name: entry for name, entry in record.items()
            if listed.get(name, bool(entry.omitted))}
    for name, patch in originals().items():
        if listed.get(name):
            kept[name] = Entry(kept.get(name, Entry(digests(patch))).digests)
    write(base, kept)


def check(base: Base) -> List[str]:
    """What the base lacks of the default base's series."""
    if base.name == default_base():
        return []
    record = read(base)
    wanted = originals()
    have = {patch.file_name(): (path, patch)
            for path, patch in series.load(base)[0]}
    faults = [f"{name} is no longer in the series for {default_base()}"
              for name in sorted({*record, *have}) if name not in wanted
              and (name in record or not is_own(base, have[name][0]))]
    for name, original in wanted.items():
        entry = record.get(name)
        if name not in have and not (entry and entry.omitted):
            faults.append(f"{name} is missing from {base.name}")
        elif (entry and entry.digests != digests(original)) or (
                name in have and (have[name][1].message(), have[name][1].adds)
                != (original.message(), original.adds)):
            faults.append(f"{name} has changed since it was ported")
    if [name for name in have if name in wanted] != [
            name for name in wanted if name in have]:
        faults.append(f"{base.name} has the patches in another order")
    return [f"{fault}; run 'buildlib/series port --base {base.name}'"
            for fault in faults]
