"""Fingerprints of ids that are equal for `tic25`, `tic_025` and `tic-25`, and that reveal `25`.

The input is canonical text: lower case, with no white space.
"""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.text import Text

_DASH, _LOW_LINE, _ZERO, _D, _J, _R = b"-_0djr"


def loose_spellings(text: Text) -> tuple[Array, Array, Array]:
    """For each id: its fingerprint; that of its part after a prefix, or 0; and whether that part
    can stand alone, as coordinates after a `J` do.

    `_` and `-` are dropped, except between digits, where they count as one sign. Zeros before the
    first number are dropped too.
    """
    whole, stem = np.empty((2, len(text)), np.uint64)
    alone = np.empty(len(text), np.bool_)
    _fingerprint(text.data, text.offsets, whole, stem, alone)
    return whole, stem, alone


def spelling_styles(text: Text) -> set[int]:
    """One or two of the styles that occur. Ids of one style cannot be spellings of each other."""
    found = np.zeros(2, np.uint64)
    return set(found[: _find_styles(text.data, text.offsets, text.holds(b"-_"), found)].tolist())


NUMBER_STYLE = 0  # of ids that have no prefix, and nothing to drop


@step
def _is_digit(data: Array, at: int, stop: int) -> bool:
    return at < stop and 48 <= data[np.uint64(at)] <= 57


@step
def _mix(mark: np.uint64, value: int) -> np.uint64:
    return (mark + np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15) ^ (mark >> np.uint64(29))


@step
def _prefix_end(data: Array, start: int, stop: int) -> int:
    """The end of a prefix such as `tic_`, `2massj` or `gaiadr3`; `start` if there is none."""
    first = start + 1 if _is_digit(data, start, stop) else start
    at, letters = first, 0
    while at < stop:
        byte = data[np.uint64(at)]
        if not (97 <= byte <= 122) | (byte == _DASH) | (byte == _LOW_LINE):
            break
        letters += byte >= 97
        at += 1
    if letters <= first - start or not _is_digit(data, at, stop):
        return start
    if letters > 2 and data[at - 2] == _D and data[at - 1] == _R and stop - at > 6:
        return at + 1 if _is_digit(data, at + 1, stop) else at + 2
    return at


@step
def _loose(data: Array, start: int, stop: int) -> tuple[np.uint64, np.uint64]:
    """The fingerprint of what is kept, and that of what was dropped or changed."""
    kept, dropped, numbered = np.uint64(1), np.uint64(0), False
    for at in range(start, stop):
        byte = int(data[np.uint64(at)])
        if (byte == _DASH) | (byte == _LOW_LINE):
            between = at > start and _is_digit(data, at - 1, stop) and _is_digit(data, at + 1, stop)
            if between:
                kept, dropped = _mix(kept, _DASH), _mix(dropped, byte)
            elif at == start and byte == _DASH:
                kept = _mix(kept, byte)
            else:
                dropped = _mix(dropped, byte + 256 * (at - start))
        elif byte == _ZERO and not numbered and _is_digit(data, at + 1, stop):
            dropped = _mix(dropped, byte)
        else:
            kept, numbered = _mix(kept, byte), numbered or 48 <= byte <= 57
    return kept, dropped


@kernel
def _fingerprint(data: Array, offsets: Array, whole: Array, stem: Array, alone: Array) -> None:
    for i in range(len(whole)):
        start, stop = offsets[i], offsets[i + 1]
        number = _prefix_end(data, start, stop)
        whole[i] = _loose(data, start, stop)[0]
        stem[i] = _loose(data, number, stop)[0] if number > start else np.uint64(0)
        alone[i] = number == start + 1 and data[start] == _J


@kernel
def _find_styles(data: Array, offsets: Array, separated: bool, found: Array) -> int:
    count = 0
    for i in range(len(offsets) - 1):
        start, stop = offsets[i], offsets[i + 1]
        if stop > start:
            number, style = _prefix_end(data, start, stop), np.uint64(0)
            plain = number > start or _is_digit(data, start, stop)
            if separated or data[number] == _ZERO or not plain:
                style = _loose(data, start, stop)[1]
            style += np.uint64(min(number - start, 2))
            if count == 0 or style != found[0]:
                found[count] = style
                count += 1
                if count == 2:
                    break
    return count
