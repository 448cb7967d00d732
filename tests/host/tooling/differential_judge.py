#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: in the differential test, no rule hides a later hang, crash or
#   leak, and no repeat hides a wrong result
# Topic: fixes
import sys
import unittest
from pathlib import Path
from typing import List
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "guest/dropin"))
sys.argv[1:] = ["plain"]

import differential  # noqa: E402
from rules import Rule, gains  # noqa: E402

RULES = {"row": (Rule(r"part\(\): 1 -> 2", parts=True),
                 Rule(rf"open\(\): {gains('socket')}"))}


def episode(*lines: str) -> List[str]:
    return ["rxe", *lines]


@mock.patch.object(differential, "ROWS", RULES)
class Judge(unittest.TestCase):
    def fault(self, base: List[List[str]], ours: List[List[str]]) -> str:
        """Each side gives its episodes in turn, and then the last for ever."""
        sides = [mock.Mock(episode=mock.Mock(side_effect=run + run[-1:] * 99))
                 for run in (base, ours)]
        return differential.judge(1, *sides)[0].fault

    def test_end_after_a_parting(self) -> None:
        base = episode("part() = 1 # file", "next() = 0 # file")
        for end, wrong in ("5 # file", False), ("hang", True), ("crash", True):
            ours = episode("part() = 2 # file", f"next() = {end}")
            self.assertEqual(bool(self.fault([base], [ours])), wrong)

    def test_repeats(self) -> None:
        right, wrong = (episode("part() = 2 # file", f"next() = {n} # file")
                        for n in (0, 1))
        parted = episode("part() = 1 # file")
        self.assertTrue(self.fault([right], [wrong, right]))
        self.assertTrue(self.fault([right, parted], [wrong]))
        self.assertFalse(self.fault([right, wrong], [wrong]))

    def test_gains(self) -> None:
        base = episode("open() = 0 # file", "open() = 0 # file")
        for more, wrong in ("", False), (" socket", True), (" file", True):
            ours = episode("open() = 0 # file socket",
                           f"open() = 0 # file socket{more}")
            self.assertEqual(bool(self.fault([base], [ours])), wrong)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], buffer=True)
