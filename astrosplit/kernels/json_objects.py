"""Finds the outermost objects of JSON text."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.jit import kernel

MOST_DEPTH = 64

_QUOTE, _ESCAPE, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _COMMA, _SPACE, _LF = b'"\\{}[], \n'


def find_objects(text: Array) -> tuple[Array, int]:
    """Each object's start and stop, and the place of the first byte that does not fit, or -1.

    `text` is rewritten in place with one object on each line.
    """
    if text[:3].tobytes() == b"\xef\xbb\xbf":
        text[:3] = _SPACE
    spans = np.empty((np.count_nonzero(text == _OPEN) + 1, 2), np.int64)
    count, stray = _find(text, spans)
    return spans[:count].copy(), stray


@kernel
def _find(text: Array, spans: Array) -> tuple[int, int]:
    count = depth = lists = at = 0
    while at < len(text):
        byte = text[at]
        if depth == 0 and byte != _OPEN:
            lists += int(byte == _OPEN_LIST) - int(byte == _CLOSE_LIST)
            between = byte <= _SPACE or byte in (_COMMA, _OPEN_LIST, _CLOSE_LIST)
            if not (between and 0 <= lists <= 1):
                return count, at
            text[at] = _LF
        elif byte == _QUOTE:
            at += 1
            while at < len(text) and text[at] != _QUOTE:
                at += 1 + (text[at] == _ESCAPE)
        elif byte in (_OPEN, _OPEN_LIST):
            if depth == 0:
                spans[count, 0] = at
            depth += 1
            if depth > MOST_DEPTH:
                return count, at
        elif byte in (_CLOSE, _CLOSE_LIST):
            depth -= 1
            if depth == 0:
                spans[count, 1] = at + 1
                count += 1
        elif byte < _SPACE:
            text[at] = _SPACE
        at += 1
    return count, len(text) if depth or lists else -1
