"""Turns what the user names (paths, patterns, folders, tables in memory) into tables."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError, RequestError
from astrosplit.io.formats import is_table_name, tables_in
from astrosplit.io.partitions import hats_rows
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Table, is_instance

OWN_FOLDER = ".astrosplit"  # marks an output folder


def expand(source: Any, *, repeats: bool = False) -> list[Any]:
    """Each file as a Path, and each table in memory as it is."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise RequestError("There is no input.", "Name at least one file or table.")
    found: list[Any] = []
    for item in items:
        found += _files(Path(item).expanduser()) if isinstance(item, str | os.PathLike) else [item]
    seen: set[str] = set()
    for path in (item for item in found if isinstance(item, Path) and not repeats):
        if (full := os.path.abspath(path)) in seen:
            raise RequestError(f"{path} is among the inputs twice.", "Name each file once.")
        seen.add(full)
    return found


def absolute(source: Any) -> Any:
    """A path as a recipe records it, to be found from any folder. A table stays as it is."""
    is_path = isinstance(source, str | os.PathLike)
    return os.path.abspath(os.path.expanduser(source)) if is_path else source


def is_lazy(item: Any) -> bool:
    return is_instance(item, "dask.dataframe", "DataFrame")


def names_several(source: Any) -> bool:
    """Whether this is a list, a pattern or a folder, however many tables it holds today."""
    if isinstance(source, str | os.PathLike):
        return not Path(source).expanduser().is_file()
    return isinstance(source, list | tuple)


def open_tables(item: Any, hdu: str | None) -> Sequence[Table]:
    """The tables in one input."""
    if isinstance(item, Table):
        return [item]
    if not isinstance(item, Path | StoredFile):
        from astrosplit.io.in_memory import wrap_table

        return [wrap_table(item)]
    return tables_in(StoredFile(item) if isinstance(item, Path) else item, hdu)


def _files(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        if found := _tables_under(path):
            return found
        raise FileError(
            f"{path} holds no file with the suffix of a table.", "Name the files themselves."
        )
    if os.path.exists(path):
        raise FileError(f"{path} is a pipe or a device.", "Save its content to a file first.")
    matches = [Path(name) for name in sorted(glob.glob(str(path), recursive=True))]
    if found := [match for match in matches if match.is_file()]:
        return found
    raise FileError(f"There is no file {path}.", "Check the path.")


def _tables_under(folder: Path) -> list[Path]:
    """Without hidden files, earlier output folders, and the margins and indexes of HATS."""
    found, catalogue = [], hats_rows(folder)
    entries = map(folder.joinpath, sorted(os.listdir(folder))) if catalogue is None else catalogue
    for entry in entries:
        if entry.name.startswith((".", "_")):
            continue
        if entry.is_dir() and not (entry / OWN_FOLDER).exists():
            found += _tables_under(entry)
        elif entry.is_file() and is_table_name(entry):
            found.append(entry)
    return found
