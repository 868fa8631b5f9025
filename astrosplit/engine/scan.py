"""Stage 1: opens the inputs, as one partition if they fit in memory and else as many.

Large files are cut into windows, and small ones are joined.
"""

from __future__ import annotations

import os
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import DataError, NoRowsError
from astrosplit._core.resources import ROW_BYTES, require_memory, streaming_memory, usable_memory
from astrosplit.calibration.dependencies import report_fields
from astrosplit.columns.copies import Pictures, picture_columns
from astrosplit.columns.dataset import Dataset, Notes, TooManyRowsError
from astrosplit.columns.hours import partners_of_time
from astrosplit.columns.listed_files import ListedFiles, path_fields
from astrosplit.columns.motions import epoch_fields, motion_fields
from astrosplit.columns.partitions import Partitions
from astrosplit.columns.positions import PositionColumns
from astrosplit.columns.table_choice import first_suitable, reads_whole_files, unextended
from astrosplit.columns.time_names import time_candidates
from astrosplit.engine.loans import Loan
from astrosplit.io.extended import as_stored
from astrosplit.io.in_memory import wrap_table
from astrosplit.io.inputs import is_lazy, open_tables
from astrosplit.io.snana import Pointers
from astrosplit.io.stored import StoredFile, changed, unreadable
from astrosplit.io.table import FILENAME, Table, Window
from astrosplit.kernels.arrays import MAX_ROWS, Array
from astrosplit.kernels.text import offsets_of
from astrosplit.kernels.threads import blocks
from astrosplit.parallel.executor import Parts, ThreadExecutor
from astrosplit.parallel.scratch import ScratchDir
from astrosplit.rules.recipe import Recipe

_FILES_AT_ONCE = 64
_Counted = tuple[Any, list[Window], bool]  # a stamp, the windows, and whether there are pictures


class ScanOptions(NamedTuple):
    scheduler: Any = None
    out: Path | None = None  # working files go beside it, where workers must be able to write
    eager: bool = False  # read the report's columns in the same pass
    also: str | None = None  # a further column that every table must have
    remembered_rows: int = 0
    companions: Sequence[Any] = ()
    loans: Sequence[Loan] = ()
    at_once: bool = False  # refuse what does not fit in one partition


class Follower(NamedTuple):
    """A companion: a table or an array whose rows go where those of the main input go."""

    item: Any
    tables: Sequence[Any]  # in its file; the first counts
    by_id: bool
    partner: int | None  # the one input that it follows
    input: int | None = None  # its own number, if it had to become one
    rows: slice = slice(None)  # the main rows that it follows
    pointers: Pointers | None = None

    @property
    def table(self) -> Any:
        return self.tables[0]

    @property
    def follows_rows(self) -> bool:
        return not (self.by_id or self.pointers)


class InputPart(NamedTuple):
    """A file, a table in memory or a partition of a Dask frame. Each gives every side a file."""

    given: int  # which of the inputs it is, or is part of
    path: Path | None
    stamp: Any = None  # by which a change is noticed
    first_row: int = 0  # within that input
    has_pictures: bool = False  # known for a file that is read in partitions


@dataclass(frozen=True)
class Reader:
    """Opens the parts of the input, on any worker."""

    recipe: Recipe
    parts: Sequence[InputPart]
    starts: Array  # the first row of each part, and last the total
    held: Dataset | None = None  # all of it, if it is one partition
    scratch: ScratchDir | None = None
    folder: Path = Path()  # from which paths count: workers may have started elsewhere
    also: str | None = None
    windows: Sequence[Sequence[tuple[int, Window]]] = ()  # of each partition
    loans: Sequence[Loan] = ()

    def extend(self, table: Table) -> Table:
        """With the columns that it takes from its name, and from other tables."""
        table = self.recipe.name_columns(table)
        for loan in self.loans:
            table = loan.given_to(table)
        return table

    def table(self, part: int, content: Any = None) -> Any:
        """All of a part. A table in memory is given as `content`, or else has only some columns."""
        if self.held:
            return as_stored(self.held.parts[part].table)
        if content is not None:
            self.check_same_rows(part, content)
        table = as_stored(self._open(part)) if content is None else wrap_table(content)
        table.rows = int(self.starts[part + 1] - self.starts[part])
        return table

    def read(self, recipe: Recipe, continues: bool, first_row: int, partition: int) -> Dataset:
        if self.held:
            data = recipe.reading(self.held)
        else:
            tables = [self._open(part) for part, _ in self.windows[partition]]
            for table, (part, window) in zip(tables, self.windows[partition], strict=True):
                table.restrict(
                    window._replace(first_row=window.first_row + self.parts[part].first_row)
                )
            data = recipe.read(tables, self.also, most_rows=None, extend=unextended)
            data.as_partition(first_row, self.scratch)
        data.continues = continues
        return data

    def check_same_rows(self, part: int, frame: Any) -> None:
        if (stamp := self.parts[part].stamp) is not None and stamp != self._fingerprint(frame):
            raise DataError(
                "The frame gave other rows, or another order, when it was computed again, "
                "so its rows can no longer be matched with their sides.",
                "Shuffles and samples can do that. Save it as Parquet or persist it first.",
            )

    def count_files(self, parts: Sequence[int], most_rows: int) -> dict[int, _Counted]:
        tables = {part: as_stored(self._open(part)) for part in parts}
        return {
            part: (own.file.stamp, own.windows(most_rows), bool(picture_columns(own)))
            for part, own in tables.items()
        }

    def put_aside(self, part: int, content: Any) -> dict[int, _Counted]:
        """Later steps read this copy, so a lazy partition is computed once for them all."""
        table, recipe = self.extend(wrap_table(content)), self.recipe
        options = recipe.report_options
        needed = recipe.needs(table, self.also)
        stamp = self._fingerprint(content)
        if hasattr(content, "iloc") and recipe.test is not None:  # an audit compares all columns
            needed += [*report_fields(table, options), *PositionColumns().fields(table)]
            needed += path_fields(table, recipe.files) if recipe.files else []
            needed += [*time_candidates(table, options.time), *motion_fields(table)]
            needed += epoch_fields(table, recipe.sources.epoch if recipe.sources else None)
            needed += [own for field in needed for own in partners_of_time(table, field)]
            names = {FILENAME, *(field.name + end for field in needed for end in ("", ".mask"))}
            content = content.loc[:, [str(label) in names for label in content.columns]]
        assert self.scratch is not None
        self.scratch.put(f"table-{part}", content)
        return {part: (stamp, [Window(0, table.rows)], False)}

    def _open(self, part: int) -> Table:
        assert self.scratch is not None
        _, path, stamp, *_ = self.parts[part]
        if path is None:
            return self.extend(wrap_table(self.scratch.get(f"table-{part}")))
        try:
            file = StoredFile(self.folder / path, self.scratch.file(f"unpacked-{part}"))
        except OSError as error:
            raise unreadable(path, error) from error
        if stamp not in (None, file.stamp):
            raise changed(path)
        needs = partial(self.recipe.needs, also=self.also)
        tables = [*map(self.extend, open_tables(file, self.recipe.hdu))]
        table = first_suitable(tables, needs)
        table.name = as_stored(table).name = str(path)
        return table

    def _fingerprint(self, content: Any) -> int:
        """Of the columns that decide the sides, in the order of the rows."""
        table = self.extend(wrap_table(content))
        mark = table.rows
        for own in self.recipe.needs(table):
            if own in table.fields:
                mark = zlib.crc32(table.array_prints(own.name).data, mark)
        return mark


@dataclass(frozen=True)
class Scan:
    """What the user gave. It stays in this process."""

    items: list[Any]  # paths and tables
    contents: Sequence[Any]  # of each part: a table or a Dask task, or None if the reader has it
    reader: Reader
    rows: Partitions
    # `open_inputs` adds the rest.
    sources: Sequence[Any] = ()  # as they were given
    companions: Sequence[Any] = ()  # likewise
    origins: Sequence[int] = ()  # the source of each main item. Any further items are companions
    followers: Sequence[Follower] = ()
    listed: ListedFiles | None = None
    pictures: Sequence[Pictures] = ()
    notes: Notes = field(default_factory=Notes)
    urls: Sequence[str] = ()  # the sources, if some were fetched
    fetched: ScratchDir | None = None

    @property
    def paths(self) -> list[Path]:
        items = [*self.items, *(own.item for own in self.followers)]
        listed = self.listed.table.paths if self.listed else ()
        return [*(item for item in items if isinstance(item, Path)), *listed]

    @property
    def mains(self) -> int:
        return len(self.origins or self.items)

    @property
    def main_rows(self) -> int:
        return int(self.rows.file_starts[self.mains])

    def table_of(self, given: int) -> Any:
        """All of one input. Of a Dask frame, only its columns."""
        if is_lazy(item := self.items[given]):
            return wrap_table(item._meta)
        part = bisect_left(self.reader.parts, given, key=lambda own: own.given)
        return self.reader.table(part, self.contents[part])

    def partitions(self, recipe: Recipe, continues: bool) -> Partitions:
        """The rows as a recipe reads them."""
        rows, read = self.rows, partial(self.reader.read, recipe, continues)
        data = rows.executor.lazy(
            read, Parts.of(rows.starts[:-1].tolist()), Parts.of(range(len(rows.starts) - 1))
        )
        (notes := Notes()).add(self.notes)
        places = rows.starts, rows.files, rows.file_starts, rows.whole_files
        return Partitions(rows.executor, data, *places, notes, self.pictures, self.listed)

    def check_unchanged(self) -> None:
        """Before anything more is worked out from columns that may be the user's own arrays."""
        for part in self.reader.held.parts if self.reader.held else ():
            part.table.check_unchanged()
        if self.listed:
            self.listed.table.check_unchanged()


@contextmanager
def closed_on_failure(scanned: Scan) -> Iterator[None]:
    try:
        yield
    except BaseException:
        scanned.rows.executor.close()
        raise


def scan(items: list[Any], recipe: Recipe, options: ScanOptions) -> Scan:
    """Whole files, and tables that are in memory already, stay there."""
    lazy, asked = any(map(is_lazy, items)), options.scheduler is not None
    reader = Reader(recipe, [], np.zeros(0), also=options.also, loans=options.loans)
    choose = partial(recipe.tables_of, needs=recipe.needs, extend=reader.extend)
    if options.at_once or not (lazy or (asked and not reads_whole_files(items, choose))):
        most = MAX_ROWS if options.at_once else _room(items, recipe, options)
        try:
            data = recipe.read(
                items, options.also, eager=options.eager, most_rows=most, extend=reader.extend
            )
        except TooManyRowsError:
            if options.at_once:
                raise
        else:
            parts = [
                InputPart(i, own if isinstance(own, Path) else None) for i, own in enumerate(items)
            ]
            reader = replace(reader, parts=parts, starts=data.starts, held=data)
            return Scan(items, [None] * len(items), reader, Partitions.of(data))
    above = Path(os.path.abspath(options.out)).parents if options.out else ()
    near = next((folder for folder in above if folder.is_dir()), None)
    near = near if near and os.access(near, os.W_OK) else None
    if lazy or asked:
        from astrosplit.parallel.dask import DaskExecutor

        executor: ThreadExecutor = DaskExecutor(near, options.scheduler)
    else:
        executor = ThreadExecutor(near)
    try:
        return _in_partitions(items, reader, executor)
    except BaseException:
        executor.close()
        raise


def _room(items: list[Any], recipe: Recipe, options: ScanOptions) -> int:
    """The most rows to take at once. A split that streams well takes less than it could."""
    if not all(isinstance(item, Path) for item in items):
        return MAX_ROWS
    if recipe.test is None:  # an audit, which compares all columns
        return min(usable_memory() // (2 * ROW_BYTES), MAX_ROWS)
    by_position = recipe.buffer_deg or (recipe.sources and recipe.sources.on_sky)
    room = usable_memory() if by_position else streaming_memory()
    return min(room // ROW_BYTES - options.remembered_rows, MAX_ROWS)


def _in_partitions(items: list[Any], reader: Reader, executor: ThreadExecutor) -> Scan:
    parts, contents = list[InputPart](), list[Any]()
    for i, item in enumerate(items):
        path = item if isinstance(item, Path) else None
        contents += (own := item.to_delayed() if is_lazy(item) else [None if path else item])
        parts += [InputPart(i, path)] * len(own)
    reader = replace(reader, parts=parts, scratch=executor.scratch, folder=Path.cwd())
    files, most = [i for i, own in enumerate(parts) if own.path], executor.partition_rows
    batches = blocks(len(files), min(_FILES_AT_ONCE, len(files) // 16 + 1))
    counted = executor.run(
        "Counting", partial(reader.count_files, most_rows=most), [(files[b],) for b in batches]
    )
    counted += [reader.put_aside(i, own) for i, own in enumerate(contents) if is_held(own)]
    counted += executor.run(
        "Reading", reader.put_aside, [(i, own) for i, own in enumerate(contents) if is_task(own)]
    )
    found = {part: own for some in counted for part, own in some.items()}

    partitions: list[list[tuple[int, Window]]] = []
    room, sizes = 0, [0] * len(items)
    for i, part in enumerate(list(parts)):
        stamp, windows, pictures = found[i]
        parts[i] = part._replace(stamp=stamp, first_row=sizes[part.given], has_pictures=pictures)
        for window in (window for window in windows if window.rows):
            work = f"A piece of {part.path or 'the table'} that cannot be read in parts"
            require_memory(window.rows * ROW_BYTES, work, "Save it in smaller files or row groups.")
            if window.rows > room:
                partitions.append([])
                room = most
            partitions[-1].append((i, window))
            room -= window.rows
            sizes[part.given] += window.rows
    if not partitions:
        raise NoRowsError("There are no rows in any input.", "Check the query or the export.")
    part_starts = offsets_of([sum(own.rows for own in found[i][1]) for i in range(len(parts))])
    starts = offsets_of([sum(window.rows for _, window in own) for own in partitions])
    names = [str(item) if isinstance(item, Path) else "the table" for item in items]
    rows = Partitions(executor, Parts.of([]), starts, names, offsets_of(sizes), False)
    return Scan(items, contents, replace(reader, starts=part_starts, windows=partitions), rows)


def is_task(content: Any) -> bool:
    return hasattr(type(content), "__dask_graph__")


def is_held(content: Any) -> bool:
    """Whether it is a table in this process, which no worker has."""
    return content is not None and not is_task(content)
