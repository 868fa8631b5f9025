"""Fingerprints of pictures that no flip or quarter turn changes. Memories hold them: frozen."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.mixing import scrambled

_NAN = np.uint64(0x7FF8000000000000)


def turn_prints(pictures: Array) -> Array:
    """One for each along the first axis, by value. The last two axes are rows and columns.

    A picture gives 0 if each of its bands has one value, besides NaN. A single row needs three
    values, so that a one-hot label gives 0 too.
    """
    values: Array = np.empty(pictures.shape)
    with np.errstate(invalid="ignore"):
        np.add(pictures, 0, out=values)  # -0.0 is 0.0
    bits, prints = values.reshape(-1).view(np.uint64), np.zeros(len(values), np.uint64)
    if pictures.dtype.kind == "f":
        bits[np.isnan(values).reshape(-1)] = _NAN
    if values.size:
        _print_each(readonly(bits), values.shape[-2], values.shape[-1], prints)
    return prints


@step
def _is_blank(bits: Array, start: int, stop: int, area: int, fewest: int) -> bool:
    for layer in range((stop - start) // area):
        band = start + layer * area
        first, second, found = _NAN, _NAN, 0
        for at in range(band, band + area):
            if bits[at] != _NAN and bits[at] != first and bits[at] != second:
                first, second, found = bits[at], first, found + 1
                if found == fewest:
                    return False
    return True


@step
def _walk(turn: int, high: int, wide: int) -> tuple[int, int, int]:
    """Where one of the eight readings starts, and its steps to the next line and along a line."""
    down, along = (-wide if turn & 1 else wide), (-1 if turn & 2 else 1)
    corner = (turn & 1) * (high - 1) * wide + (turn >> 1 & 1) * (wide - 1)
    return (corner, along, down) if turn & 4 else (corner, down, along)


@step
def _reads_less(bits: Array, start: int, stop: int, high: int, wide: int, a: int, b: int) -> bool:
    corner_a, down_a, along_a = _walk(a, high, wide)
    corner_b, down_b, along_b = _walk(b, high, wide)
    for layer in range((stop - start) // (high * wide)):
        band = start + layer * high * wide
        for y in range(min(high, wide)):
            for x in range(max(high, wide)):
                left = bits[band + corner_a + y * down_a + x * along_a]
                right = bits[band + corner_b + y * down_b + x * along_b]
                if left != right:
                    return bool(left < right)
    return False


@kernel
def _print_each(bits: Array, high: int, wide: int, prints: Array) -> None:
    """Of the readings whose lines run along the longer side, the least is hashed."""
    size = len(bits) // len(prints)
    for i in range(len(prints)):
        start, stop = i * size, (i + 1) * size
        if _is_blank(bits, start, stop, high * wide, 3 if min(high, wide) == 1 else 2):
            continue
        least = 0 if high <= wide else 4
        for turn in range(least + 1, 8 if high >= wide else 4):
            if _reads_less(bits, start, stop, high, wide, turn, least):
                least = turn
        corner, down, along = _walk(least, high, wide)
        total, key = scrambled(np.uint64(size)), scrambled(np.uint64(max(high, wide)))
        for layer in range(size // (high * wide)):
            band = start + layer * high * wide
            for y in range(min(high, wide)):
                for x in range(max(high, wide)):
                    key += np.uint64(0x9E3779B97F4A7C15)
                    total += scrambled(bits[band + corner + y * down + x * along] ^ key)
        prints[i] = total
