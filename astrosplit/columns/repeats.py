"""Finds the columns whose values repeat so plainly that hashing each just once is less work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit.columns.dataset import stacked
from astrosplit.io.table import Column
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text, concatenate, few_distinct
from astrosplit.kernels.threads import bands, in_parallel

Repeats = tuple[Array, Column]  # each row's index into a shorter column

_SAMPLE = 1_000
_FEWEST_ROWS = 20_000  # of text, below which there is nothing to gain


def find_repeats(columns: Sequence[Column]) -> Repeats | None:
    """Among the rows of these columns, one after another."""
    values = [own.values for own in columns]
    texts = [own for own in values if isinstance(own, Text)]
    if len(texts) == len(values):
        blanked = [
            t if c.null is None else t.blanked(c.null) for t, c in zip(texts, columns, strict=True)
        ]
        return _few_texts(blanked) if sum(map(len, texts)) >= _FEWEST_ROWS else None
    arrays = [own for own in values if not isinstance(own, Text) and own.dtype.kind == "i"]
    if len(arrays) < len(values) or any(own.null is not None for own in columns):
        return None
    return _narrow_range(arrays) or _runs(arrays)


def _narrow_range(arrays: Sequence[Array]) -> Repeats | None:
    """Such as CCD numbers."""
    widest = sum(map(len, arrays)) // 4
    if int(arrays[0][:_SAMPLE].max()) - int(arrays[0][:_SAMPLE].min()) > widest:
        return None
    low, high = min(int(a.min()) for a in arrays), max(int(a.max()) for a in arrays)
    if high - low > widest:
        return None
    index = stacked([np.subtract(a, low, dtype=np.int64).astype(np.int32) for a in arrays])
    return index, Column(low + np.arange(high - low + 1))


def _runs(arrays: Sequence[Array]) -> Repeats | None:
    """As in a table that is sorted by id."""
    some = arrays[0][:_SAMPLE]
    if 2 * np.count_nonzero(some[1:] != some[:-1]) > len(some):
        return None
    values = stacked(arrays)
    starts = np.append(True, values[1:] != values[:-1])
    index = np.cumsum(starts, dtype=np.int32)
    index -= 1
    return index, Column(values[starts])


def _few_texts(texts: Sequence[Text]) -> Repeats | None:
    """Such as the names of instruments. Each thread lists those of its own rows."""
    if len(set(texts[0][:_SAMPLE].tolist())) > min(_SAMPLE, len(texts[0])) // 4:
        return None
    text = concatenate(texts)
    index, parts = np.empty(len(text), np.int32), bands(len(text))
    found = in_parallel(lambda part: few_distinct(text[part], index[part]), parts)
    distinct = [own for own in found if own is not None]
    if len(distinct) < len(found):
        return None
    for i, part in enumerate(parts[1:], start=1):
        index[part] += sum(map(len, distinct[:i]))
    return index, Column(concatenate(distinct))
