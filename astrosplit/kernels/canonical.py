"""The text of an id, whichever way it was stored. Frozen: a change here would move keys."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.text import Text, copy_bytes

_ZERO, _NINE, _POINT, _PLUS, _MINUS, _E, _N, _A = b"09.+-ena"
_POWERS_OF_TEN = 10 ** np.arange(17, dtype=np.uint64)

# Each byte's replacement; 0 drops it.
_FOLDED = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_FOLDED[list(b" \t\n\r\v\f")] = 0


def integer_text(values: Array) -> Text:
    """Integers in decimal."""
    signed = values.dtype.kind == "i"
    bits = readonly(values, np.int64 if signed else np.uint64).view(np.uint64)
    data, offsets = np.empty(20 * len(bits) + 8, np.uint8), np.empty(len(bits) + 1, np.int64)
    _write_integers(bits, signed, data, offsets)
    return Text(data, offsets)


def canonical_text(text: Text) -> tuple[Text, Array]:
    """Drop white space and NULs, lower ASCII letters, trim plain decimals, and empty `nan`.

    Also returns which strings are numbers in exponent notation, which are left as they are.
    """
    data = np.empty(len(text.content) + len(text), np.uint8)  # ".5" gains a zero
    offsets, exponents = np.empty(len(text) + 1, np.int64), np.zeros(len(text), np.bool_)
    _fold(text.data, text.offsets, data, offsets, exponents)
    return Text(data, offsets), exponents


@kernel
def _write_integers(bits: Array, signed: bool, data: Array, offsets: Array) -> None:
    end = offsets[0] = 0
    for i in range(len(bits)):
        magnitude = bits[i]
        if signed and np.int64(magnitude) < 0:
            magnitude = np.uint64(0) - magnitude
            data[end] = _MINUS
            end += 1
        if magnitude >= _POWERS_OF_TEN[16]:
            end = _write_leading(magnitude // _POWERS_OF_TEN[16], data, end)
            rest = magnitude % _POWERS_OF_TEN[16]
            end = _write_digits(rest // _POWERS_OF_TEN[8], 8, data, end)
            end = _write_digits(rest % _POWERS_OF_TEN[8], 8, data, end)
        elif magnitude >= _POWERS_OF_TEN[8]:
            end = _write_leading(magnitude // _POWERS_OF_TEN[8], data, end)
            end = _write_digits(magnitude % _POWERS_OF_TEN[8], 8, data, end)
        else:
            end = _write_leading(magnitude, data, end)
        offsets[i + 1] = end


@step
def _write_leading(number: np.uint64, data: Array, start: int) -> int:
    digits = 1
    for power in range(1, 8):
        digits += int(number >= _POWERS_OF_TEN[power])
    return _write_digits(number, digits, data, start)


@step
def _write_digits(number: np.uint64, digits: int, data: Array, start: int) -> int:
    """Writes eight bytes, and returns where the last `digits` of the number end among them.

    One word holds two numbers of four digits, then four of two, then eight of one. A product and
    a shift divide them all at once.
    """
    high = number // np.uint64(10_000)
    word = high | (number - high * np.uint64(10_000)) << np.uint64(32)
    high = word * np.uint64(10_486) >> np.uint64(20) & np.uint64(0x7F_0000007F)
    word = high | (word - high * np.uint64(100)) << np.uint64(16)
    high = word * np.uint64(103) >> np.uint64(10) & np.uint64(0xF_000F_000F_000F)
    word = high | (word - high * np.uint64(10)) << np.uint64(8)
    word = (word | np.uint64(0x3030303030303030)) >> np.uint64(64 - 8 * digits)
    for k in range(8):  # compiled into one store
        data[np.uint64(start) + np.uint64(k)] = np.uint8(word >> np.uint64(8 * k))
    return start + digits


@kernel
def _fold(source: Array, spans: Array, data: Array, offsets: Array, exponents: Array) -> None:
    end = offsets[0] = 0
    in_place = _lower_all(source[spans[0] : spans[len(exponents)]], data)
    for i in range(len(exponents)):
        start = end
        in_place = in_place and start == spans[i] - spans[0]  # until a string changes its length
        if in_place:
            end = spans[i + 1] - spans[0]
        else:
            for at in range(spans[i], spans[i + 1]):
                byte = _FOLDED[source[np.uint64(at)]]
                data[np.uint64(end)] = byte
                end += byte != 0
        if end > start and _PLUS <= data[start] <= _NINE:
            end, exponents[i] = _trim_number(data, start, end)
        elif end == start + 3 and (data[start], data[start + 1], data[start + 2]) == (_N, _A, _N):
            end = start
        offsets[i + 1] = end


@step
def _lower_all(source: Array, data: Array) -> bool:
    """Many bytes at a time. Returns whether none of them may have to be dropped."""
    blanks = np.uint8(0)
    for at in range(len(source)):
        byte = source[at]
        data[at] = np.uint8(byte + 32) if np.uint8(byte - 65) < np.uint8(26) else byte
        blanks = np.uint8(blanks | (byte <= np.uint8(32)))
    return bool(blanks == 0)


@step
def _skip_digits(data: Array, at: int, end: int) -> int:
    while at < end and _ZERO <= data[np.uint64(at)] <= _NINE:
        at += 1
    return at


@step
def _skip_sign(data: Array, at: int, end: int) -> int:
    return at + (at < end and (data[at] == _PLUS or data[at] == _MINUS))


@step
def _trim_number(data: Array, start: int, end: int) -> tuple[int, bool]:
    """Rewrite a plain decimal in place. Returns its new end, and whether it has an exponent."""
    first = _skip_sign(data, start, end)
    point = _skip_digits(data, first, end)
    has_point = point < end and data[point] == _POINT
    last = _skip_digits(data, point + 1, end) if has_point else point
    if last - first == has_point:  # no digit at all
        return end, False
    if last < end:
        # Without a point or a signed exponent, as in 12e3, it is a name.
        power = _skip_sign(data, last + 1, end)
        is_number = data[last] == _E and power < end and _skip_digits(data, power, end) == end
        return end, is_number and (has_point or power > last + 1)

    while first < point and data[first] == _ZERO:
        first += 1
    while last > point and (data[last - 1] == _ZERO or last == point + 1):
        last -= 1
    at = start + (data[start] == _MINUS and last > first)
    if first == point:  # below one: a single zero leads
        if at == first:
            for i in range(last, first, -1):
                data[i] = data[i - 1]
            first, last = first + 1, last + 1
        data[at] = _ZERO
        at += 1
    if at < first:
        copy_bytes(data, first, last - first, data, at)
    return at + last - first, False
