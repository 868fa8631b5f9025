"""Writes an astropy Table in a named format, without the losses of each writer's defaults."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import OutputError, RequestError, listing
from astrosplit.io.formats import REGISTRY

# The suffixes of each format that can be written, the usual one first.
FORMATS = {own.name: tuple(own.suffixes.split()) for own in REGISTRY if own.saves}
_STALE_KEYWORD = re.compile(r"CHECKSUM|DATASUM|T(B?UCD|COMM)\d+")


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


def save_table(table: Any, path: Path, format: str) -> None:
    """Units, UCDs, masks and metadata are kept as far as the format can hold them."""
    (writer,) = (own.imported() for own in REGISTRY if own.name == format)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of spellings that a standard does not list
            writer.save(_prepared(table), path)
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

    table = represent_mixins_as_columns(table).copy(copy_data=False)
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


def plain_keywords(table: Any) -> dict[str, Any]:
    return {str(k): v for k, v in table.meta.items() if isinstance(v, str | int | float)}
