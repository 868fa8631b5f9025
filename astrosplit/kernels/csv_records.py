"""Finds the records and fields of text: separated as in RFC 4180, or of fixed width."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step

_QUOTE, _CR, _LF, _SPACE, _TAB, _HASH, _DASH, _EQUALS = b'"\r\n \t#-='
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_BIT_COUNTS = _BITS.sum(axis=1, dtype=np.uint8)
_SET_BITS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint8)  # these come first


class Records(NamedTuple):
    """The records of a block of text, without blank lines, bare separators, rules and comments."""

    spans: Array  # [record, start or stop], line ending included
    fields: Array  # [start or stop, wanted field, record], inside any quotes
    end: int  # where the scan stopped: the block's end, or the start of an unfinished record
    misfit: int  # the number of fields of the record at `end`, if it is wrong; else 0
    short: tuple[int, ...] = ()  # the first two records that leave off their last fields


def scan_records(block: Array, separators: bytes, slots: Array, *, strict: bool) -> Records:
    """Scan a block that starts with a record and ends with a line ending.

    There are one or two `separators`.
    `slots` has an entry for each column: where its spans go in `fields`, or -1 if not wanted.
    With `strict`, a run of blank separators counts as one, a line that starts with # is a comment
    even if it would fit, and one of bare separators is a record. Without it, a record that has
    over half of the fields may leave off the rest.
    """
    block = readonly(block)
    special = np.empty(len(block), np.bool_)
    _flag(block, np.array([separators[0], separators[-1], _QUOTE, _CR, _LF], np.uint8), special)
    lines = np.count_nonzero(block == _LF) + np.count_nonzero(block == _CR) + 1
    marks = np.empty(np.count_nonzero(special) + 8, np.int32)
    marks = marks[: _list_bits(np.packbits(special, bitorder="little"), marks)]
    spans, fields = np.empty((lines, 2), np.int32), np.empty((2, slots.max() + 1, lines), np.int32)
    short = np.full(2, -1)
    count, end, misfit = _split(block, marks, separators[0], strict, slots, spans, fields, short)
    return Records(spans[:count], fields[:, :, :count], end, misfit, (*short[short >= 0].tolist(),))


def scan_fixed_width(
    block: Array, extents: Sequence[tuple[int, int]], slots: Array, *, fenced: bool
) -> Records:
    """The same for columns that span these characters of each line.

    If they are `fenced`, a wanted value that goes on into the character beside it is a misfit.
    """
    breaks = np.flatnonzero((block == _LF) | (block == _CR))
    starts, paired = np.append(0, breaks[:-1] + 1), np.diff(breaks, append=-1) == 1
    filled = np.flatnonzero(np.maximum.reduceat(block, starts) > _SPACE)
    starts, ends = starts[filled], breaks[filled]
    spans = np.column_stack([starts, ends + 1 + (paired[filled] & (block[ends] == _CR))])
    letters = np.flatnonzero(block & 0xC0 != 0x80) if block.max(initial=0) > 127 else None
    firsts = starts if letters is None else np.searchsorted(letters, starts)

    def byte_of(letter: int) -> Array:
        at = firsts + letter
        return np.minimum(at if letters is None else letters.take(at, mode="clip"), ends)

    fields = np.empty((2, slots.max() + 1, len(starts)), np.int64)
    spills = np.zeros(len(starts), bool)
    for (start, stop), slot in zip(extents, slots, strict=True):
        if slot >= 0:
            fields[:, slot] = byte_of(start), byte_of(stop)
            for fence in (start - 1, stop) if fenced else ():
                spills |= (block[byte_of(fence)] > _SPACE) & (block[byte_of(fence)] != ord("|"))
    count = int(spills.argmax()) if spills.any() else len(starts)
    end = int(starts[count]) if spills.any() else len(block)
    return Records(spans[:count], fields[:, :, :count], end, int(spills.any()))


def _flag_at_once(block: Array, wanted: Array, special: Array) -> None:
    special[:] = np.isin(block, wanted)


@kernel(python=_flag_at_once)
def _flag(block: Array, wanted: Array, special: Array) -> None:
    a, b, c, d, e = wanted[0], wanted[1], wanted[2], wanted[3], wanted[4]
    for at in range(len(block)):
        byte = block[at]
        special[at] = (byte == a) | (byte == b) | (byte == c) | (byte == d) | (byte == e)


@kernel
def _list_bits(bits: Array, marks: Array) -> int:
    """Writes more places than it keeps, because a branch on each bit would be slower."""
    count = np.uint64(0)
    for i in range(len(bits)):
        byte = bits[i]
        for k in range(3):
            marks[count + np.uint64(k)] = 8 * i + _SET_BITS[byte, k]
        if _BIT_COUNTS[byte] > 3:
            for k in range(3, 8):
                marks[count + np.uint64(k)] = 8 * i + _SET_BITS[byte, k]
        count += np.uint64(_BIT_COUNTS[byte])
    return int(count)


@step
def _blank(block: Array, start: int, stop: int, separator: int) -> bool:
    while start < stop and block[start] in (_SPACE, _TAB, separator):
        start += 1
    return start >= stop


@step
def _closing_quote(block: Array, marks: Array, k: int) -> int:
    """The mark that closes the quote opened at mark `k`, or `len(marks)`."""
    k += 1
    while k < len(marks):
        if block[marks[k]] == _QUOTE:
            if block[marks[k] + 1] != _QUOTE:
                break
            k += 1
        k += 1
    return k


@kernel
def _split(
    block: Array,
    marks: Array,
    separator: int,
    strict: bool,
    slots: Array,
    spans: Array,
    fields: Array,
    short: Array,
) -> tuple[int, int, int]:
    count = record = start = column = k = 0
    opening = closing = -1  # of the quotes in this field
    surplus = False  # whether a field beyond the last column holds anything
    while k < len(marks):
        at = marks[k]
        byte = block[np.uint64(at)]
        ends_line = byte in (_CR, _LF)
        if strict and block[record] == _HASH:
            record = start = at + 1 if ends_line else record
            k += 1
            continue
        if byte == _QUOTE:
            if opening < 0 and _blank(block, start, at, separator):
                k = _closing_quote(block, marks, k)
                if k == len(marks):
                    break
                opening, closing = at, marks[k]
            k += 1
            continue

        if strict and separator == _SPACE and at == start:
            column -= 1  # a further blank makes no field
        elif column >= len(slots):
            surplus = surplus or not _blank(block, start, at, separator)
        elif slots[column] >= 0:
            fields[0, slots[column], count] = start if opening < 0 else opening + 1
            fields[1, slots[column], count] = at if opening < 0 else closing
        column, start, opening, k = column + 1, at + 1, -1, k + 1
        if not ends_line:
            continue

        if byte == _CR and start < len(block) and block[start] == _LF:
            start, k = start + 1, k + 1
        if not _blank(block, record, at, _SPACE if strict else separator):
            first = block[record]
            if len(slots) < 2 * column < 2 * len(slots) and not strict and first != _HASH:
                if short[1] < 0:
                    short[int(short[0] >= 0)] = count
                while column < len(slots):
                    if slots[column] >= 0:
                        fields[0, slots[column], count] = fields[1, slots[column], count] = at
                    column += 1
            if column >= len(slots) and not surplus:
                spans[count, 0], spans[count, 1] = record, start
                count += 1
            elif not (
                first == _HASH
                or _blank(block, record, at, _DASH)
                or _blank(block, record, at, _EQUALS)
            ):
                return count, record, column
        record, column, surplus = start, 0, False
    return count, record, 0
