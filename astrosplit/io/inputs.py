"""Turns what the user names (paths, patterns, folders, tables in memory) into tables."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import FileError, RequestError
from astrosplit.io.formats import is_table_name, suffix_of, tables_in
from astrosplit.io.partitions import check_complete, hats_rows
from astrosplit.io.stored import OWN_FOLDER, StoredFile, unreadable
from astrosplit.io.table import Table, is_instance
from astrosplit.io.urls import is_url

Kind = Callable[[str], bool]  # of files, by their names


def expand(
    source: Any,
    *,
    repeats: bool = False,
    kinds: Sequence[Kind] = (is_table_name,),
    skipped: Sequence[Any] = (),
) -> list[Any]:
    """Each file as a Path, and each table in memory as it is.

    A folder gives the first of the `kinds` of files that it has. It and a pattern leave out those
    that are `skipped`.
    """
    items = as_list(source)
    if not items:
        raise RequestError("There is no input.", "Name at least one file or table.")
    found: list[Any] = []
    others = {os.path.abspath(own) for own in skipped if isinstance(own, Path)}
    for item in map(_settled, items):
        is_path = isinstance(item, str | os.PathLike)
        found += _files(Path(item).expanduser(), kinds, others) if is_path else [item]
    return found if repeats or len(items) == 1 else check_once(found)


def check_once(found: list[Any]) -> list[Any]:
    paths = [item for item in found if isinstance(item, Path)]
    seen: set[str] = set()
    for path, place in zip(paths, _places(paths), strict=True):
        if place in seen:
            raise RequestError(f"{path} is among the inputs twice.", "Name each file once.")
        seen.add(place)
    return found


def _settled(item: Any) -> Any:
    if is_instance(item, "polars", "LazyFrame"):  # run again, a query may give another order
        return item.collect().lazy()
    return item.to_dask_dataframe() if is_instance(item, "lsdb", "Catalog") else item


def as_list(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source))


def is_bare_array(item: Any) -> bool:
    """Whether it is one array with no fields, in memory or in an `.npy`."""
    if isinstance(item, Path) and suffix_of(item) == ".npy":
        table: Any = open_tables(item, None)[0]
        return not any(own.dtype.names for own in table.headers.values())
    return isinstance(item, np.ndarray) and item.ndim > 0 and not item.dtype.names


def absolute(source: Any) -> Any:
    """A path as a recipe records it, to be found from any folder. A table stays as it is."""
    is_path = isinstance(source, str | os.PathLike)
    return os.path.abspath(os.path.expanduser(source)) if is_path else source


def is_lazy(item: Any) -> bool:
    return is_instance(item, "dask.dataframe", "DataFrame")


def names_several(source: Any) -> bool:
    """Whether this is a list, a pattern or a folder, however many tables it holds today."""
    if is_url(source):
        return "*" in source or not is_table_name(source)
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


def _files(path: Path, kinds: Sequence[Kind], skipped: set[str]) -> list[Path]:
    def kept(names: Iterable[str], links: bool) -> list[Path]:
        return _once(
            [own for own in names if not skipped or os.path.abspath(own) not in skipped], links
        )

    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        entries = files_under(path, set())
        links = any(own.is_symlink() for own in entries)
        for kind in kinds:
            if found := kept((own.path for own in entries if kind(own.name)), links):
                return found
        raise FileError(
            f"{path} holds no file with the suffix of a table{' or a picture' * (len(kinds) > 1)}.",
            "Name the files themselves.",
        )
    if os.path.exists(path):
        raise FileError(f"{path} is a pipe or a device.", "Save its content to a file first.")
    if found := kept(filter(os.path.isfile, sorted(_matches(path))), True):
        return _without_outputs(found)
    raise FileError(f"There is no file {path}.", "Check the path.")


def files_under(folder: Path, seen: set[Path]) -> list[os.DirEntry[str]]:
    """Without hidden files, earlier output folders, and the margins and indexes of HATS."""
    if not _is_new(folder, seen):
        return []
    try:
        found, inner = [], hats_rows(folder)
        entries = sorted(os.scandir(folder), key=lambda own: own.name) if inner is None else []
    except OSError as error:
        raise unreadable(folder, error) from error
    for entry in [*(inner or ()), *entries]:
        if entry.name.startswith((".", "_")) or (entry.is_symlink() and not os.path.exists(entry)):
            continue
        if entry.is_dir():
            own = Path(entry)
            found += [] if (own / OWN_FOLDER).exists() else files_under(own, seen)
        elif isinstance(entry, os.DirEntry) and entry.is_file():
            found.append(entry)
    check_complete(folder, (Path(own) for own in found if is_table_name(own.name)))
    return found


def _matches(pattern: Path) -> Iterator[str]:
    """As `glob`, whose own `**` follows a link round and round."""
    if "**" not in pattern.parts:
        yield from glob.glob(str(pattern))
        return
    at = pattern.parts.index("**")
    seen: set[Path] = set()
    for top in sorted(glob.glob(str(Path(*pattern.parts[:at])))):
        for folder, inner, _ in os.walk(top, followlinks=True):
            is_new = _is_new(Path(folder), seen)
            inner[:] = sorted(name for name in inner if is_new and not name.startswith("."))
            if is_new:
                yield from _matches(Path(glob.escape(folder), *pattern.parts[at + 1 :] or "*"))


def _is_new(folder: Path, seen: set[Path]) -> bool:
    """False for one that a link leads to again, and for a link to a folder above it."""
    real = folder.resolve()
    if real in seen or (
        seen and folder.is_symlink() and folder.parent.resolve().is_relative_to(real)
    ):
        return False
    seen.add(real)
    return True


def _places(paths: Sequence[Path | str]) -> list[str]:
    """Equal for the names of one entry of a folder, through whatever links to folders."""
    real = cache(os.path.realpath)
    return [os.path.join(real(folder), name) for folder, name in map(os.path.split, paths)]


def _once(names: Sequence[str], links: bool) -> list[Path]:
    """Each under its first name, and without links to the others.

    Two links to a file elsewhere both stay: stores such as git-annex keep equal files that way.
    """
    if not links:
        return list(map(Path, names))
    first: dict[str, str] = {}
    for name, place in zip(names, _places(names), strict=True):
        first.setdefault(place, name)
    kept = (n for n in first.values() if not (os.path.islink(n) and os.path.realpath(n) in first))
    return list(map(Path, kept))


def _without_outputs(matches: list[Path]) -> list[Path]:
    """A pattern leaves out the files of output folders, unless it matches only such files."""

    @cache
    def outputs_above(folder: str) -> int:
        return sum(
            os.path.exists(own / OWN_FOLDER) for own in (Path(folder), *Path(folder).parents)
        )

    counts = [outputs_above(os.path.dirname(match)) for match in matches]
    fewest = min(counts)
    return [match for match, count in zip(matches, counts, strict=True) if count == fewest]
