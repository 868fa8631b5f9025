"""Decides which table of each input to split, or that each file is one row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from astrosplit._core.errors import ColumnError, MissingColumnError, RequestError
from astrosplit.columns.observations import HeaderOptions, Observations, has_pointing
from astrosplit.columns.position_names import position_candidates
from astrosplit.columns.time_names import is_only_dated_by_header
from astrosplit.io.file_rows import FileTable
from astrosplit.io.formats import suffix_of
from astrosplit.io.headers import FitsFile, is_fits, read_files
from astrosplit.io.inputs import is_bare_array, open_tables
from astrosplit.io.pictures import is_picture_name
from astrosplit.io.table import Field, Table

# The columns to read from a table. Raises MissingColumnError if the table will not do.
Needs = Callable[[Table], Sequence[Field]]
Extend = Callable[[Table], Table]
NO_OPTIONS = HeaderOptions()


def unextended(table: Table) -> Table:
    return table


def choose_tables(
    items: list[Any],
    needs: Needs,
    hdu: str | None,
    per_file: bool | None,
    headers: HeaderOptions = NO_OPTIONS,
    extend: Extend = unextended,
) -> list[Table]:
    """Unless told, images, spectra and light curves are one row each, and catalogues are rows.

    If the needed columns exist only in the other reading, that is taken. `extend` adds columns.
    """

    def whole_files() -> list[Table]:
        return [first_suitable([extend(Observations(read_files(items), headers))], needs)]

    def rows() -> list[Table]:
        return [first_suitable([*map(extend, open_tables(item, hdu))], needs) for item in items]

    files = all(isinstance(item, Path) for item in items)
    if per_file and not files:
        raise RequestError("per_file applies to files only.", "Leave out per_file, or give paths.")
    if are_cutouts(items):
        return [first_suitable([extend(FileTable(items))], needs)]
    if per_file is not None or hdu is not None or not (files and is_fits(items[0])):
        return whole_files() if per_file else rows()
    first, second = (
        (whole_files, rows)
        if _is_observation(items[0], len(items), needs, headers)
        else (rows, whole_files)
    )
    try:
        return first()
    except MissingColumnError as error:
        try:
            if len(items) > 1 and all(map(is_fits, items)):
                return second()
        except MissingColumnError:
            pass
        raise error from None


def are_cutouts(items: Sequence[Any]) -> bool:
    """Whether they are pictures, or arrays of one object each, which have no headers."""
    if not all(isinstance(item, Path) for item in items):
        return False
    if not any(pictures := list(map(is_picture_name, items))):
        is_npy = (suffix_of(item) == ".npy" for item in items)
        return all(is_npy) and all(map(is_bare_array, items[:9])) and not _are_stacks(items)
    if not all(pictures):
        raise RequestError(
            f"The inputs mix pictures with other files, such as {items[pictures.index(False)]}.",
            ("If a table lists the pictures, give only that, and", "--files COLUMN"),
            ("If it should follow them", "--with FILE"),
        )
    return True


def _are_stacks(items: Sequence[Path]) -> bool:
    """Whether each array has many objects: it has four axes, or there is only one for each side."""
    shapes = [open_tables(own, None)[0].array_shapes().values() for own in items[:9]]
    axes = {max(map(len, own), default=0) + 1 for own in shapes}
    return max(axes) > 3 or len(items) <= 3 * len(axes)


def reads_whole_files(items: list[Any], choose: Callable[[list[Any]], list[Table]]) -> bool:
    """Whether each input would be one row, as far as the first two show."""
    fits = all(isinstance(item, Path) for item in items) and is_fits(items[0])
    return are_cutouts(items) or (fits and choose(items[:2])[0].whole_files)


def _is_observation(path: Path, files: int, needs: Needs, headers: HeaderOptions) -> bool:
    """Whether it has pixels or a pointing, and no table of positions. A lone table is rows."""
    if files == 1:
        return False
    file = FitsFile(path)
    if not any(hdu.is_table for hdu in file.hdus):
        return True
    for table in open_tables(path, None):
        needed: Sequence[Field] = ()
        with suppress(ColumnError):
            needed = needs(table)
        if position_candidates(table, None, None):
            return bool(needed) and all(map(is_only_dated_by_header, needed))
        # A column that was asked for beats a keyword of its name.
        if any(field in table.fields and file.get(field.name.upper()) for field in needed):
            return False
    return has_pointing(file, headers) or any(
        hdu.data_bytes and not hdu.is_table for hdu in file.hdus
    )


def first_suitable(tables: Sequence[Table], needs: Needs) -> Table:
    """The first table that has the needed columns; else the complaint about the widest."""
    errors, last_resort = [], []
    for table in tables:
        try:
            needed = needs(table)
        except MissingColumnError as error:
            errors.append((len(table.fields), _nameless(table) if table.is_nameless else error))
        else:
            if not any(map(is_only_dated_by_header, needed)):
                return table
            last_resort.append(table)  # a later one may have a column of times
    if last_resort:
        return last_resort[0]
    raise max(errors, key=lambda pair: pair[0])[1]


def _nameless(table: Table) -> MissingColumnError:
    example = ",".join(field.name for field in table.fields[:20])
    return MissingColumnError(
        f"{table.name} has no header line.", ("Name all of its columns", f"--names {example}")
    )
