"""What a rule says of each row, and how the sayings of several rules are crossed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import CODES, CROSSED, DEVELOPMENT, NO_KEY, TRAIN, VALIDATION


class GroupCount(NamedTuple):
    noun: str
    groups: int
    keys: int | None
    dominance: str | None = None  # in words, if one group has over half of the rows


class RuleCount(NamedTuple):
    """A verdict in numbers."""

    description: str
    rows: Array  # that have each code
    has_validation: bool
    groups: GroupCount | None


@dataclass(frozen=True)
class Verdict:
    """A side or a reason for each row. With no validation part, TRAIN allows validation too."""

    description: str
    codes: Array
    has_validation: bool
    grouping: Grouping | None = None

    def count(self) -> RuleCount:
        own = self.grouping
        groups = GroupCount(own.noun, own.count, own.key_ranks[1], own.dominance) if own else None
        rows = histogram(self.codes, len(CODES))
        return RuleCount(self.description, rows, self.has_validation, groups)

    @property
    def meanings(self) -> Array:
        """What each of this rule's codes allows."""
        meanings = np.arange(len(CODES), dtype=np.uint8)
        meanings[TRAIN] = TRAIN if self.has_validation else DEVELOPMENT
        return meanings


def cross(verdicts: Sequence[Verdict]) -> Array:
    """Each row's side, which all rules allow, or the reason that it has none."""
    codes, meanings = verdicts[0].codes, verdicts[0].meanings
    for i, verdict in enumerate(verdicts[1:], start=2):
        table = np.array([[_both(a, b) for b in verdict.meanings] for a in meanings], np.uint8)
        if i == len(verdicts):
            table[table == DEVELOPMENT] = TRAIN
        codes = look_up(table.ravel(), codes * np.uint8(len(CODES)) + verdict.codes)
        meanings = np.arange(len(CODES), dtype=np.uint8)
    return codes


def _both(a: int, b: int) -> int:
    if max(a, b) >= NO_KEY:
        return min((code for code in (a, b) if code >= NO_KEY), key=lambda c: (c == CROSSED, c))
    if a == b or (max(a, b) == DEVELOPMENT and min(a, b) in (TRAIN, VALIDATION)):
        return min(a, b)
    return CROSSED
