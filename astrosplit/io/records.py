"""Deals out rows that are spans of bytes, so that no cell is ever reformatted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from astrosplit._core.progress import Advance
from astrosplit.io.stored import StoredFile, write_at
from astrosplit.io.table import BLOCK_BYTES
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import gather_spans, offsets_of
from astrosplit.kernels.threads import blocks, in_parallel

MAX_RECORD_BYTES = 2**25


class Block(NamedTuple):
    """A stretch of a file that holds whole records."""

    start: int
    end: int
    spans: Array  # [record, start or stop], counted from `start`


def count_records(stretches: Sequence[Block]) -> int:
    return sum(len(block.spans) for block in stretches)


def append_bytes(path: Path, data: bytes) -> None:
    with path.open("ab") as stream:
        stream.write(data)


def append_whole(file: StoredFile, start: int, stop: int, paths: Mapping[int, Path]) -> None:
    """Append bytes of the input to every side, with zeros for any that the input lacks."""
    for block in blocks(stop - start, BLOCK_BYTES):
        length = block.stop - block.start
        data = file.read(start + block.start, length).tobytes().ljust(length, b"\0")
        for path in paths.values():
            append_bytes(path, data)


def append_records(
    stretches: Sequence[Block],
    read: Callable[[Block], Array],
    sides: Array,
    paths: Mapping[int, Path],
    advance: Advance,
) -> None:
    """Append each side's records to its file. Blocks are copied at once, each to its own place."""
    firsts, indices = offsets_of([len(block.spans) for block in stretches]), range(len(stretches))

    def own_spans(i: int, side: int) -> Array:
        return stretches[i].spans.compress(sides[firsts[i] : firsts[i + 1]] == side, axis=0)

    places = {
        side: path.stat().st_size + offsets_of([np.diff(own_spans(i, side)).sum() for i in indices])
        for side, path in paths.items()
    }

    def copy_block(i: int) -> None:
        data = read(stretches[i])
        for side, path in paths.items():
            write_at(path, places[side][i], gather_spans(data, *own_spans(i, side).T).data.data)
        advance(len(stretches[i].spans))

    in_parallel(copy_block, indices)
