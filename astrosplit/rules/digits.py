"""Places ids by their last two digits, for ids that are already random numbers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from astrosplit._core.errors import DataError, RequestError
from astrosplit.columns.keys import Keys
from astrosplit.io.arrow import matching
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import SIDES, Shares

_POSITIONS = np.array([-(-digits * 2**64 // 100) for digits in range(100)], np.uint64)
_USE_HASH = "Leave out --by-digits: the hash suits any id."


def placed_by_digits(grouping: Grouping, shares: Shares, checked: bool) -> Grouping:
    """The same groups, with ids that end in 00 at the start of the line and 99 at its end."""
    keys = grouping.known
    assert isinstance(keys, Keys)
    if any((share * 100).denominator != 1 for share in shares.wanted.values()):
        raise RequestError("Two digits can give only whole percentages.", _USE_HASH)
    rows = np.sort(keys.first_rows)
    text = keys.text(rows)
    if not (whole := matching(text, r"^-?\d+$")).all():
        raise DataError(
            f"{keys.name!r} holds ids that are not whole numbers, such as "
            f"{keys.label(rows[whole.argmin()])!r}.",
            _USE_HASH,
            rows=np.flatnonzero(np.isin(grouping.labels, grouping.labels[rows[~whole]])),
        )
    ends = text.offsets[1:]
    units, tens = (text.data[np.maximum(ends - k, 0)].astype(int) - ord("0") for k in (1, 2))
    tens = np.where((np.diff(text.offsets) > 1) & (tens >= 0), tens, 0)
    positions = np.empty(grouping.count, np.uint64)
    positions[grouping.labels[rows]] = _POSITIONS[10 * tens + units]

    sides = shares.by_position(positions)
    for side, share in shares.wanted.items() if len(sides) and checked else ():
        reached = np.mean(sides == side)
        chance = 3 * math.sqrt(share * (1 - share) / len(sides))
        if abs(reached - share) > chance + min(share, 1 - share) / 4:
            raise DataError(
                f"The last two digits of {keys.name!r} are not random: they put {reached:.0%} "
                f"of the ids in {SIDES[side]}, not {float(share):.0%}.",
                _USE_HASH,
            )
    return replace(grouping, known=(grouping.labels, positions))
