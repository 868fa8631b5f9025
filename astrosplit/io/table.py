"""What every format offers."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from astrosplit._core.errors import ColumnError
from astrosplit._core.progress import Advance
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import Text

FILENAME = "filename"
BLOCK_BYTES = 2**22  # how much of a file a thread handles at once
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?(e[+-][0-9]+)?")


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: until it is imported, nothing is of its types."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Field(NamedTuple):
    """A column's description."""

    name: str
    unit: str = ""
    ucd: str = ""
    frame: str = ""  # of a coordinate: astropy's name, and any equinox, as `fk4 B1950`
    epoch: float | None = None  # the Julian year of a coordinate
    timesys: str = ""  # of a time: VOTable's origin, scale and place, as `MJD-origin TT GEOCENTER`
    id: str = ""  # VOTable's second name


class Window(NamedTuple):
    """Consecutive rows of a table, and where its format finds them."""

    first_row: int
    rows: int
    start: int = 0
    stop: int = 0


def joined_windows(windows: Iterable[Window], most_rows: int) -> list[Window]:
    """Consecutive ones joined up to so many rows, and their first rows counted."""
    joined = [Window(0, 0, -1)]
    for window in windows:
        last = joined[-1]
        if last.rows and last.rows + window.rows > most_rows:
            joined.append(window._replace(first_row=last.first_row + last.rows))
        else:
            start = window.start if last.start < 0 else last.start
            joined[-1] = Window(last.first_row, last.rows + window.rows, start, window.stop)
    return joined


def even_windows(rows: int, most_rows: int) -> list[Window]:
    return [Window(row, min(most_rows, rows - row)) for row in range(0, max(rows, 1), most_rows)]


@dataclass(frozen=True)
class Column:
    """One value a row: numbers, booleans or datetimes in native byte order, or text."""

    values: Array | Text
    null: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> Column:
        null = None if self.null is None else self.null[rows]
        return replace(self, values=self.values[rows], null=null)

    def cell(self, row: SupportsIndex) -> str:
        """A cell as it is stored, for people."""
        if isinstance(self.values, Text):
            return self.values.item(row.__index__()).strip("\0 ")[:1000]
        return str(self.values[row.__index__()])


class Runs(NamedTuple):
    """Cells of several values: cell `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Any
    offsets: Array


@lru_cache(maxsize=256)  # the many files of a survey have the same columns
def _grouped(fields: tuple[Field, ...], spelling: Callable[[str], str]) -> dict[str, list[Field]]:
    grouped: dict[str, list[Field]] = {}
    for field in fields:
        grouped.setdefault(spelling(field.name), []).append(field)
    return grouped


class Table(ABC):
    """A table whose columns can be read."""

    name: str
    filename: str | None = None
    fields: Sequence[Field]
    whole_files = False  # each row is a file, with keywords of its own
    holds_arrays = False  # its format is one for arrays, more than for catalogues
    is_ordered = True  # its rows are in the order in which they were written
    meta: Mapping[Any, Any] = MappingProxyType({})  # keywords, unless a format looks them up itself
    size = 0  # of its file, in bytes
    rows = 0  # in text, known only once `read` has run
    first_row = 0  # in its file, once it is restricted to a window
    is_nameless = False  # it has no header, so its columns are col1, col2, ...

    @abstractmethod
    def read(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        """The named columns, in one pass. `advance` takes the bytes of the file passed."""

    @abstractmethod
    def take(self, mask: Array) -> Any:
        """The rows under `mask`, as a table in memory."""

    def with_names(self, names: Sequence[str]) -> Table:
        """The same with these names for its columns, if it has no header."""
        return self

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise a FileError or DataError if the input is no longer what was read.

        Whatever gives or writes rows checks this itself.
        """

    def array_prints(self, name: str) -> Array:
        """A fingerprint of each row's values in a column of vectors, images or lists.

        It depends on the values and their order, and not on their format, type or shape. Masked
        values, NaN and blank text are all missing, and a cell that has no other gives 0.
        """
        from astrosplit.io.array_cells import cell_prints

        self.check_unchanged()
        try:
            return np.concatenate(
                [np.zeros(0, np.uint64), *map(cell_prints, self.cell_blocks(name))]
            )
        finally:
            self.check_unchanged()

    def cell_blocks(self, name: str) -> Iterator[Any]:
        """A column, some megabytes at a time, as `cell_prints` takes it."""
        yield self.read([name], lambda size: None)[name]

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one cell, in each column of arrays that all have one shape."""
        return {}

    def fields_by(self, spelling: Callable[[str], str]) -> Mapping[str, list[Field]]:
        """The columns under their names, spelt in this way."""
        known = self.__dict__.setdefault("_spellings", {})
        if spelling not in known:
            known[spelling] = _grouped(tuple(self.fields), spelling)
        return known[spelling]

    @property
    def estimated_rows(self) -> int:
        return self.rows

    def windows(self, most_rows: int) -> list[Window]:
        """Stretches of about so many rows that can be read alone; one, in some formats."""
        self.read([], lambda size: None)
        return [Window(0, self.rows)]

    def restrict(self, window: Window) -> None:
        """From now on, `read` and `array_prints` see only these rows."""
        self.first_row, self.rows = window.first_row, window.rows

    def keyword(self, name: str) -> Any:
        """A value from the file's header, or None."""
        value = self.meta.get(name, self.meta.get(name.upper()))
        if isinstance(value, str) and _NUMBER.fullmatch(value):  # some formats store only text
            number = int(value) if value.lstrip("-").isdigit() else float(value)
            return number if str(number) == value else value
        return value if isinstance(value, str | int | float) else None

    @property
    def keywords(self) -> Collection[str]:
        return [str(name).upper() for name in self.meta]

    def has_keyword(self, name: str) -> bool:
        return (self.filename if name.lower() == FILENAME else self.keyword(name)) is not None

    def keyword_column(self, name: str, rows: Array) -> Column:
        """What a keyword, or `filename`, is in these rows."""
        value = self.filename if name.lower() == FILENAME else self.keyword(name)
        return Column(Text.of([str(value)]))[np.zeros(len(rows), np.intp)]

    def is_scalar(self, name: str) -> bool:
        """False if this column is known not to hold one plain value a row."""
        return True

    def place(self, row: int) -> tuple[str, int]:
        """The file that a row is in, and its number there."""
        return self.name, self.first_row + row

    def not_scalar(self, name: str, holds: object) -> ColumnError:
        return ColumnError(
            f"Column {name!r} of {self.name} does not hold one number or text a row ({holds}).",
            "Name a column that does.",
        )


class RowTable(Table):
    """A table whose rows can be dealt out to files, unaltered."""

    format: str  # of those files
    suffix: str

    @abstractmethod
    def write(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        """Write the rows of each side that has a path. `advance` takes the rows passed."""

    @abstractmethod
    def as_astropy(self) -> Any:
        """All rows, for writing in another format."""

    def align(self, aligned: Sequence[str] | None) -> list[str]:
        """Choose the file's other parts that are split with the rows. Returns those left whole."""
        return []

    def align_all(self) -> list[str]:
        """As `align`, with all parts that are as long as the table."""
        return []
