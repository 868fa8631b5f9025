"""Finds the rows and cells of a VOTable's TABLEDATA, BINARY and BINARY2."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.csv_records import Records
from astrosplit.kernels.jit import kernel, step

_OPEN, _CLOSE, _SLASH, _BANG, _BRACKET, _END_BRACKET, _DASH, _COLON = b"<>/![]-:"
_SPACE, _T, _R, _D = b" TRD"


def scan_tabledata(block: Array, slots: Array) -> Records:
    """As `scan_records`. A row's span takes in the white space before it."""
    block = readonly(block)
    most = np.count_nonzero(block == _R) + 1
    spans, fields = np.empty((most, 2), np.int32), np.zeros((2, slots.max() + 1, most), np.int32)
    count, end, misfit = _scan_tags(block, slots, spans, fields)
    return Records(spans[:count], fields[:, :, :count], end, misfit)


def scan_binary(stream: Array, lead: int, sizes: Array, slots: Array) -> Records:
    """`lead` bytes of null flags start a row. `sizes` has each column's bytes; or, where a count
    comes first, minus the bits of one element."""
    stream, least = readonly(stream), lead + int(np.where(sizes < 0, 4, sizes).sum())
    most = len(stream) // max(least, 1) + 1
    spans, fields = np.empty((most, 2), np.int64), np.zeros((2, slots.max() + 1, most), np.int64)
    count, end = _walk(stream, lead, sizes, slots, spans, fields) if least else (0, 0)
    return Records(spans[:count], fields[:, :, :count], end, 0)


@step
def _markup_end(block: Array, at: int) -> int:
    """Just past the tag, comment or CDATA section that opens at `at`; 0 if it is unfinished."""
    doubled = 0
    if at + 2 < len(block) and block[at + 1] == _BANG:
        doubled = _END_BRACKET if block[at + 2] == _BRACKET else _DASH
    for i in range(at + 2, len(block)):
        if block[i] == _CLOSE and (doubled == 0 or block[i - 1] == block[i - 2] == doubled):
            return i + 1
    return 0


@step
def _tag_kind(block: Array, at: int) -> int:
    """The R of TR or the D of TD, with any namespace prefix; else 0."""
    start = end = at + 1 + (block[at + 1] == _SLASH)
    while block[end] > _SPACE and block[end] not in (_CLOSE, _SLASH):
        end += 1
        if block[end - 1] == _COLON:
            start = end
    named = end - start == 2 and block[start] == _T and block[at + 1] != _BANG
    return block[start + 1] if named else 0


@kernel
def _scan_tags(block: Array, slots: Array, spans: Array, fields: Array) -> tuple[int, int, int]:
    count = record = column = cell = at = 0
    while at < len(block):
        if block[at] != _OPEN:
            at += 1
            continue
        end = _markup_end(block, at)
        if end == 0:
            break
        kind, closing = _tag_kind(block, at), block[at + 1] == _SLASH
        ends = closing or block[end - 2] == _SLASH
        if kind == _D:
            cell = cell if closing else end
            if ends and column < len(slots) and slots[column] >= 0:
                fields[0, slots[column], count] = cell
                fields[1, slots[column], count] = max(at, cell)
            column += ends
        elif kind == _R and ends:
            if column != len(slots):
                return count, record, max(column, 1)
            spans[count, 0], spans[count, 1] = record, end
            count, record, column = count + 1, end, 0
        at = end
    return count, record, 0


@kernel
def _walk(
    stream: Array, lead: int, sizes: Array, slots: Array, spans: Array, fields: Array
) -> tuple[int, int]:
    count = record = 0
    while record < len(stream):
        at = record + lead
        for column in range(len(sizes)):
            size = sizes[column]
            if size < 0:
                if at + 4 > len(stream):
                    return count, record
                elements = 0
                for i in range(4):
                    elements = elements << 8 | stream[at + i]
                at, size = at + 4, (elements * -size + 7) // 8
            if slots[column] >= 0:
                fields[0, slots[column], count], fields[1, slots[column], count] = at, at + size
            at += size
        if at > len(stream):
            break
        spans[count, 0], spans[count, 1] = record, at
        count, record = count + 1, at
    return count, record
