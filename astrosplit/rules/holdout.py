"""The rule that holds out named instruments, sites or other categories."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from astrosplit._core.arguments import as_values
from astrosplit._core.errors import DataError, RequestError, counted, listing, suggestion
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import SEPARATOR, Keys, read_keys, typed_keys
from astrosplit.columns.names import require_composite
from astrosplit.columns.partitions import Partitions
from astrosplit.io.sequences import to_column
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables
from astrosplit.rules.categories import Categories
from astrosplit.rules.rule import Flags, Linker, Rule
from astrosplit.rules.sides import NO_KEY, TEST, TRAIN, VALIDATION

if TYPE_CHECKING:
    from astrosplit.rules.recipe import Recipe


@dataclass(frozen=True)
class Holdout(Rule):
    """Test on the instruments, or other values of a column, that you name.

    Letter case and spaces in a name do not matter. To let astrosplit choose, use `Categories`.

    Parameters
    ----------
    column : str
        The column or header keyword.
    test : value or list
        The values for the test.
    validation : value or list, optional
        The values for validation.

    Examples
    --------
    >>> import astrosplit as asp
    >>> table = {"instrument": ["ACS", "STIS", "WFC3"]}
    >>> list(asp.split(table, asp.Holdout("instrument", test="WFC3", validation="STIS")).labels)
    ['train', 'validation', 'test']
    """

    column: str
    test: Any = None
    validation: Any = None

    kind: ClassVar[str] = "holdout"
    hashed: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for side in ("test", "validation"):
            object.__setattr__(self, side, _as_names(getattr(self, side)))
        if not self.test:
            raise RequestError(
                f"No value of {self.column!r} is named for the test.",
                ("Name one", f"--hold-out {self.column}=VALUE"),
            )
        both = set(typed_keys(self.test).tolist()) & set(typed_keys(self.validation or ()).tolist())
        if both:
            raise RequestError(
                f"{listing(sorted(both))} cannot be both test and validation.", "Name it once."
            )

    @property
    def description(self) -> str:
        validation = f"; validation {listing(self.validation)}" if self.validation else ""
        return f"{self.column}: test {listing(self.test)}{validation}"

    @property
    def names_validation(self) -> bool:
        return bool(self.validation)

    @property
    def dependency(self) -> str:
        return self.column

    def flags(self, before: Sequence[Rule]) -> Flags:
        names = {"hold_out": self.test, "validate_on": self.validation}
        return {flag: f"{self.column}={_csv(values)}" for flag, values in names.items() if values}

    def linker(
        self, rows: Partitions, recipe: Recipe, remembered: Parts[Tables] | None
    ) -> Linker | None:
        return Categories(self.column).linker(rows, recipe, None)

    def needs(self, table: Table) -> list[Field]:
        return require_composite(table, self.column)

    def decide(self, data: Dataset) -> Array:
        keys = read_keys(data, self.column, None, "category")
        labels, distinct = keys.numbered
        codes = np.full(len(distinct), TRAIN, np.uint8)
        for side, names in ((TEST, self.test), (VALIDATION, self.validation or ())):
            texts = self._key_texts(data, names)
            hashes = md5_hashes(Text.of(texts))
            own = np.isin(distinct, hashes)
            stray = np.isin(distinct, md5_hashes(Text.of(f"{t}." for t in texts))) & ~own
            if stray.any():
                rows = np.flatnonzero(np.isin(labels, np.flatnonzero(stray)))
                raise DataError(
                    f"{self.column!r} also holds {keys.label(rows[0])!r}, which would "
                    "not be held out.",
                    "Name it too, or correct its spelling.",
                    rows=rows + data.first_row,
                )
            codes[own] = side
            for name, found in zip(names, np.isin(hashes, distinct), strict=True):
                if not (found or data.continues):
                    data.lacks((self, name), _unknown(keys, name))
        return look_up(np.append(codes, np.uint8(NO_KEY)), labels)

    def _key_texts(self, data: Dataset, names: Sequence[str]) -> list[str]:
        composite = len(self.needs(data.parts[0].table)) > 1
        parts = (name.split("+") if composite else [name] for name in names)
        return [chr(SEPARATOR).join(typed_keys(own).tolist()) for own in parts]


def _csv(values: Sequence[str]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="").writerow(values)
    return stream.getvalue()


def _as_names(given: Any) -> tuple[str, ...] | None:
    """Text as typed, and other values as their canonical text."""
    names = []
    for value in as_values(given):
        if isinstance(value, tuple):
            value = "+".join(_as_names(value) or ())
        cell = None if isinstance(value, str) else to_column([value])
        names.append(key_text(cell).text.item(0) if cell else str(value))
    return tuple(names) or None


def _unknown(keys: Keys, name: str) -> DataError:
    codes, distinct = keys.numbered
    rows, firsts = histogram(codes, len(distinct)), keys.first_rows
    commonest = np.argsort(-rows, kind="stable")[:1000]
    labels = [keys.label(firsts[i]) for i in commonest]
    held = (
        f"{label} ({counted(rows[i], 'row')})" for label, i in zip(labels, commonest, strict=True)
    )
    return DataError(
        f"No row has {keys.name} {name!r}.{suggestion(name, labels)}",
        f"Name one of its {len(distinct):,} values: {listing(held, 30)}",
    )
