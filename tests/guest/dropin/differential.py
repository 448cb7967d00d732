#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: random verbs, CM and rsocket calls give the same results on the
#   base and on ours, but for what Documentation/differences.md lists
# Cases: plain variable
# Needs: unpatched
# Timeout: 900
"""Run tests/differential/ on both builds, and compare what it prints.

T_SEED is the first episode's seed, and T_STEPS the number of calls to compare.
"""
import atexit
import io
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import List, Optional, Tuple

TESTS = Path(__file__).resolve().parents[2]
sys.path[:0] = str(TESTS / "differential"), str(TESTS / "lib")

import device  # noqa: E402
from rules import ROWS, Rule  # noqa: E402

OURS = Path(os.environ["T_BUILD"])
BASE = OURS / "unpatched"
PAGE = Path(os.environ["T_TOP"]) / "Documentation/differences.md"
CASE = sys.argv[1]
FIRST_SEEDS = {"plain": 1, "variable": 1001}
STEPS = 2000
EPISODE_CALLS = 100
# How many runs the base gets to show that it can do what ours did, through a
# race with the kernel or with a service thread.
BASE_RUNS = 20
FATAL = ("crash", "hang")
# The kernel sends it by a timer, so a slow run reads it at an earlier call.
TIMED_EVENT = "RDMA_CM_EVENT_TIMEWAIT_EXIT"


class Program:
    """The base's binary, on one build's libraries."""

    def __init__(self, build: Path, *arguments: str) -> None:
        self.build = build
        self.process = subprocess.Popen(
            [BASE / "tests/differential", *arguments], errors="replace",
            bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "LD_LIBRARY_PATH": f"{build}/lib"})
        atexit.register(self.process.kill)

    def read_line(self) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"the program ended on {self.build}")
        return line.rstrip("\n")

    def episode(self, seed: int, calls: int = EPISODE_CALLS) -> List[str]:
        print(seed, calls, file=self.process.stdin)
        return list(iter(self.read_line, ""))

    def check_libraries(self) -> None:
        self.episode(0, calls=0)
        maps = Path(f"/proc/{self.process.pid}/maps").read_text()
        folders = set(re.findall(r"(/.*)/lib(?:ibverbs|rdmacm|rxe|siw)", maps))
        if folders != {str((self.build / "lib").resolve())}:
            sys.exit(f"{self.build} has the libraries of {folders}")


@dataclass
class Comparison:
    calls: int = 0
    # Each rule that allowed a difference, with its row.
    rules: List[Tuple[str, Rule]] = field(default_factory=list)
    # The first difference that no rule allows.
    fault: str = ""
    # The last line that was compared.
    line: int = 0


def without_usage(line: str) -> str:
    return line.partition(" # ")[0]


def excess(base: str, ours: str) -> Counter[str]:
    """How many more descriptors and threads of each kind ours has."""
    more, less = (Counter(line.partition(" # ")[2].split())
                  for line in (ours, base))
    more.subtract(less)
    return more


def usage_difference(call: str, change: Counter[str]) -> str:
    words = [" ".join([verb, *sorted(kinds)])
             for verb, kinds in (("gains", +change), ("frees", -change))
             if kinds]
    if not words:
        return ""
    return f"{call[:call.rindex(')') + 1]}: {', '.join(words)}"


def result_difference(base: str, ours: str) -> str:
    common = os.path.commonprefix([base, ours])
    end = common.rfind(")", 0, common.rfind(" = ") % (len(common) + 1)) + 1
    before, now = (line[end:].removeprefix(" =").strip()
                   for line in (base, ours))
    return f"{common[:end]}: {before} -> {now}"


def find_rule(text: str, earlier: str,
              used: List[Tuple[str, Rule]]) -> Optional[Tuple[str, Rule]]:
    if text.endswith(FATAL):
        return None
    refusal = bool(re.search(r"\): \d.* -> -1", text))
    # A gain that recurs is a leak.
    spent = used if ": gains " in text else []
    return next(((row, rule) for row, rules in ROWS.items() for rule in rules
                 if rule.refuses == refusal and rule.case in ("", CASE)
                 and rule.base in ("", os.environ["BASE"])
                 and (row, rule) not in spent
                 and re.fullmatch(rule.pattern, text)
                 and re.search(rule.after, earlier)), None)


def compare(base: List[str], ours: List[str]) -> Comparison:
    result = Comparison()
    known: Counter[str] = Counter()
    for result.line, (old, new) in enumerate(zip(base, ours)):
        result.calls += " # " in new
        text = ""
        if without_usage(old) != without_usage(new):
            text = result_difference(without_usage(old), without_usage(new))
        elif " # " in new:
            change = excess(old, new)
            change.subtract(known)
            known = excess(old, new)
            text = usage_difference(without_usage(new), change)
        if not text:
            continue
        parts = (TIMED_EVENT in old) != (TIMED_EVENT in new)
        if not parts:
            found = find_rule(text, "\n".join(base[:result.line]),
                              result.rules)
            if not found:
                result.fault = text
                return result
            result.rules.append(found)
            parts = found[1].parts
        if parts or old.endswith(FATAL):
            # The rest has nothing to be compared with, but must reach its end.
            if ours[-1].endswith(FATAL):
                result.fault = f"later, {ours[-1]}"
            return result
    if len(base) != len(ours):
        result.fault = f"{len(base)} lines -> {len(ours)} lines"
    return result


def judge(seed: int, base: Program, ours: Program) -> Tuple[Comparison, bool]:
    """Returns the comparison for a seed, and whether there was a race.

    Ours runs once, so no luckier run can replace what it did. Some run of the
    base must do the same, and get at least as far as the runs before it.
    """
    new = ours.episode(seed)
    worst, shown = Comparison(), []
    for attempt in range(BASE_RUNS):
        old = base.episode(seed)
        result = compare(old, new)
        if result.line < worst.line:
            continue
        if not result.fault:
            return result, attempt > 0
        worst, shown = result, old
    print(f"Seed {seed}, on {new[0]}: {worst.fault}")
    for number in range(max(worst.line - 8, 1), worst.line + 1):
        lines = [[without_usage(line) for line in run[number:number + 1]]
                 for run in (shown, new)]
        if lines[0] == lines[1]:
            print("      ", *lines[0])
        else:
            print("  base", *lines[0], "\n  ours", *lines[1])
    if worst.fault.startswith("later"):
        for line in new[worst.line + 1:]:
            print("  ours", without_usage(line))
    return worst, False


def check_rows() -> None:
    rows = re.findall(r"(?m)^- .*", PAGE.read_text())
    for words in ROWS:
        if sum(words in row for row in rows) != 1:
            sys.exit(f"{PAGE} needs exactly one entry with: {words}\n"
                     "Or delete that allow() from tests/differential/rules.py")


def run(seed: int, steps: int) -> int:
    device.plug()
    subprocess.run("rdma link add siw1 type siw netdev net1".split(),
                   check=True)
    peer, base, ours = Program(BASE, "peer"), Program(BASE), Program(OURS)
    peer.read_line()
    base.check_libraries()
    ours.check_libraries()

    print(f"T_SEED={seed}")
    first, calls, races, faults = seed, 0, 0, 0
    rows: Counter[str] = Counter()
    while calls < steps and faults < 1 + steps // 1000:
        result, raced = judge(seed, base, ours)
        if peer.process.poll() is not None:
            sys.exit(f"the peer ended at seed {seed}")
        calls += result.calls
        races += raced
        faults += bool(result.fault)
        rows.update(row for row, _ in result.rules)
        seed += 1
    for row, count in rows.most_common():
        print(f"{count:6} allowed: {row}")
    print(f"{calls} calls compared in {seed - first} episodes, of which "
          f"{races} had a race and {faults} failed")
    return 1 if faults else 0


def main() -> int:
    if CASE == "variable":
        os.environ["RDMAV_ALLOW_DISASSOC_DESTROY"] = "1"
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    check_rows()
    # The program waits after each call until nothing else is runnable. Linux
    # does not count a task that is on its way to another CPU.
    others = list(Path("/sys/devices/system/cpu").glob("cpu[1-9]/online"))
    for cpu in others:
        cpu.write_text("0")
    try:
        return run(int(os.environ.get("T_SEED", FIRST_SEEDS[CASE])),
                   int(os.environ.get("T_STEPS", STEPS)))
    finally:
        for cpu in others:
            cpu.write_text("1")


if __name__ == "__main__":
    sys.exit(main())
