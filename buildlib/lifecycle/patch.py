# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The stored form of one commit.

A patch is a mail. Each file that the commit adds is not in its diff, but named
by an "Adds:" trailer and kept whole at its own path, as the last patch leaves
it.
"""
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Dict, List, Set

from . import topics
from .util import Error

FORMAT = re.compile(r"From: (?P<name>.+) <(?P<email>.*)>\n"
                    r"Date: (?P<date>.+)\n"
                    r"Subject: \[PATCH\] (?P<subject>.+)\n\n"
                    r"(?P<body>(?:.*\n)*?)"
                    r"(?P<adds>(?:Adds: .+\n)*)")

# The folders of this repository in which a patch may add a file.
FOLDERS = ("libibverbs", "librdmacm", "providers", "debian", "redhat",
           "Documentation", "tests", "buildlib")


def without_line_numbers(text: str) -> str:
    return re.sub(r"(?m)^@@ [-+0-9, ]+ @@", "@@", text)


@dataclass
class Patch:
    name: str
    email: str
    date: str
    subject: str
    body: str
    adds: List[str]
    diff: str
    # From the series file; the patch's own file does not say.
    topic: str = ""

    @classmethod
    def parse(cls, text: str, origin: str) -> "Patch":
        head, dashes, diff = text.partition("\n---\ndiff --git ")
        match = FORMAT.fullmatch(head + "\n" if dashes else head)
        if not match:
            raise Error(f"{origin} is not in the form that 'series refresh' "
                        "writes (From, Date and Subject lines, LF line ends); "
                        "restore it, and edit commits in the work tree")
        adds = [line[len("Adds: "):] for line in match["adds"].splitlines()]
        patch = cls(match["name"], match["email"], match["date"],
                    match["subject"], match["body"], adds,
                    "diff --git " + diff if dashes else "")
        patch.check_adds()
        return patch

    def check_adds(self) -> None:
        for path in self.adds:
            parts = PurePosixPath(path).parts
            if len(parts) < 2 or parts[0] not in FOLDERS or ".." in parts:
                raise Error(f"'{self.subject}' adds {path}; new files belong "
                            f"under one of: {', '.join(FOLDERS)}")

    def text(self) -> str:
        return (f"From: {self.name} <{self.email}>\nDate: {self.date}\n"
                f"Subject: [PATCH] {self.subject}\n\n{self.body}"
                + "".join(f"Adds: {path}\n" for path in self.adds)
                + (f"---\n{self.diff}" if self.diff else ""))

    def message(self, with_topic: bool = True) -> str:
        return f"{self.subject}\n\n{self.body}" + (
            f"{topics.TRAILER}{self.topic}\n" if with_topic and self.topic
            else "")

    def file_name(self) -> str:
        slug = re.sub(r"[^a-z0-9_]+", "-", self.subject.lower())
        return slug.strip("-") + ".patch"

    def file_diffs(self) -> Dict[str, str]:
        return {diff.partition("\n")[0].rpartition(" b/")[2]: diff
                for diff in re.split(r"(?m)^(?=diff --git )", self.diff)[1:]}

    def component(self) -> str:
        """The folder under which the patch is kept."""
        paths = [*self.adds, *self.file_diffs()]
        parts = [PurePosixPath(path).parts for path in paths]
        tops = {part[0] for part in parts}
        providers: Set[str] = {part[1] for part in parts
                               if part[0] == "providers" and len(part) > 2}
        for top in ("libibverbs", "librdmacm", "providers", "debian",
                    "redhat"):
            if top == "providers" and len(providers) == 1:
                return f"providers/{providers.pop()}"
            if top in tops:
                return top
        # pyverbs and its tests are libibverbs' bindings.
        return "libibverbs" if tops & {"pyverbs", "tests"} else "buildlib"
