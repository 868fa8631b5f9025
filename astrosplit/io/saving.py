"""Writes an astropy Table in a named format, without the losses of each writer's defaults."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import OutputError, RequestError, listing
from astrosplit._core.progress import log
from astrosplit.io.astropy_header import described, parse_header
from astrosplit.io.column_notes import add_notes
from astrosplit.io.formats import REGISTRY
from astrosplit.io.table import Field, RowTable, is_instance

# The suffixes of each format that can be written, the usual one first.
FORMATS = {own.name: tuple(own.suffixes.split()) for own in REGISTRY if own.saves}
_STALE_KEYWORD = re.compile(r"CHECKSUM|DATASUM|T(B?UCD|COMM)\d+")
_FITS_STRUCTURE = re.compile(
    r"SIMPLE|EXTEND|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|TFIELDS|THEAP|T[A-Z]+\d+|BSCALE|BZERO|BLANK"
    r"|COMMENT|HISTORY|CONTINUE|END|"
)


def format_named(name: str) -> str:
    """The key in FORMATS, from a name or a suffix in any letter case."""
    word = name.strip().lower().lstrip(".")
    for format, suffixes in FORMATS.items():
        if word == format or f".{word}" in suffixes:
            return format
    raise RequestError(f"There is no table format {name!r}.", f"Use one of {listing(FORMATS)}.")


def format_of(path: Path) -> str:
    try:
        return format_named(path.suffix)
    except RequestError:
        raise RequestError(
            f"The name {path.name!r} does not say which format to write.",
            f"End it in one of {listing(suffixes[0] for suffixes in FORMATS.values())}.",
        ) from None


def rows_to_convert(source: RowTable) -> Any:
    """An astropy Table, with the keywords and notes that give its positions and times a meaning."""
    table = source.as_astropy().copy(copy_data=False)
    add_notes(table, source.fields)
    for field in (own for own in source.fields if own.unit.startswith("MJD ")):
        _restore_time(table, field.name, field.unit.removeprefix("MJD ").lower())
    known = {str(name).upper() for name in table.meta}
    for name in [*map(str, source.meta), *sorted(source.keywords)]:
        is_new = name.upper() not in known and not _FITS_STRUCTURE.fullmatch(name.upper())
        if is_new and (value := source.keyword(name)) is not None:
            table.meta[name] = value
            known.add(name.upper())
    return table


def _restore_time(table: Any, name: str, scale: str) -> None:
    """astropy stores a Time as two parts of a JD: in one cell, or in two columns."""
    from astropy.time import Time

    parts = [f"{name}.jd1", f"{name}.jd2"]
    if scale not in Time.SCALES or isinstance(table.columns.get(name), Time):
        return
    if name in table.colnames and table[name].shape[1:] == (2,):
        table[name] = Time(*table[name].value.T, format="jd", scale=scale)
    elif name not in table.colnames and parts[1] in table.colnames:
        time = Time(*(table[part].value for part in parts), format="jd", scale=scale)
        table.add_column(time, table.colnames.index(parts[0]), name)
        table.remove_columns(parts)


def save_table(table: Any, path: Path, format: str) -> None:
    """Units, UCDs, masks and metadata are kept as far as the format can hold them."""
    (writer,) = (own.imported() for own in REGISTRY if own.name == format)
    try:
        with warnings.catch_warnings(action="ignore"):  # of spellings that a standard does not list
            writer.save(_prepared(table), path.absolute())
    except (OSError, MemoryError):
        raise
    except Exception as error:  # each writer has exceptions of its own
        raise OutputError(
            f"The table cannot be written as {format}: {str(error).strip().rstrip('.')}.",
            "Choose a format that holds such columns: ecsv and parquet hold most.",
        ) from error


def _prepared(table: Any) -> Any:
    """A shallow copy whose text is not held as objects, and whose keywords describe it."""
    from astropy.table import Column, Table

    table = Table(table, copy=False)
    table.meta = {k: v for k, v in table.meta.items() if not _STALE_KEYWORD.fullmatch(str(k))}
    for name, column in list(table.columns.items()):
        is_objects = isinstance(column, Column) and column.dtype == object
        if is_objects and all(isinstance(cell, str) for cell in np.ma.compressed(column)):
            table[name] = column.astype(str)
    return table


def without_mixins(table: Any) -> Any:
    """With plain columns for each Time or SkyCoord, and no display format to round them."""
    from astropy.table import represent_mixins_as_columns
    from astropy.table.meta import get_yaml_from_table

    mixins, table = table, represent_mixins_as_columns(table).copy(copy_data=False)
    if "__serialized_columns__" in table.meta:
        header = parse_header(get_yaml_from_table(table), "the table")
        add_notes(table, described(list(map(Field, table.colnames)), header))
    for name, time in mixins.columns.items():
        if is_instance(time, "astropy.time", "Time") and name not in table.colnames:
            table[name] = time.mjd  # beside its two exact parts
            table[name].meta["timesys"] = f"MJD-origin {time.scale.upper()}"
    table.meta = {k: v for k, v in table.meta.items() if k != "__serialized_columns__"}
    for column in table.itercols():
        column.format = None
        column.meta = {k: v for k, v in column.meta.items() if k not in ("width", "precision")}
    return table


def one_value_a_cell(table: Any) -> Any:
    """The writers of text would save a list as its printed form."""
    table = without_mixins(table)
    for column in (own for own in table.itercols() if own.dtype == object or own.ndim > 1):
        raise ValueError(f"column {column.name!r} holds more than one value a row")
    return table


def widened(table: Any, wider: dict[str, str]) -> Any:
    """With each type that a format lacks replaced by one that holds all its values."""
    for name, column in list(table.columns.items()):
        if kind := wider.get(getattr(getattr(column, "dtype", None), "name", "")):
            table.replace_column(name, column.astype(kind), copy=False)
    return table


def warn_of_loss(path: Path, facts: Sequence[str]) -> None:
    if facts:
        log.warning(
            "warning: %s cannot record that %s.\n  Tell split this when you read the file, or "
            "choose ecsv, fits or parquet.",
            path.name,
            "; ".join(facts),
        )


def plain_keywords(table: Any) -> dict[str, Any]:
    return {str(k): v for k, v in table.meta.items() if isinstance(v, str | int | float)}
