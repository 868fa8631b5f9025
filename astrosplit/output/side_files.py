"""Which file each side's rows go to."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import FileError, RequestError, listing
from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.auditing.given_sides import SIDE_WORDS
from astrosplit.io.partitions import Partitioning
from astrosplit.io.saving import FORMATS, format_named, rows_to_convert, save_table
from astrosplit.io.stored import full_suffix
from astrosplit.io.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.rules.sides import SIDES

LAYOUT_NAME = "layout.json"  # which of a side's files are tables, and which are companions
Edits = Mapping[int, Mapping[str, Array]]  # for some inputs, the columns that change on a side


@dataclass(frozen=True)
class WriteOptions:
    """See `Split.write`."""

    labels_only: bool = False
    aligned: Sequence[str] | None = None
    copy: bool = False
    html: bool = True
    replace: bool = False
    format: str | None = None
    taken: frozenset[str] | None = None  # if appending, the names on the sides, in lower case

    def __post_init__(self) -> None:
        if isinstance(self.aligned, str):
            object.__setattr__(self, "aligned", self.aligned.split(","))
        if self.format is not None:
            object.__setattr__(self, "format", format_named(self.format))

    def unused(self, names: Sequence[str]) -> list[str]:
        """These names, with a number in any that an earlier batch has."""
        found, used = [], {*(self.taken or ()), *map(str.lower, names)}
        for name in names:
            if name.lower() in (self.taken or ()):
                suffix = full_suffix(Path(name))
                stem = name.removesuffix(suffix)
                tries = (f"{stem}-{n:06}{suffix}" for n in count(len(self.taken or ())))
                used.add((name := next(own for own in tries if own.lower() not in used)).lower())
            found.append(name)
        return found


class SideInput(NamedTuple):
    """What the sides' files need to know of one input."""

    format: str
    suffix: str
    sides: list[int]  # that it has rows on
    others: Sequence[str] = ()  # the parts of its file that are not split

    @classmethod
    def of(cls, table: RowTable, sides: Array, options: WriteOptions) -> SideInput:
        present = np.flatnonzero(histogram(sides, len(SIDES))).tolist()
        converted = options.format not in (None, table.format)
        if converted and any(name.lower() != "none" for name in options.aligned or ()):
            raise RequestError("A converted side holds one table.", "Give --aligned or --format.")
        others = table.align([] if converted else options.aligned) if present else []
        return cls(table.format, table.suffix, present, others)


class SideFiles:
    """The names of the sides' files, and what the report must add about them."""

    def __init__(
        self,
        parts: Sequence[Any],
        inputs: Sequence[SideInput],
        options: WriteOptions,
        names: Sequence[str] | None,
        edits: Edits,
    ) -> None:
        """`names` are those of the given tables, if each side is to be a folder in any case."""
        self.options, self.edits, items = options, edits, [own.path for own in parts]
        appends = options.taken is not None
        self._layout = Partitioning.of(items) if inputs and not appends else None
        lone = "" if len(inputs) == 1 and names is None and not (self._layout or appends) else "/"
        if self._layout or names is None or len(names) != len(items):
            names = self._layout.names if self._layout else distinct_names(items)
        formats = [
            _conversion(own.format, options, edits.get(part.given, {}))
            for part, own in zip(parts, inputs, strict=True)
        ]
        suffixes = [
            FORMATS[f][0] if f else own.suffix for f, own in zip(formats, inputs, strict=True)
        ]
        self.table_names = names = (
            options.unused(with_suffixes(names, suffixes)) if lone else suffixes
        )
        self.of_inputs = [
            {side: f"{SIDES[side]}{lone}{name}" for side in own.sides}
            for own, name in zip(inputs, names, strict=False)
        ]
        self.names = [name for own in self.of_inputs for name in own.values()]
        self._catalogues: dict[str, list[str]] = {}
        if self._layout and self._layout.records and not any(formats):
            for side, _, name in (name.partition("/") for name in self.names):
                self._catalogues.setdefault(side, []).append(name)
            self.names += [f"{side}/{n}" for side in self._catalogues for n in self._layout.records]

        pairs = list(zip(inputs, formats, strict=True))
        copied, dropped = (
            dict.fromkeys(o for own, f in pairs if bool(f) == c for o in own.others)
            for c in (False, True)
        )
        self.not_checked = [f"What is in {listing(copied)}, copied whole to every side."] * bool(
            copied
        )
        self.findings = [f"The converted sides leave out {listing(dropped)}."] * bool(dropped)

    def finish(self, folder: Path) -> None:
        """Once the rows are written, make each side of a HATS catalogue one too."""
        for side, names in self._catalogues.items():
            assert self._layout is not None
            self._layout.write_records(folder / side, names)


def _conversion(format: str, options: WriteOptions, changed: Mapping[str, Array]) -> str | None:
    """The format in which astropy must write the rows, if they cannot be copied."""
    if options.format not in (None, format):
        return options.format
    if changed and (format != "fits" or any(own.dtype.kind == "U" for own in changed.values())):
        return format if format in FORMATS else "parquet"
    return None


def write_sides(
    table: RowTable,
    sides: Array,
    folder: Path,
    names: Mapping[int, str],
    changed: Mapping[str, Array],
    options: WriteOptions,
    advance: Advance,
) -> None:
    paths = {side: folder / name for side, name in names.items()}
    if (format := _conversion(table.format, options, changed)) is None:
        if not changed:
            return table.write(sides, paths, advance)
        with tempfile.NamedTemporaryFile(dir=folder) as scratch:
            return table.with_numbers(changed, Path(scratch.name)).write(sides, paths, advance)  # type: ignore[attr-defined]
    require_memory(4 * table.size, f"Converting {table.name}", "Leave out --format.")
    rows = rows_to_convert(table)
    if len(rows) != len(sides):
        raise FileError(
            f"astropy reads {len(rows):,} rows in {table.name}, which has {len(sides):,}.",
            "Leave out --format: the rows are then copied as they are.",
        )
    for name, cells in changed.items():
        rows[name] = cells
    for side, path in paths.items():
        save_table(rows[sides == side], path, format)
    return advance(len(sides))


def distinct_names(items: Sequence[object]) -> list[str]:
    """Each input's file name, with its folders if two share a name."""
    digits = len(str(len(items) - 1))
    names = [
        x.name if isinstance(x, Path) else f"table-{i:0{digits}}.parquet"
        for i, x in enumerate(items)
    ]
    if len({name.lower() for name in names}) == len(names):
        return names
    paths = {i: os.path.abspath(item) for i, item in enumerate(items) if isinstance(item, Path)}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    return [
        Path(paths[i]).relative_to(root).as_posix() if i in paths else f"in-memory/{name}"
        for i, name in enumerate(names)
    ]


def below_folders(files: Sequence[Path], folders: Sequence[Any]) -> list[str]:
    """Each file's path below the folder that was given, so that class folders survive.

    Several folders keep their own names if they are the classes, or if files would collide.
    """
    full = cache(os.path.abspath)
    paths = [os.path.join(full(above), name) for above, name in map(os.path.split, files)]
    roots = [os.path.join(full(os.path.expanduser(own)), "") for own in folders]
    names = [next((path[len(r) :] for r in roots if path.startswith(r)), "") for path in paths]
    are_sides = all(os.path.basename(own[:-1]).lower() in SIDE_WORDS for own in roots)
    keeps_classes = len(roots) == 1 or are_sides or all("/" in name for name in names)
    if all(names) and keeps_classes and len({*map(str.lower, names)}) == len(names):
        return names
    root = os.path.join(os.path.commonpath([*roots, *{*map(os.path.dirname, paths)}]), "")
    return [path[len(root) :] for path in paths]


def with_suffixes(names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Each name with its new suffix: in place of the old, or after it if two would be the same."""
    pairs = list(zip(names, suffixes, strict=True))
    short = [name.removesuffix(full_suffix(Path(name))) + suffix for name, suffix in pairs]
    uses = Counter(map(str.lower, short))
    return [
        new if uses[new.lower()] == 1 or new == name else name + suffix
        for new, (name, suffix) in zip(short, pairs, strict=True)
    ]
