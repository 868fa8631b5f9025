"""The plain tables that stages pass to each other: dicts of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.text import Text, concatenate

Columns = dict[str, Any]  # arrays and Texts of one length
Tables = dict[str, Columns]


def length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def taken(columns: Columns, rows: Array | slice) -> Columns:
    """The rows at these numbers, under this mask, or in this slice."""
    if isinstance(rows, slice):
        return {name: values[rows] for name, values in columns.items()}
    numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {
        name: values[numbers]
        if isinstance(values, Text) or values.ndim > 1
        else look_up(values, numbers)
        for name, values in columns.items()
    }


def only(columns: Columns, *names: str) -> Columns:
    """Those of the named columns that are there."""
    return {name: columns[name] for name in names if name in columns}


def stacked_columns(pieces: Sequence[Columns]) -> Columns:
    """The rows of all pieces. Where a piece lacks a column, it gets zeros or empty text."""
    if len(pieces) == 1:
        return dict(pieces[0])
    stacked = {}
    for name, like in {k: v for piece in pieces for k, v in piece.items()}.items():
        parts = [own[name] if name in own else _zeros(like, length(own)) for own in pieces]
        stacked[name] = concatenate(parts) if isinstance(like, Text) else np.concatenate(parts)
    return stacked


def stacked_tables(pieces: Sequence[Tables]) -> Tables:
    names = dict.fromkeys(name for piece in pieces for name in piece)
    return {name: stacked_columns([own[name] for own in pieces if name in own]) for name in names}


def _zeros(like: Any, rows: int) -> Any:
    if isinstance(like, Text):
        return Text(like.data[:0], np.zeros(rows + 1, np.int64))
    return np.zeros(rows, like.dtype)
