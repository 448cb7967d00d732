# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""Which builds each case needs, and the runs that it gets on them."""
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Dict, List, Optional

from lifecycle.build import Build

from .cases import Case

# Builds that ./build.sh puts beside the main one.
VARIANTS = ("asan", "static", "tsan", "unpatched")
# What the quick tier runs on the emulated ConnectX too: the four features.
FEATURES = ("verbs/unplug", "rdmacm/errors", "import/transfer",
            "import/removal", "rdmacm/init_qp_attr")


@dataclass
class Job:
    """One run of a case, on one build's libraries."""
    case: Case
    build: Build
    # The build that compiled the program, if that is another.
    compiler: Optional[Build] = None
    # Whether RDMAV_ALLOW_DISASSOC_DESTROY is set.
    variable: bool = False
    # The kind of device that takes the place of rxe, if any.
    for_rxe: str = ""

    @property
    def name(self) -> str:
        marks = {"+base": self.case.compat and self.build.enabled("UNPATCHED"),
                 "+asan": self.build.enabled("SANITIZE"),
                 "+tsan": self.build.cache.get("SANITIZE") == "thread",
                 "+variable": self.variable,
                 f"+{self.for_rxe}": self.for_rxe}
        return self.case.name + "".join(mark for mark in marks if marks[mark])

    def command(self) -> List[str]:
        return self.case.command((self.compiler or self.build).path)

    def environment(self) -> Dict[str, str]:
        env = self.build.environment()
        if self.variable:
            env["RDMAV_ALLOW_DISASSOC_DESTROY"] = "1"
        if self.for_rxe:
            env["T_FOR_RXE"] = self.for_rxe
        return env

    def unmet_need(self) -> Optional[str]:
        for need in self.case.needs:
            if need == "series" and self.build.enabled("UNPATCHED"):
                return "it uses calls that the series adds"
            if need in VARIANTS and not beside(self.build, need):
                return (f"it needs the {need} build that './build.sh test' "
                        "makes")
        return None


def beside(build: Build, variant: str) -> Optional[Build]:
    path = build.path / variant
    return Build(path) if (path / "lib").exists() else None


def needs(selected: List[Case], build: Path, once: bool) -> Dict[str, str]:
    """The target to make in each variant; "this" is the build under test."""
    sizes = ["compat-programs", "test-programs", "upstream/all", "all"]
    targets: Dict[str, str] = {}

    def add(variant: str, target: str) -> None:
        targets[variant] = max(target, targets.get(variant, target),
                               key=sizes.index)

    for case in selected:
        target = ("all" if not case.compiled or "tools" in case.needs else
                  "compat-programs" if case.compat else "test-programs")
        add("this", target)
        if build.name in VARIANTS:
            continue
        if case.compiled:
            add("asan", target)
        if case.compat and not once:
            add("unpatched", target)
        if "static" in case.needs:
            add("static", "upstream/all")
        if "unpatched" in case.needs:
            add("unpatched",
                "all" if "pyverbs" in case.needs else "test-programs")
    return targets


def plan(selected: List[Case], build: Build, once: bool,
         for_rxe: str) -> List[Job]:
    """Every run of these cases, with the long ones first.

    C tests run under AddressSanitizer too, or with once, only there. A test in
    guest/compat/ runs on the base, and the same binary then runs on ours; each
    of its runs is repeated with the variable.
    """
    asan, base = beside(build, "asan"), beside(build, "unpatched")
    jobs = []
    for case in selected:
        if case.compat and base and not once:
            runs = [Job(case, base), Job(case, build, compiler=base)]
        else:
            runs = [Job(case, build)]
        if case.compiled and asan and "unsanitized" not in case.needs:
            runs = [*([] if once else runs), Job(case, asan)]
        if case.compat:
            runs += [replace(job, variable=True) for job in runs]
        jobs += [replace(job, for_rxe=for_rxe) for job in runs]
        if once and not for_rxe and case.uses_rxe and any(
                map(case.matches, FEATURES)):
            jobs += [replace(job, for_rxe="connectx") for job in runs]
    return sorted(jobs, key=lambda job: -job.case.timeout)
