"""Reads the sides of a split that something else made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import DataError, listing
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys, typed_keys
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.rules.sides import EXCLUDED, TEST, TRAIN, UNASSIGNED, VALIDATION, side_number
from astrosplit.rules.sources import Sources

DEFAULT_RADIUS = "1arcsec"
_SPELLINGS = {
    TRAIN: "train training trn",
    VALIDATION: "validation valid val validate dev",
    TEST: "test testing tst holdout hold-out heldout",
    UNASSIGNED: "excluded unused none",
}
SIDE_WORDS = {word: code for code, words in _SPELLINGS.items() for word in words.split()}


@dataclass(frozen=True)
class GivenSides:
    """How an audit learns the sides, and links rows if nothing else is named."""

    of_sources: Sequence[int]  # the side of each file, folder or table, unless a column has it
    column: str | None
    meanings: Mapping[str, Any]
    by_default: Sources

    def read(self, data: Dataset, file_starts: Array, origins: Sequence[int]) -> Array:
        if self.column is not None:
            return _sides_in_column(data, self.column, self.meanings)
        lengths = np.diff(file_starts.clip(data.first_row, data.first_row + data.rows))
        return np.repeat(np.array(self.of_sources, np.uint8)[origins], lengths)

    def has_positions(self, data: Dataset) -> bool:
        return all(self.by_default.position_columns.fields(part.table) for part in data)


def _sides_in_column(data: Dataset, name: str, meanings: Mapping[str, Any]) -> Array:
    """`meanings` gives the values of each side, where the usual words do not."""
    codes = dict(SIDE_WORDS)
    for side, values in meanings.items():
        number = side_number(side)
        code = UNASSIGNED if number == EXCLUDED else number
        texts = list(map(str, as_tuple(values)))
        codes |= dict.fromkeys(typed_keys(texts).tolist(), code)
    keys = read_keys(data, name, None, "sides")
    labels, distinct = keys.numbered
    firsts = np.sort(keys.first_rows)
    words = keys.text(firsts).tolist()
    if unknown := [word for word in words if word not in codes]:
        raise DataError(
            f"{name!r} holds values that name no side: {listing(unknown)}.",
            ("Say what they mean", f"--side train={unknown[0]} --side test={unknown[-1]}"),
            rows=firsts[[word not in codes for word in words]] + data.first_row,
        )
    table = np.full(len(distinct) + 1, UNASSIGNED, np.uint8)
    table[labels[firsts]] = [codes[word] for word in words]
    return look_up(table, labels)
