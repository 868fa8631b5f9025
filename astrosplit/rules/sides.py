"""The codes that rules give to rows, how those are crossed, and the shares of the sides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from astrosplit._core.errors import RequestError, listing
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.threads import blocks, in_parallel

# DEVELOPMENT is a rule's "train or validation". The later codes are reasons to be excluded.
# Assignments are digested as these numbers, so new codes go at the end.
CODES = (
    "train",
    "validation",
    "test",
    "development",
    "no-key",
    "gap",
    "spans-cut",
    "crossed",
    "buffer",
    "purged",
    "unassigned",
    "conflict",
    "twin",
    "unmatched",
)
TRAIN, VALIDATION, TEST, DEVELOPMENT = range(4)
NO_KEY, GAP, SPANS_CUT, CROSSED, BUFFER, PURGED, UNASSIGNED = range(4, 11)
CONFLICT, TWIN, UNMATCHED = range(11, len(CODES))
NEW = 255  # of a group: no earlier release gave it a side

SIDES = ("train", "validation", "test", "excluded")
EXCLUDED = 3
Grid = dict[tuple[int, ...], int]  # the rows that have each combination of the rules' codes


def side_number(side: str) -> int:
    if side not in SIDES:
        raise RequestError(f"There is no side {side!r}.", f"Use {listing(SIDES)}.")
    return SIDES.index(side)


def sides_of(outcomes: Array) -> Array:
    """Indices into SIDES, from the rows' final codes."""
    return np.minimum(outcomes, np.uint8(EXCLUDED))


def rows_on_sides(outcomes: Array) -> list[int]:
    """The rows of each of SIDES, from those of each code."""
    return [*outcomes[:EXCLUDED].tolist(), int(outcomes[EXCLUDED:].sum())]


def meanings(validates: bool) -> Array:
    """What each code of a rule allows. With no validation part, TRAIN allows validation too."""
    allowed = np.arange(len(CODES), dtype=np.uint8)
    allowed[TRAIN] = TRAIN if validates else DEVELOPMENT
    return allowed


def cross(codes: Sequence[Array], validates: Sequence[bool]) -> Array:
    """From each rule's codes, the side that all allow, or the reason that a row has none."""
    crossed, allowed = codes[0], meanings(validates[0])
    for i in range(1, len(codes)):
        table = np.array([[_both(a, b) for b in meanings(validates[i])] for a in allowed], np.uint8)
        if i + 1 == len(codes):
            table[table == DEVELOPMENT] = TRAIN
        crossed = look_up(table.ravel(), crossed * np.uint8(len(CODES)) + codes[i])
        allowed = meanings(True)
    return crossed


def _both(a: int, b: int) -> int:
    if max(a, b) >= NO_KEY:
        return min((code for code in (a, b) if code >= NO_KEY), key=lambda c: (c == CROSSED, c))
    if a == b or (max(a, b) == DEVELOPMENT and min(a, b) in (TRAIN, VALIDATION)):
        return min(a, b)
    return CROSSED


@dataclass(frozen=True)
class Shares:
    test: Fraction
    validation: Fraction

    def __post_init__(self) -> None:
        if self.test + self.validation >= 1:
            raise RequestError(
                f"A test share of {show_share(self.test)} and a validation share of "
                f"{show_share(self.validation)} leave nothing to train on.",
                ("Keep their sum below 1", "--test 0.2 --validation 0.1"),
            )

    @property
    def wanted(self) -> dict[int, Fraction]:
        """The sides that have a share, from the most held-out."""
        shares = {TEST: self.test, VALIDATION: self.validation}
        return {side: s for side, s in shares.items() if s} | {
            TRAIN: 1 - self.test - self.validation
        }

    def by_hash(self, hashes: Array) -> Array:
        """The side of each hash."""
        test_end = np.uint64(math.floor(self.test * 2**64))
        validation_end = np.uint64(math.floor((self.test + self.validation) * 2**64))
        sides = np.empty(len(hashes), np.uint8)

        def place(block: slice) -> None:
            below = hashes[block] < test_end, hashes[block] < validation_end
            np.add(*below, out=sides[block], dtype=np.uint8)

        in_parallel(place, blocks(len(hashes)))
        return sides


def parse_share(value: Any, option: str) -> Fraction:
    """An exact fraction from `0.2`, `1/5` or `20%`."""
    text = str(value).strip()
    try:
        if len(text) > 100 or abs(int(text.lower().partition("e")[2] or 0)) > 100:
            raise ValueError(text)
        share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        share = None
    if share is None or not 0 <= share < 1:
        raise RequestError(
            f"The {option} share {text!r} is not a fraction from 0 to below 1.",
            ("Write it as 0.2, 1/5 or 20%", f"--{option} 0.2"),
        )
    return share


def show_share(share: Fraction) -> str:
    """Text that reads back exactly: a decimal if there is a short one."""
    decimal = repr(float(share)).removesuffix(".0")
    return decimal if Fraction(decimal) == share else str(share)
