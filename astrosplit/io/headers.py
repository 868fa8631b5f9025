"""FITS files as a table with one row for each: its columns are keywords. No pixel is read."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import FileError, counted
from astrosplit._core.progress import Advance, task
from astrosplit.io.fits_header import Hdu, keyword_name, read_hdus
from astrosplit.io.stored import Stamp, streamed
from astrosplit.io.table import FILENAME, Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text


class FitsFile:
    """All headers of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with streamed(path) as stream:
            self.stamp = Stamp.of(path, small=2**16)
            if not stream.peek(9).startswith(b"SIMPLE  ="):
                raise FileError(
                    f"{path} is not a FITS file, or is truncated or damaged.",
                    "Download it again, or leave it out. Only FITS files can be split whole.",
                )
            self.hdus: list[Hdu] = read_hdus(stream, path)

    def get(self, *keywords: str) -> Any:
        """The first of these that has a value, in the first HDU that gives it."""
        for keyword in keywords:
            for hdu in self.hdus:
                if (value := hdu.header.get(keyword)) is not None and value != "":
                    return value
        return None

    def get_all(self, keyword: str) -> tuple[str, ...]:
        """Its distinct values in all HDUs: calibration is often per detector."""
        values = [hdu.header.get(keyword) for hdu in self.hdus]
        return tuple(dict.fromkeys(str(value) for value in values if value is not None))

    @property
    def keywords(self) -> set[str]:
        return set().union(*(hdu.header.keywords for hdu in self.hdus))


def is_fits(path: Path) -> bool:
    with streamed(path) as stream:
        return bool(stream.read(9) == b"SIMPLE  =")


def read_files(paths: Sequence[Path]) -> list[FitsFile]:
    files = []
    with task("Reading headers", len(paths)) as advance:
        for path in paths:
            files.append(FitsFile(path))
            advance(1)
    return files


class HeaderTable(Table):
    """`derived` are columns worked out from several keywords."""

    whole_files = True

    def __init__(self, files: list[FitsFile], derived: Mapping[Field, Column]) -> None:
        self.files, self.rows = files, len(files)
        self.name = str(files[0].path) if len(files) == 1 else counted(len(files), "FITS file")
        names = Column(Text.of(file.path.name for file in files))
        self.fields = [Field(FILENAME), *derived]
        self._columns = {FILENAME: names} | {field.name: c for field, c in derived.items()}

    @cached_property
    def keywords(self) -> set[str]:
        return set().union(*(hdu.header.keywords for file in self.files for hdu in file.hdus))

    def keyword(self, name: str) -> Any:
        """A value that all files agree on."""
        name = keyword_name(name)
        values = {file.get(name) for file in self.files} if name in self.keywords else {None}
        return values.pop() if len(values) == 1 else None

    def has_keyword(self, name: str) -> bool:
        return keyword_name(name) in self.keywords

    def keyword_column(self, name: str, rows: Array) -> Column:
        name = keyword_name(name)
        return text_column([self.files[row].get(name) for row in rows])

    def place(self, row: int) -> tuple[str, int]:
        return str(self.files[row].path), 0

    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        return {name: self._columns[name] for name in names}

    def check_unchanged(self) -> None:
        for file in self.files:
            file.stamp.check(file.path)

    def take(self, mask: Array) -> list[Path]:
        self.check_unchanged()
        return [self.files[row].path for row in np.flatnonzero(mask)]

    def place_files(self, targets: Sequence[str], copy: bool, advance: Advance) -> None:
        """Link or copy each file to its target."""
        for file, target in zip(self.files, targets, strict=True):
            file.stamp.check(file.path)
            if copy:
                shutil.copyfile(file.path, target)
                file.stamp.check(file.path)
            else:
                os.symlink(os.path.realpath(file.path), target)
            advance(1)


def text_column(values: Sequence[Any]) -> Column:
    """Header values, of any mix of types, as text."""
    return Column(Text.of("" if value is None else str(value) for value in values))
