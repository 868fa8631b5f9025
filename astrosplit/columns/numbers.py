"""Cells as floats, however they were stored or spelt."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.io.arrow import cast, is_blank, matching, swapped, trimmed
from astrosplit.io.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

_NINES = re.compile(r"-9{2,}(\.9+)?")
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class Numbers(NamedTuple):
    values: Array  # NaN where missing or unreadable
    unreadable: Array | None = None  # None if every cell is a number or missing


def as_numbers(column: Column, missing: Sequence[str] = ()) -> Numbers:
    """Text may be padded, and have a decimal comma. Words such as `NA` and `missing` give NaN."""
    text = column.values
    if not isinstance(text, Text):
        values = text.astype(np.float64, copy=False)
        return Numbers(values if column.null is None else np.where(column.null, np.nan, values))
    values, unreadable = np.empty(len(text)), np.zeros(len(text), bool)

    def parse(block: slice) -> None:
        cells = column[block]
        own = text[block] if cells.null is None else text[block].blanked(cells.null)
        values[block], unreadable[block] = _parse(own, missing)

    in_parallel(parse, blocks(len(text)))
    return Numbers(values, unreadable if unreadable.any() else None)


def known_numbers(column: Column, missing: Sequence[str]) -> Numbers:
    """The same, with NaN for the numbers that the user called missing."""
    values, unreadable = as_numbers(column, missing)
    if missing:
        values = np.where(np.isin(values, declared_missing(missing)), np.nan, values)
    return Numbers(values, unreadable)


def declared_missing(missing: Sequence[str]) -> Array:
    """The numbers among the values that the user called missing."""
    return as_numbers(Column(Text.of(missing))).values if missing else np.zeros(0)


def is_placeholder(values: Array, impossible: Array, missing: Sequence[str]) -> Array:
    """Which values are an impossible one that is all nines, such as -999, or declared missing."""
    declared, distinct = declared_missing(missing), np.unique(values[impossible])[:1000]
    return np.isin(values, [v for v in distinct if v in declared or _NINES.fullmatch(f"{v:.7g}")])


def _parse(text: Text, missing: Sequence[str]) -> tuple[Array, Array | bool]:
    try:
        cast(text[:8], "float64", text[:8].empty)  # failing on a whole block is slow
        return np.where(text.empty, np.nan, cast(text, "float64", text.empty)), False
    except ValueError:
        text = trimmed(swapped(swapped(text, "\N{MINUS SIGN}", "-"), ",", "."))  # as in papers
    other = ~matching(text, _NUMBER)
    values = np.where(other, np.nan, cast(text, "float64", other))
    return values, other & ~is_blank(text, missing)
