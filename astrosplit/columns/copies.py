"""Finds the rows whose pictures or arrays are equal, also after a flip or a quarter turn.

The middle of a large picture is compared first, and the rest only if that agrees with another's.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.progress import Advance, task
from astrosplit._core.resources import require_memory
from astrosplit.columns.dataset import Notes
from astrosplit.io.extended import with_columns
from astrosplit.io.headers import FitsFile
from astrosplit.io.pictures import opened_pixels, plane_axes, quiet_pillow
from astrosplit.io.table import Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.threads import blocks, in_parallel, thread_count
from astrosplit.kernels.turn_prints import turn_prints
from astrosplit.parallel.processes import interpreters
from astrosplit.parallel.tables import Columns, Tables, only, stacked_columns, taken

# The spaces of their names. A `weak` middle is one whose whole picture is known too.
EQUAL, MIDDLE, SAME_FILE = "names equal pixels", "names middle pixels", "names #file"
PIXELS = "pixels"  # the id that a picture is itself
_SAMPLE = 16  # pixels across
_SMALL_FILE = 2**18  # values, which cost little beside opening the file
_STAMP = 2**14  # values
_FILES_FOR_A_PROCESS = 5_000  # which take longer to read than it takes to start
_FEWEST_ROWS = 9  # that show an array to be the same for all


@dataclass(frozen=True)
class FilePictures:
    files: Sequence[Path | FitsFile | bytes]
    rows: Array  # that have a file
    of_rows: Array  # the number of that file
    name = "the files"

    def prints(self, wanted: Array | None, advance: Advance) -> Array:
        """Of the middle and of the whole, or 0. Those that are `wanted` are read whole."""
        found = np.zeros((len(self.files), 2), np.uint64)
        numbers = np.arange(len(found)) if wanted is None else np.unique(self.of_rows[wanted])

        def read(block: slice) -> None:
            files = [self.files[number] for number in numbers[block].tolist()]
            found[numbers[block]] = call(_file_prints, files, wanted is not None)
            advance(len(files))

        # Pillow holds the GIL for most of the time that a small picture takes.
        helpers = min(thread_count(), len(numbers) // _FILES_FOR_A_PROCESS)
        is_slow = helpers > 1 and isinstance(self.files[0], Path)
        with quiet_pillow(), interpreters(helpers * is_slow) as call:
            in_parallel(read, blocks(len(numbers), min(128, len(numbers) // 16 + 1)))
        return found[self.of_rows]

    def pictures(self, wanted: Array) -> Iterator[tuple[int, Array]]:
        for row, number in zip(self.rows[wanted], self.of_rows[wanted], strict=True):
            with quiet_pillow(), opened_pixels(self.files[number]) as pixels:
                if pixels is not None:
                    yield row, np.asarray(pixels[...])


@dataclass(frozen=True)
class ArrayPictures:
    table: Table
    column: str
    rows: Array

    @property
    def name(self) -> str:
        return f"{self.column!r} of {self.table.name}"

    def prints(self, wanted: Array | None, advance: Advance) -> Array:
        found = np.zeros((len(self.rows), 2), np.uint64)
        for at, cells in self._blocks(wanted):
            whole = wanted is not None or math.prod(cells.shape[-2:]) <= (_SAMPLE + 1) ** 2
            found[at, int(whole)] = _prints(cells, whole, len(cells))
            advance(len(cells))
        return found

    def pictures(self, wanted: Array) -> Iterator[tuple[int, Array]]:
        for at, cells in self._blocks(wanted):
            yield from zip(self.rows[at], cells, strict=True)

    def _blocks(self, wanted: Array | None) -> Iterator[tuple[Array, Array]]:
        first, shape = 0, self.table.array_shapes()[self.column]
        for cells in self.table.cell_blocks(self.column):
            if hasattr(cells, "offsets"):  # FITS gives one run of values
                cells = cells.values.values.reshape(-1, *shape)
            cells, at = np.asarray(cells), np.arange(first, first := first + len(cells))
            if wanted is not None:
                cells, at = cells[wanted[at]], at[wanted[at]]
            if cells.dtype.kind in "biuf" and cells.size:
                cells = cells[:, None] if cells.ndim == 2 else cells
                yield at, np.moveaxis(cells, plane_axes(cells.shape[1:]), (-2, -1))


class EncodedPictures(ArrayPictures):
    """Hugging Face's: each cell has the `bytes` of a file, or else its `path`."""

    def prints(self, wanted: Array | None, advance: Advance) -> Array:
        found = np.zeros((len(self.rows), 2), np.uint64)
        for at, own in self._files(wanted):
            found[at] = own.prints(None if wanted is None else wanted[at], advance)
        return found

    def pictures(self, wanted: Array) -> Iterator[tuple[int, Array]]:
        for at, own in self._files(wanted):
            yield from own.pictures(wanted[at])

    def _files(self, wanted: Array | None) -> Iterator[tuple[Array, FilePictures]]:
        blocks_of_paths = self.table.cell_blocks(f"{self.column}.path")
        first, paths = 0, [path for own in blocks_of_paths for path in own.to_pylist()]
        for cells in self.table.cell_blocks(f"{self.column}.bytes"):
            at = np.arange(first, first := first + len(cells))
            files = [
                content or (Path(paths[row]) if os.path.isfile(paths[row] or "") else b"")
                for row, content in zip(at, cells.to_pylist(), strict=True)
            ]
            yield at, FilePictures(files, self.rows[at], np.arange(len(at)))


Pictures = FilePictures | ArrayPictures


def pictures_in(table: Table, first: int = 0) -> list[ArrayPictures]:
    """`first` is the number of its first row."""
    names, shapes = picture_columns(table), table.array_shapes()
    rows = np.arange(first, first + table.rows * bool(names))
    return [
        (ArrayPictures if name in shapes else EncodedPictures)(table, name, rows) for name in names
    ]


def with_pixel_ids(table: Table) -> Table:
    """With a column that is equal for copies of its first picture, for sets that have no id."""
    has_one = PIXELS in table.fields_by(str) and table.is_scalar(PIXELS)
    if has_one or not (table.whole_files or picture_columns(table)):
        return table
    return with_columns(table, {Field(PIXELS): _pixel_ids})


def _pixel_ids(table: Any) -> Column:
    rows = np.arange(table.rows)
    files = getattr(table, "files", table.paths) if table.whole_files else None
    own = FilePictures(files, rows, rows) if files else pictures_in(table)[0]
    with task("Reading pixels", table.rows) as advance:
        return Column(own.prints(rows >= 0, advance)[:, 1])


def picture_columns(table: Table) -> list[str]:
    """In a catalogue only images count: its small matrices and vectors are often equal."""
    shapes = {name: (1, *own) for name, own in table.array_shapes().items()}
    sizes = {name: [own[at] for at in plane_axes(own)] for name, own in shapes.items()}
    names = table.fields_by(str)
    return [
        name
        for name, (high, wide) in sizes.items()
        if (high * wide >= 16 if table.holds_arrays else min(high, wide) >= 8)
    ] + [own[:-6] for own in names if own.endswith(".bytes") and f"{own[:-6]}.path" in names]


def find_copies(sets: Sequence[Pictures], doubtful: Array, notes: Notes) -> Tables:
    """`doubtful` are middles that are known to belong to several pictures."""
    with task("Reading pixels", sum(len(own.rows) for own in sets)) as advance:
        prints = [own.prints(None, advance) for own in sets]
    middles, counts = np.unique(np.concatenate([own[:, 0] for own in prints]), return_counts=True)
    doubtful = np.concatenate([doubtful, middles[(counts > 1) | (middles == 0)]])
    found: list[Columns] = []
    for own, (middle, whole) in zip(sets, (own.T for own in prints), strict=True):
        if (wanted := (whole == 0) & np.isin(middle, doubtful)).any():
            with task("Comparing pixels", int(wanted.sum())) as advance:
                whole = np.maximum(whole, own.prints(wanted, advance)[:, 1])
        found.append({"row": own.rows, "middle": middle, "whole": whole})

    # A PSF or a wavelength grid repeats much more than the pictures beside it, or never varies.
    keys = [np.maximum(own["whole"], own["middle"] * (own["whole"] == 0)) for own in found]
    distinct = [(len(np.unique(own[own > 0])), max(1, len(own[own > 0]))) for own in keys]
    most = max(kinds / rows for kinds, rows in distinct)
    for i, (kinds, rows) in enumerate(distinct):
        shared = rows >= _FEWEST_ROWS and (kinds == 1 or kinds / rows < most / 2)
        if shared and isinstance(sets[i], ArrayPictures):
            found[i] = taken(found[i], slice(0))
            notes.not_checked.append(f"Copies in {sets[i].name}, which many rows share.")
    every = stacked_columns(found)
    equal = only(every, "row") | {"hash": every["whole"]}
    middle = equal | {"hash": every["middle"], "weak": (every["whole"] > 0).view(np.uint8)}
    equal, middle = taken(equal, equal["hash"] > 0), taken(middle, middle["hash"] > 0)
    pairs = np.unique(np.column_stack([equal["hash"], equal["row"].view("u8")]), axis=0)
    if copies := len(pairs) - len(np.unique(pairs[:, 0])):
        notes.findings.append(f"Pictures that copy another, perhaps flipped or turned: {copies:,}.")
    return {EQUAL: equal, MIDDLE: middle}


def _file_prints(files: Sequence[Path | FitsFile | bytes], all_whole: bool) -> Array:
    found = np.zeros((len(files), 2), np.uint64)
    stamps = defaultdict[Any, dict[int, Array]](dict)  # one call serves all of a kind
    for i, file in enumerate(files):
        with opened_pixels(file) as pixels:
            if type(pixels) is np.ndarray and pixels.size <= _STAMP:
                stamps[pixels.shape, pixels.dtype][i] = pixels
            elif pixels is not None:
                whole = all_whole or math.prod(pixels.shape) <= _SMALL_FILE
                found[i, int(whole)] = _prints(pixels, whole, 1)[0]
    for own in stamps.values():
        found[[*own], 1] = _prints(np.array([*own.values()]), True, len(own))
    return found


def _prints(pixels: Any, whole: bool, count: int) -> Array:
    """Of so many pictures of one shape."""
    *_, high, wide = pixels.shape
    if whole:
        if (size := math.prod(pixels.shape)) > 2**24:
            require_memory(16 * size, "Comparing a picture", "Give --no-pixels.")
        return turn_prints(np.asarray(pixels[...]).reshape(count, -1, high, wide))
    across = _SAMPLE**2 // min(high, wide, _SAMPLE)
    top, left = (max(0, (side - across) // 2) for side in (high, wide))
    middle = np.asarray(pixels[..., top : high - top, left : wide - left])
    prints = turn_prints(middle.reshape(count, -1, *middle.shape[-2:]))
    return np.where(prints, mixed(prints, np.full(count, high * wide)), 0)
