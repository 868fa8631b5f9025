"""FITS files as a table with one row for each: its columns are keywords. No pixel is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError
from astrosplit._core.progress import task
from astrosplit.io.file_rows import FileTable
from astrosplit.io.fits_header import CARD, Hdu, Header, keyword_name, read_hdus
from astrosplit.io.stored import Stamp, streamed
from astrosplit.io.table import Column, is_instance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

_COMMENT = re.compile(rb"[^=]*= *(?:'(?:[^']|'')*')?[^/]*/(.*)", re.DOTALL)


class Cards:
    """The keywords of some headers. The first header that gives one a value counts."""

    def __init__(self, headers: Sequence[Header]) -> None:
        self._headers = headers
        self._names: Any = headers[0].keywords if len(headers) == 1 else None

    def __contains__(self, keyword: str) -> bool:
        if self._names is not None:
            return keyword in self._names
        return any(keyword in header.keywords for header in self._headers)

    def get(self, *keywords: str) -> Any:
        """The value of the first of these that has one."""
        for keyword in keywords:
            for header in self._headers if self._names is None or keyword in self._names else ():
                if (value := header.get(keyword)) is not None and value != "":
                    return value
        return None

    def stated(self, keywords: Iterable[str]) -> Iterator[tuple[str, Any]]:
        """Those that have a value, with it."""
        if self._names is None:
            self._names = set().union(*(header.keywords for header in self._headers))
        for keyword in filter(self._names.__contains__, keywords):
            if (value := self.get(keyword)) is not None:
                yield keyword, value

    def beside(self, keyword: str) -> Cards:
        """The same, with the headers that have this keyword first."""
        if len(self._headers) < 2:
            return self
        return Cards(sorted(self._headers, key=lambda header: keyword not in header))

    def comment(self, keyword: str) -> str:
        for header in self._headers:
            if (at := header.keywords.get(keyword)) is not None:
                match = _COMMENT.match(header.raw, at, at + CARD)
                return match[1].decode("latin-1").strip() if match else ""
        return ""


class LookedUpCards(Cards):
    """Keywords that have no comments."""

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        self._lookup, self._headers, self._names = lookup, (), self

    def __contains__(self, keyword: str) -> bool:
        return self._lookup(keyword) is not None

    def get(self, *keywords: str) -> Any:
        return next((own for own in map(self._lookup, keywords) if own not in (None, "")), None)


def cards_of(table: Any) -> Cards:
    """Of a table whose rows are not files."""
    if is_instance(table, "astrosplit.io.fits", "FitsTable"):
        return Cards([table.hdu.header, table.hdus[0].header])
    return LookedUpCards(table.keyword)


class FitsFile:
    """All headers of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with streamed(path) as stream:
            self.stamp = Stamp.of(path, small=2**16)
            if not stream.peek(9).startswith(b"SIMPLE  ="):
                raise FileError(
                    f"{path} is not a FITS file, or is truncated or damaged.",
                    "Download it again, or leave it out. Only FITS files and pictures can be rows.",
                )
            self.hdus: list[Hdu] = read_hdus(stream, path)
        self.cards = Cards([hdu.header for hdu in self.hdus])

    def get(self, *keywords: str) -> Any:
        return self.cards.get(*keywords)

    def get_all(self, keyword: str) -> tuple[str, ...]:
        """Its distinct values in all HDUs: calibration is often per detector."""
        values = [hdu.header.get(keyword) for hdu in self.hdus]
        return tuple(dict.fromkeys(str(value) for value in values if value is not None))

    @property
    def keywords(self) -> set[str]:
        return keywords_in([self])


def keywords_in(files: Iterable[FitsFile]) -> set[str]:
    layouts = (hdu.header.keywords for file in files for hdu in file.hdus)
    return set().union(*{id(own): own for own in layouts}.values())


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


class HeaderTable(FileTable):
    def __init__(self, files: list[FitsFile]) -> None:
        super().__init__([own.path for own in files], [own.stamp for own in files], "FITS file")
        self.files = files

    @cached_property
    def keywords(self) -> set[str]:
        return keywords_in(self.files)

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


def text_column(values: Sequence[Any]) -> Column:
    """Header values, of any mix of types, as text."""
    return Column(Text.of("" if value is None else str(value) for value in values))
