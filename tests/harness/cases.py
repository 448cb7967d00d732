# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Finding the tests, and reading the tags at the top of each."""
import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, List

from lifecycle import topics
from lifecycle.util import ROOT, Error

TESTS = ROOT / "tests"
TAG = re.compile(r"(?m)^(?: \*|#) "
                 r"(Description|Cases|Needs|Tier|Timeout|Topic): "
                 r"(.*(?:\n(?: \*|#) {3,}.*)*)")


@dataclass
class Case:
    source: Path
    argument: str
    needs: List[str]
    timeout: int
    # The first topic that it passes with; empty if it needs the whole series.
    topic: str
    matrix_only: bool

    @property
    def path(self) -> str:
        return str(self.source.relative_to(TESTS).with_suffix(""))

    @property
    def name(self) -> str:
        return self.path + (f":{self.argument}" if self.argument else "")

    @property
    def in_guest(self) -> bool:
        return self.path.startswith("guest/")

    @property
    def compiled(self) -> bool:
        return self.source.suffix == ".c"

    @property
    def compat(self) -> bool:
        """Whether it must pass on the unpatched base too."""
        return self.compiled and self.path.startswith("guest/compat/")

    @property
    def uses_rxe(self) -> bool:
        """Whether it asks t_plug() or device.sh for an ordinary rxe."""
        if re.search("siw|connectx|wait|eio", self.argument):
            return False
        return self.argument == "rxe" and self.compiled or bool(re.search(
            r'"rxe", 0\)|/lib/device\.sh|device\.plug\(',
            self.source.read_text()))

    @property
    def threaded(self) -> bool:
        """Whether it uses the libraries from threads, or t_block()."""
        return self.compiled and self.argument != "tcp" and bool(re.search(
            r"\b(pthread_create|t_block)\(", self.source.read_text()))

    def passes_with(self, topic: str) -> bool:
        """Whether the series up to this topic is enough for it."""
        first = self.topic or list(topics.read())[0 if self.compat else -1]
        return not topic or topics.rank(first) <= topics.rank(topic)

    def command(self, build: Path) -> List[str]:
        program = build / "tests" / self.path if self.compiled else self.source
        return [str(program), *self.argument.split()]

    def matches(self, pattern: str) -> bool:
        """A pattern is a run of the name's parts, which may have wildcards."""
        return any(fnmatch.fnmatchcase(f"/{name}/", f"*/{pattern}/*")
                   for name in (self.name, self.path))


def read_cases(source: Path) -> List[Case]:
    tags: Dict[str, List[str]] = {
        key: re.sub(r"\n( \*|#)", "", value).split()
        for key, value in TAG.findall(source.read_text())}
    if "Description" not in tags:
        if source.suffix == ".c":
            raise Error(f"{source} needs a ' * Description: ' line")
        return []
    return [Case(source, argument, tags.get("Needs", []),
                 int(tags.get("Timeout", ["120"])[0]),
                 tags.get("Topic", [""])[0], tags.get("Tier") == ["matrix"])
            for argument in tags.get("Cases", [""])]


def select(patterns: List[str]) -> List[Case]:
    cases = [case for folder in ("host", "guest")
             for source in sorted((TESTS / folder).rglob("*"))
             if source.suffix in (".c", ".sh", ".py")
             for case in read_cases(source)]
    for pattern in patterns:
        if not any(case.matches(pattern) for case in cases):
            raise Error(f"no test is called '{pattern}'; --list names them")
    return [case for case in cases
            if not patterns or any(map(case.matches, patterns))]
