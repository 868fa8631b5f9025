"""Reads angles such as `12:30:49.4`, `-00 05 09.9`, `12h30m49s` and `+12°23'28"`."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.text import Text
from astrosplit.kernels.threads import blocks, in_parallel

# How an angle was written. BARE has separators, such as colons, that name no unit.
UNREADABLE, DECIMAL, BARE, HOURS, DEGREES = range(5)

_ZERO, _NINE, _POINT, _COMMA, _PLUS, _MINUS, _SPACE = b"09.,+- "
_UNICODE_MINUS = tuple("\N{MINUS SIGN}".encode())
_MARKS = np.zeros(256, np.uint8)
_MARKS[list(" \t\0:'\"mMsS\N{PRIME}\N{DOUBLE PRIME}".encode())] = BARE
_MARKS[list(b"hH")] = HOURS
_MARKS[list("dD\N{DEGREE SIGN}\N{MASCULINE ORDINAL INDICATOR}".encode())] = DEGREES


def parse_sexagesimal(text: Text) -> tuple[Array, Array]:
    """Each angle in the unit of its first part (NaN if unreadable), and how it was written."""
    values, styles = np.empty(len(text)), np.empty(len(text), np.uint8)
    in_parallel(
        lambda b: _parse_all(text.data, text[b].offsets, values[b], styles[b]), blocks(len(text))
    )
    return values, styles


@kernel
def _parse_all(data: Array, offsets: Array, values: Array, styles: Array) -> None:
    for i in range(len(values)):
        values[i], styles[i] = _parse(data, offsets[i], offsets[i + 1])


@step
def _parse(data: Array, at: int, stop: int) -> tuple[float, int]:
    while at < stop and data[at] <= _SPACE:
        at += 1
    # The sign stands apart from the first part, so that -00 keeps it.
    sign = 1.0
    if at < stop and data[at] in (_PLUS, _MINUS):
        sign, at = (-1.0 if data[at] == _MINUS else 1.0), at + 1
    elif at + 2 < stop and (data[at], data[at + 1], data[at + 2]) == _UNICODE_MINUS:
        sign, at = -1.0, at + 3
    while at < stop and data[at] == _SPACE:
        at += 1

    total, weight, parts, style, fractional = 0.0, 1.0, 0, BARE, False
    while at < stop:
        if fractional or parts == 3:
            return np.nan, UNREADABLE
        digits, number, scale = 0, 0.0, 1.0
        while at < stop:
            if _ZERO <= data[at] <= _NINE:
                digits, number = digits + 1, number * 10 + (data[at] - _ZERO)
                scale *= 10 if fractional else 1
            elif data[at] in (_POINT, _COMMA) and not fractional:
                fractional = True
            else:
                break
            at += 1
        # A printed 60.00 is a rounded 59.999.
        if digits == 0 or digits > 30 or (parts > 0 and number / scale > 60):
            return np.nan, UNREADABLE
        total, weight, parts = total + number / scale / weight, weight * 60, parts + 1
        while at < stop and _MARKS[data[at]] != UNREADABLE:
            if parts == 1:
                style = max(style, _MARKS[data[at]])
            at += 1
    if parts == 0:
        return np.nan, UNREADABLE
    return sign * total, DECIMAL if parts == 1 and style == BARE else style
