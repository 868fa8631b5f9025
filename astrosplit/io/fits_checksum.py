"""DATASUM and CHECKSUM (FITS 4.0, section 4.4.2.7 and appendix J)."""

from __future__ import annotations

import numpy as np

from astrosplit.io.fits_header import Header
from astrosplit.kernels.arrays import Array

_ALL_ONES = 2**32 - 1
_PUNCTUATION = set(b":;<=>?@[\\]^_`")


def has_checksum(header: Header) -> bool:
    return "CHECKSUM" in header or "DATASUM" in header


def word_sum(data: Array, at: int) -> int:
    """What bytes that start `at` bytes into the data add to its sum of 32-bit words."""
    lead = -at % 4
    if len(data) <= lead:
        return int.from_bytes(data.tobytes()) << 8 * (lead - len(data))
    tail = len(data) - (len(data) - lead) % 4
    ends = int.from_bytes(data[:lead].tobytes()) + int.from_bytes(
        data[tail:].tobytes().ljust(4, b"\0")
    )
    return ends + int(data[lead:tail].view(">u4").sum(dtype=np.uint64))


def with_checksums(header: Header, data_sum: int) -> Header:
    """The header with whichever of the two cards it has brought up to date."""
    header = header.with_value("DATASUM", str(_fold(data_sum))).with_value("CHECKSUM", "0" * 16)
    total = _fold(data_sum + word_sum(np.frombuffer(header.raw, np.uint8), 0))
    return header.with_value("CHECKSUM", _as_letters(_ALL_ONES - total))


def _fold(total: int) -> int:
    """Carry the overflow around, as ones' complement addition does."""
    return (total - 1) % _ALL_ONES + 1 if total else 0


def _as_letters(value: int) -> str:
    """Sixteen letters and digits that add `value` to the sum, in place of sixteen zeros."""
    letters = bytearray(16)
    for i, byte in enumerate(value.to_bytes(4)):
        quarter = ord("0") + byte // 4
        for word, (up, down) in enumerate([(quarter + byte % 4, quarter), (quarter, quarter)]):
            while up in _PUNCTUATION or down in _PUNCTUATION:
                up, down = up + 1, down - 1
            letters[8 * word + i], letters[8 * word + 4 + i] = up, down
    return (letters[-1:] + letters[:-1]).decode()  # the value starts one byte before a word does
