"""The codes that rules give to rows, and the shares of the sides."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from astrosplit._core.errors import RequestError
from astrosplit.kernels.arrays import Array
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
)
TRAIN, VALIDATION, TEST, DEVELOPMENT = range(4)
NO_KEY, GAP, SPANS_CUT, CROSSED, BUFFER, PURGED, UNASSIGNED, CONFLICT = range(4, len(CODES))
NEW = 255  # of a group: no earlier release gave it a side

SIDES = ("train", "validation", "test", "excluded")
EXCLUDED = 3


def sides_of(outcomes: Array) -> Array:
    """Indices into SIDES, from the rows' final codes."""
    return np.minimum(outcomes, np.uint8(EXCLUDED))


def rows_on_sides(outcomes: Array) -> list[int]:
    """The rows of each of SIDES, from those of each code."""
    return [*outcomes[:EXCLUDED].tolist(), int(outcomes[EXCLUDED:].sum())]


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

    def by_position(self, positions: Array) -> Array:
        """The side of each hash position."""
        test_end = np.uint64(math.floor(self.test * 2**64))
        validation_end = np.uint64(math.floor((self.test + self.validation) * 2**64))
        sides = np.empty(len(positions), np.uint8)

        def place(block: slice) -> None:
            below = positions[block] < test_end, positions[block] < validation_end
            np.add(*below, out=sides[block], dtype=np.uint8)

        in_parallel(place, blocks(len(positions)))
        return sides


ANY_SHARES = Shares(Fraction(0), Fraction(0))  # where groups are found, and not placed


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
