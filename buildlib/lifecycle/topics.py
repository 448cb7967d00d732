# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The topics of the series: runs of patches that can be taken one by one.

A series file has a heading before each topic's patches. In a work tree, each
commit has a trailer instead, so that its topic survives a rebase.
"""
import re
from functools import cache
from typing import Dict, List, NamedTuple, Tuple

from .util import ROOT, Error, read_sections

HEADING = "## Topic: "
TRAILER = "Topic: "
# The topic whose patches must name the upstream commit that they fix.
FIXES = "fixes"


class Topic(NamedTuple):
    title: str
    text: str


@cache
def read() -> Dict[str, Topic]:
    return {name: Topic(keys.get("title", name), keys.get("text", ""))
            for name, keys in read_sections(ROOT / "buildlib/topics").items()}


def rank(name: str) -> int:
    """A topic's place in the series; patches that have none come first."""
    names = ["", *read()]
    if name not in names:
        raise Error(f"there is no topic '{name}'; buildlib/topics has: "
                    + ", ".join(names[1:]))
    return names.index(name)


def split_trailer(body: str) -> Tuple[str, str]:
    """A commit's message without the trailer, and the topic that it names."""
    trailer = re.compile(f"(?m)^{TRAILER}(.*)\n")
    names = trailer.findall(body)
    return trailer.sub("", body), names[-1].strip() if names else ""


def parse_listing(text: str) -> Dict[str, str]:
    """The topic of each line of a series file."""
    topic, result = "", {}
    for line in map(str.strip, text.splitlines()):
        if line.startswith(HEADING):
            topic = line[len(HEADING):].strip()
            rank(topic)
        result[line] = topic
    return result


def listing(entries: List[Tuple[str, str]]) -> str:
    """A series file, from each patch's path and topic."""
    text, current = "", ""
    for path, topic in entries:
        if topic != current:
            text += ("\n" if text else "") + f"{HEADING}{topic}\n"
        text += f"{path}\n"
        current = topic
    return text
