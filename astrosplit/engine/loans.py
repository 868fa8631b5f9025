"""A column that only some tables have holds for the rows of the same id in the others.

If each id has one value, the others borrow it. If an id has many, as the times of a light curve
do, the others get a blank, and their rows then follow those that have the column.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import MissingColumnError, listing
from astrosplit.auditing.identical import fingerprints
from astrosplit.calibration.dependencies import dependency_fields
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.hours import partners_of_time
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import find_composite, require_composite
from astrosplit.columns.table_choice import Needs
from astrosplit.io.extended import with_columns
from astrosplit.io.table import Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.text import Text
from astrosplit.parallel.tables import Columns, stacked_columns, taken
from astrosplit.rules.recipe import Recipe

_WINDOW_ROWS = 1_000_000


class Want(NamedTuple):
    needs: Needs
    decides: bool = False  # whether a rule needs it
    one_will_do: bool = False  # if any input has it

    def in_table(self, table: Table) -> list[Field]:
        with suppress(MissingColumnError):
            fields = self.needs(table)
            return [*fields, *(own for one in fields for own in partners_of_time(table, one))]
        return []


@dataclass(frozen=True, eq=False)
class Loan:
    want: Want
    fields: Sequence[Field]
    id: str | None  # None if it goes row for row
    values: Columns | None  # for each `key`, which ascend; None for a blank
    lenders: Sequence[int]
    words: str

    def given_to(self, table: Table) -> Table:
        if self.want.in_table(table) or (self.id and not find_composite(table, self.id)):
            return table
        added = {field: partial(self._column, k) for k, field in enumerate(self.fields)}
        return with_columns(table, added, blank=self.values is None)

    def _column(self, k: int, table: Table) -> Column:
        if self.values is None:
            return Column(np.full(table.rows, np.nan))
        keys = _keys(Dataset([table], lambda _: (), most_rows=None), self.id)
        at = np.searchsorted(self.values["key"][:-1], keys)
        absent = (self.values["key"][at] != keys) | self.values[f"null {k}"][at]
        return Column(self.values[f"values {k}"][at], absent)


def has_id(table: Table, name: str) -> bool:
    """As a column: every file has a `filename`."""
    return bool(found := find_composite(table, name) or []) and {*found} <= {*table.fields}


def wants_of(recipe: Recipe, also: str | None) -> list[Want]:
    options, sources = recipe.report_options, recipe.sources
    wants = [Want(rule.needs, True) for rule in recipe.rules if rule is not sources]
    needs: list[Needs] = [
        *(partial(dependency_fields, name=name, options=options) for name in recipe.acted_on),
        *(partial(require_composite, name=n) for n in (recipe.stratify, also) if n),
        *(partial(require_composite, name=n) for n in (options.classes, *options.cover) if n),
        *([sources.extents.fields] if sources and sources.extents else []),
    ]
    if sources:
        wants.append(Want(sources.position_columns.fields, one_will_do=not recipe.buffer_deg))
    return wants + list(map(Want, needs))


def plan_loan(want: Want, tables: Sequence[Table], mains: int, recipe: Recipe) -> Loan | None:
    """The first `mains` tables may borrow, and all may lend.

    A loan has no fields if the values vary within an id, and a blank would not do.
    """
    having = [i for i, table in enumerate(tables) if want.in_table(table)]
    lacking = [table for i, table in enumerate(tables[:mains]) if i not in having]
    ids = recipe.sources.ids if recipe.sources else ()
    if not (having and lacking) or (want.one_will_do and having[0] < mains):
        return None
    fields, borrower = want.in_table(tables[having[0]]), lacking[0]
    having = [i for i in having if len(want.in_table(tables[i])) == len(fields)]
    for name in [*(own for own in ids if find_composite(borrower, own)), None]:
        lenders = [i for i in having if name and has_id(tables[i], name)]
        if name is None and mains == 1 and not any(has_id(tables[having[0]], own) for own in ids):
            lenders = having[: _count(tables[having[0]]) == _count(borrower)]
        if not lenders:
            continue
        values = _one_value_each([tables[i] for i in lenders], want, name, recipe)
        if values is None and not (want.decides and all(_is_unique(t, name) for t in lacking)):
            return Loan(want, [], name, None, lenders, "")
        if values and not any(
            np.isin(_keys(d, name), values["key"]).any() for d in _read(borrower)
        ):
            continue
        who, what = listing((t.name for t in lacking), 3), listing(own.name for own in fields)
        whose = listing((tables[i].name for i in lenders), 3)
        words = f"{who} took {what} from {whose}, {f'by {name}' if name else 'row for row'}."
        if values is None:
            words = f"{who} has no {what}, so each row goes where its source's rows in {whose} go."
        return Loan(want, fields, name, values, lenders, words)
    return None


def _read(table: Table, needs: Needs = lambda table: ()) -> Iterator[Dataset]:
    for window in (own for own in table.windows(_WINDOW_ROWS) if own.rows):
        (part := copy.copy(table)).restrict(window)
        (data := Dataset([part], needs, most_rows=None)).load(needs)
        yield data


def _count(table: Table) -> int:
    return sum(window.rows for window in table.windows(_WINDOW_ROWS))


def _keys(data: Dataset, name: str | None) -> Array:
    """The hash of each row's id, or 0; or else its number."""
    if name is None:
        return (np.arange(data.rows) + data.parts[0].table.first_row + 1).astype(np.uint64)
    keys = read_keys(data, name, None, "id")
    return np.where(keys.missing, np.uint64(0), keys.hashes)


def _is_unique(table: Table, name: str | None) -> bool:
    """A table that repeats its ids may be measurements too, whose time has an unusual name."""
    keys = np.concatenate([np.zeros(0, np.uint64), *(_keys(own, name) for own in _read(table))])
    return not table.whole_files and len(np.unique(keys[keys > 0])) == np.count_nonzero(keys)


def _one_value_each(
    tables: Sequence[Table], want: Want, name: str | None, recipe: Recipe
) -> Columns | None:
    """None if the rows of some id differ."""

    def distinct(own: Columns) -> Columns | None:
        _, firsts, codes = np.unique(own["key"], return_index=True, return_inverse=True)
        return taken(own, firsts) if (own["print"][firsts][codes] == own["print"]).all() else None

    pieces: list[Columns] = []
    for data in (data for table in tables for data in _read(table, want.in_table)):
        data.missing, (part,) = recipe.missing or (), data.parts
        columns = list(map(part.column, want.in_table(part.table)))
        own: Columns = {
            "key": _keys(data, name),
            "print": mixed(*(fingerprints(c, False) for c in columns)),
        }
        for k, column in enumerate(columns):
            own[f"values {k}"] = column.values
            own[f"null {k}"] = np.zeros(data.rows, bool) if column.null is None else column.null
        if (piece := distinct(taken(own, own["key"] > 0))) is None:
            return None
        pieces.append(piece)
    for text in {k for own in pieces for k in own if isinstance(own[k], Text)}:
        for own in (own for own in pieces if not isinstance(own[text], Text)):
            own[text] = key_text(Column(own[text])).text
    return distinct(stacked_columns(pieces)) if pieces else {"key": np.zeros(0, np.uint64)}
