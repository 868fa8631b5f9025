"""Writes an astropy Table in a named format, without the losses of each writer's defaults."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import OutputError, RequestError, listing

# Each format's suffixes, the usual one first.
FORMATS = {
    "fits": (".fits", ".fit", ".fts"),
    "votable": (".vot", ".votable", ".xml"),
    "ecsv": (".ecsv",),
    "ipac": (".tbl", ".ipac"),
    "hdf5": (".h5", ".hdf5"),
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv",),
}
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
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of spellings that a standard does not list
            _WRITERS[format](_prepared(table), path)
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


def _flattened(table: Any) -> Any:
    """With plain columns for each Time or SkyCoord, and no display format to round them."""
    from astropy.table import represent_mixins_as_columns

    table = represent_mixins_as_columns(table).copy(copy_data=False)
    table.meta = {k: v for k, v in table.meta.items() if k != "__serialized_columns__"}
    for column in table.itercols():
        column.format = None
        column.meta = {k: v for k, v in column.meta.items() if k not in ("width", "precision")}
    return table


def _as_text(table: Any) -> Any:
    """The writers of text would save a list as its printed form."""
    table = _flattened(table)
    for column in (own for own in table.itercols() if own.dtype == object or own.ndim > 1):
        raise ValueError(f"column {column.name!r} holds more than one value a row")
    return table


def _widened(table: Any, wider: dict[str, str]) -> Any:
    """With each type that a format lacks replaced by one that holds all its values."""
    for name, column in list(table.columns.items()):
        if kind := wider.get(getattr(getattr(column, "dtype", None), "name", "")):
            table.replace_column(name, column.astype(kind), copy=False)
    return table


def _plain_keywords(table: Any) -> dict[str, Any]:
    return {str(k): v for k, v in table.meta.items() if isinstance(v, str | int | float)}


def _fits(table: Any, path: Path) -> None:
    from astropy.io import fits
    from astropy.table import MaskedColumn

    table = _widened(table, {"int8": "int16", "float16": "float32"})  # int8 would become a flag
    for name, column in list(table.columns.items()):
        if isinstance(column, MaskedColumn) and column.dtype.kind in "iub":
            column = column.copy()
            limits = np.iinfo(column.dtype) if column.dtype.kind == "i" else None
            unused: Any = (
                np.setdiff1d([limits.min, limits.max], column.compressed()) if limits else []
            )
            if len(unused):
                column.fill_value = unused[0]
            else:  # no TNULL can stand for a masked cell
                column.info.serialize_method["fits"] = "data_mask"
            table.replace_column(name, column, copy=False)
    table.write(path, format="fits", overwrite=True)
    ucds = {name: (own.info.meta or {}).get("ucd") for name, own in table.columns.items()}
    if any(ucds.values()):
        with fits.open(path, "update") as hdus:
            for n, name in enumerate(hdus[1].columns.names, start=1):
                if ucds.get(name):
                    hdus[1].header[f"TUCD{n}"] = ucds[name]


def _votable(table: Any, path: Path) -> None:
    from astropy.io.votable import from_table
    from astropy.io.votable.tree import Info

    wider = {"int8": "int16", "uint16": "int32", "uint32": "int64", "float16": "float32"}
    document = from_table(_widened(_flattened(table), wider))
    for name, value in _plain_keywords(table).items():
        document.resources[0].infos.append(Info(name=name, value=str(value)))
    document.to_xml(str(path))


def _ipac(table: Any, path: Path) -> None:
    table = _as_text(table)
    for column in table.itercols():
        if column.dtype.kind in "SU" and re.search(
            "[\r\n]", "".join(np.asarray(column, str).ravel())
        ):
            raise ValueError(f"column {column.name!r} holds a line break")
    keywords = {
        k: {"value": " ".join(v.split()) if isinstance(v, str) else v}
        for k, v in _plain_keywords(table).items()
    }
    table.meta = {
        "comments": table.meta.get("comments", []),
        "keywords": table.meta.get("keywords", {}) | keywords,
    }
    table.write(path, format="ascii.ipac", overwrite=True)


def _parquet(table: Any, path: Path) -> None:
    """With true nulls for Arrow's readers, and the header from which astropy restores units."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from astropy.table import represent_mixins_as_columns
    from astropy.table.meta import get_yaml_from_table

    from astrosplit.io.arrow import arrow_array

    table, arrays, fields = represent_mixins_as_columns(table), [], []
    notes = {"table_meta_yaml": "\n".join(get_yaml_from_table(table))}
    for name, column in table.columns.items():
        arrays.append(arrow_array(column))
        if column.dtype.kind in "SU":
            if column.dtype.kind == "S" and column.ndim == 1:
                arrays[-1] = arrays[-1].cast(pa.string())
            notes[f"table::len::{name}"] = str(column.itemsize // column.dtype.alignment)
        own = {"unit": column.unit, "ucd": column.meta.get("ucd")}
        own["description"] = column.description
        described = {key: str(value) for key, value in own.items() if value}
        fields.append(pa.field(name, arrays[-1].type, metadata=described))
    notes["keywords"] = json.dumps(_plain_keywords(table))
    pq.write_table(pa.table(arrays, schema=pa.schema(fields, notes)), path)


def _by_astropy(format: str, **options: Any) -> Callable[[Any, Path], None]:
    return lambda table, path: table.write(path, format=format, overwrite=True, **options)


_WRITERS: dict[str, Callable[[Any, Path], None]] = {
    "fits": _fits,
    "votable": _votable,
    "ecsv": _by_astropy("ascii.ecsv"),
    "ipac": _ipac,
    "hdf5": lambda table, path: table.write(
        str(path), format="hdf5", path="data", serialize_meta=True, overwrite=True
    ),
    "parquet": _parquet,
    "csv": lambda table, path: _by_astropy("ascii.csv")(_as_text(table), path),
}
