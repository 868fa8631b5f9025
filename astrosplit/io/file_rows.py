"""Files as a table with one row for each, and the columns that their paths give."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from astrosplit._core.errors import DataError, RequestError, counted
from astrosplit._core.progress import Advance
from astrosplit.io.stored import Stamp, unreadable
from astrosplit.io.table import FILENAME, Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

FIELD_IN_BRACES = re.compile(r"\{([^{}/]*)\}")
FROM_NAME = ("Take columns from the files' names", "--from-name '{kind}/{ra}_{dec}_{}.png'")
_MOST_FIELDS = 20


class FileTable(Table):
    whole_files = True

    def __init__(self, paths: Sequence[Path], stamps: Sequence[Stamp] = (), noun: str = "file"):
        self.paths, self.rows = paths, len(paths)
        self.stamps = stamps or list(map(_stamp, paths))
        self.name = str(paths[0]) if len(paths) == 1 else counted(len(paths), noun)
        names = Column(Text.of(path.name for path in paths))
        self.fields, self._columns = [Field(FILENAME)], {FILENAME: names}

    def add(self, field: Field, column: Column | None = None) -> None:
        """A column that was worked out, or that `read` will work out."""
        self.fields = [*(own for own in self.fields if own.name != field.name), field]
        self._columns |= {} if column is None else {field.name: column}
        self.__dict__.pop("_spellings", None)

    def place(self, row: int) -> tuple[str, int]:
        return str(self.paths[row]), 0

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        return {name: self._columns[name] for name in names}

    def check_unchanged(self) -> None:
        for path, stamp in zip(self.paths, self.stamps, strict=True):
            stamp.check(path)

    def take(self, mask: Array) -> list[Path]:
        self.check_unchanged()
        return [self.paths[row] for row in np.flatnonzero(mask).tolist()]

    def place_files(self, targets: Sequence[tuple[int, str]], copy: bool, advance: Advance) -> None:
        """Link or copy the file of each row to its target. The caller checks for changes."""
        real = cache(os.path.realpath)
        for row, target in targets:
            folder, name = os.path.split(path := self.paths[row])
            if copy:
                shutil.copyfile(path, target)
            else:
                os.symlink(real(path) if os.path.islink(path) else f"{real(folder)}/{name}", target)
            advance(1)


def _stamp(path: Path) -> Stamp:
    try:
        return Stamp.of(path, small=-1)
    except OSError as error:
        raise unreadable(path, error) from error


def columns_from_names(pattern: str, paths: Sequence[Path]) -> dict[str, Column]:
    """The fields of a pattern such as `{kind}/{ra}_{dec}_{}.png`, from the end of each path."""
    pieces = FIELD_IN_BRACES.split(pattern.removeprefix("./"))
    texts, fields = pieces[::2], [name.strip() for name in pieces[1::2]]
    names = list(filter(None, fields))
    stray = set("{}") & set("".join(texts))
    if stray or not 0 < len(set(names)) == len(names) or len(fields) > _MOST_FIELDS:
        raise RequestError(
            f"The pattern {pattern!r} must have 1 to {_MOST_FIELDS} fields in braces, "
            "each with a name of its own.",
            FROM_NAME,
        )
    # Up to the last field of a component, the first text that fits is the one. Saying so keeps a
    # name that does not match from trying every way to be cut.
    form = re.escape(texts[0])
    for number, (name, text) in enumerate(zip(fields, texts[1:], strict=True), start=1):
        field = ("([^/]+?)" if name else "[^/]*?") + re.escape(text)
        form += field if number == len(fields) else f"(?>{field})"
    match, depth = re.compile(form).fullmatch, "".join(texts).count("/") + 1
    ends: Callable[[str], list[str]] = cache(lambda own: os.path.abspath(own).split(os.sep))
    found = [
        match("/".join([*ends(folder), name][-depth:]))
        for folder, name in map(os.path.split, paths)
    ]
    if misfits := [row for row, own in enumerate(found) if own is None]:
        others = f", nor do {len(misfits) - 1:,} other files" * (len(misfits) > 1)
        raise DataError(
            f"{paths[misfits[0]]} does not match the pattern {pattern!r}{others}.",
            "Rename or leave out such files, or write {} for a part of the name that varies.",
            rows=misfits,
        )
    cells = zip(*(own.groups() for own in found if own), strict=True)
    return {name: Column(Text.of(own)) for name, own in zip(names, cells, strict=True)}
