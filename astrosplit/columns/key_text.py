"""The canonical text of a column's cells. Frozen with the hash: see docs/hash.md."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from astrosplit.io.arrow import cast
from astrosplit.io.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import canonical_text, integer_text
from astrosplit.kernels.text import Text

_BOOLEANS = Text.of(["false", "true"])


class KeyText(NamedTuple):
    text: Text  # empty where the cell is missing
    rounded: Array | None = None  # the cells that have lost digits


def key_text(column: Column) -> KeyText:
    values, null = column.values, column.null
    if isinstance(values, Text):
        return _from_text(values if null is None else values.blanked(null))
    if values.dtype.kind == "f":
        return _from_floats(values, np.isnan(values) if null is None else null | np.isnan(values))
    if values.dtype.kind == "M":
        dates = np.datetime_as_string(values, unit="auto").astype("S")
        text = canonical_text(Text.of_fixed_width(dates))[0].blanked(np.isnat(values))
    elif values.dtype.kind == "b":
        text = _BOOLEANS[values.astype(np.intp)]
    else:
        text = integer_text(values)
    return KeyText(text if null is None else text.blanked(null))


def _from_floats(values: Array, null: Array) -> KeyText:
    rounded = ~null & (np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1))
    values = np.where(null | rounded, 0, values)
    if (values == np.trunc(values)).all():
        return KeyText(integer_text(values.astype(np.int64)).blanked(null), rounded)
    if values.dtype not in (np.float32, np.float64):
        shortest = Text.of(map(np.format_float_positional, values))
    else:
        shortest = cast(values, "large_string")
    text, exponents = canonical_text(shortest)
    rows = np.flatnonzero(exponents)
    return KeyText(_written_out(text, rows, text[rows].tolist()).blanked(null), rounded)


def _from_text(raw: Text) -> KeyText:
    text, exponents = canonical_text(raw)
    if not exponents.any():
        return KeyText(text)
    rows = np.flatnonzero(exponents)
    numbers = text[rows].tolist()
    rounded = np.zeros(len(text), bool)
    rounded[rows] = list(map(_lost_digits, numbers))
    return KeyText(text if rounded.any() else _written_out(text, rows, numbers), rounded)


def _lost_digits(number: str) -> bool:
    """Whether a number in exponent notation stops short of its units, or was a large float."""
    if not 1e-300 < abs(float(number)) < 2**53:
        return bool(number.partition("e")[0].strip("+-0."))  # unless it is zero
    return int(Decimal(number).as_tuple().exponent) > 0


def _written_out(text: Text, rows: Array, numbers: list[str]) -> Text:
    if not numbers:
        return text
    plain = Text.of(np.format_float_positional(float(number)) for number in numbers)
    return text.replaced(rows, canonical_text(plain)[0])
