"""Finds test rows, or test files, whose content also stands in development."""

from __future__ import annotations

from collections import Counter

import numpy as np

from astrosplit.auditing.leaks import KeyedRows, Overlap, compare_sides
from astrosplit.columns.copies import EQUAL, SAME_FILE
from astrosplit.columns.dataset import Dataset, stacked
from astrosplit.columns.key_text import key_text
from astrosplit.columns.names import is_row_number, plain
from astrosplit.columns.numbers import as_numbers
from astrosplit.columns.partitions import Partitions
from astrosplit.io.arrow import matching
from astrosplit.io.table import Column, Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import merge_groups
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text
from astrosplit.parallel.executor import Parts

_EXACT, _SINGLE, _VECTOR = range(3)  # how a column is compared: the second at float32 precision


def identical_rows(
    rows: Partitions, outcomes: Parts[Array], suspects: Parts[Array], ignored: str | None
) -> Overlap | None:
    """Of the rows among `suspects` that are equal in every common column; None if there are none.

    The most varied column is compared first, since it clears most suspects.
    """
    tables = [own for some in rows.map("Comparing rows", _plain_names) for own in some]
    skipped = {*filter(is_row_number, tables[0]), plain(ignored or "")}
    names = [name for name in tables[0] if name not in skipped and all(name in t for t in tables)]
    if not names:
        rows.notes.not_checked.append("Identical rows: the inputs have no column in common.")
    if not (names and any(rows.executor.map("Comparing rows", np.any, suspects))):
        return None
    kinds = {name: _VECTOR if not all(own[name] for own in tables) else _EXACT for name in names}
    scalars, variety = [name for name in names if kinds[name] != _VECTOR], Counter[str]()
    for found in rows.map("Comparing rows", _precisions, scalars, suspects):
        for name, (single, distinct) in found.items():
            kinds[name], variety[name] = max(kinds[name], single), variety[name] + distinct
    for compared in [[name] for name, _ in variety.most_common(len(names) > 1)] + [names]:
        keyed = rows.data.then(_row_prints, {name: kinds[name] for name in compared}, suspects)
        overlap = compare_sides(rows.executor, keyed, outcomes)
        suspects = overlap.suspects.then(np.logical_and, suspects)
        if not overlap.torn_groups:
            break
    return overlap


def identical_pictures(rows: Partitions, outcomes: Parts[Array]) -> dict[str, Overlap | None]:
    """Of the rows that list one file, and of those that have equal pixels."""
    found: dict[str, Overlap | None] = {}
    for kind, space in (("same-file", SAME_FILE), ("identical-pixels", EQUAL)):
        if names := rows.copies().get(space):
            codes, distinct = factorize(names["hash"])
            labels, _ = merge_groups(rows.count, [(names["row"], (codes, len(distinct)))])
            keys = Parts.of(np.split(labels.astype(np.uint64), rows.starts[1:-1]))
            keyed = keys.then(lambda own: (*factorize(own), None))
            found[kind] = compare_sides(rows.executor, keyed, outcomes)
    return found


def _fields(table: Table) -> dict[str, Field]:
    return {plain(field.name): field for field in table.fields}


def _plain_names(data: Dataset) -> list[dict[str, bool]]:
    """For each table, its columns and whether each is a scalar."""
    return [{k: p.table.is_scalar(f.name) for k, f in _fields(p.table).items()} for p in data]


def _precisions(data: Dataset, names: list[str], suspects: Array) -> dict[str, tuple[int, int]]:
    """How each column must be compared, and how many distinct values a sample of it has."""
    data.load(lambda table: [_fields(table)[name] for name in names])
    some, found = (rows := np.flatnonzero(suspects))[:: max(1, len(rows) // 20_000)], {}
    for name in names:
        cells = _cells(data, some, name)
        single = any(getattr(own.values, "dtype", None) == np.float32 for own in cells)
        prints = stacked([fingerprints(own, single) for own in cells])
        found[name] = _SINGLE if single else _EXACT, len(np.unique(prints))
    return found


def _row_prints(data: Dataset, kinds: dict[str, int], suspects: Array) -> KeyedRows:
    rows, labels = np.flatnonzero(suspects), np.full(data.rows, -1, np.int32)
    prints = np.zeros(len(rows), np.uint64)
    data.load(lambda table: [_fields(table)[name] for name in kinds if kinds[name] != _VECTOR])
    for name, kind in kinds.items():
        if kind == _VECTOR:
            own = stacked([p.table.array_prints(_fields(p.table)[name].name) for p in data])[rows]
        else:
            own = stacked([fingerprints(c, kind == _SINGLE) for c in _cells(data, rows, name)])
        prints = mixed(prints, own)
    labels[rows], keys = factorize(prints)
    return labels, keys, None


def _cells(data: Dataset, rows: Array, name: str) -> list[Column]:
    found = []
    for part in data:
        first, last = np.searchsorted(rows, [part.rows.start, part.rows.stop])
        found.append(part.column(_fields(part.table)[name])[rows[first:last] - part.rows.start])
    return found


def fingerprints(column: Column, coarse: bool) -> Array:
    """Equal for equal values, whichever format held them. `coarse` rounds numbers to float32."""
    kind = "U" if isinstance(column.values, Text) else column.values.dtype.kind
    if kind in "bM":
        return md5_hashes(key_text(column).text)
    values, unreadable = as_numbers(column)
    as_text = (np.abs(values) >= 2**53) & (kind != "f")
    if kind == "U" and as_text.any():
        assert isinstance(column.values, Text)
        as_text &= ~matching(column.values, "[.e]")
    rows = np.flatnonzero(as_text if unreadable is None else as_text | unreadable)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32 if coarse else np.float64).astype(np.float64) + 0
    prints = np.where(np.isnan(values), np.nan, values).view(np.uint64)
    prints[rows] = md5_hashes(key_text(column[rows]).text)
    return prints
