"""Hashes the ids or categories of a dataset."""

from __future__ import annotations

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.dataset import Dataset, Part
from astrosplit.columns.key_text import key_text
from astrosplit.columns.names import find_composite, find_field, no_such_column, require_composite
from astrosplit.columns.repeats import Repeats, find_repeats
from astrosplit.io.arrow import is_utf8, matching
from astrosplit.io.table import Column, Field
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.groupwise import first_row_per_group, histogram, look_up
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.spelling import NUMBER_STYLE, spelling_styles
from astrosplit.kernels.text import Text, concatenate, join, utf8
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.parallel.tables import Columns

HASH_VERSION = "md5-v1"
SEPARATOR = 0x1F
_INVISIBLE = r"(?-i)\xc2\xa0|\xe2\x80[\x80-\x8b\xaf]|\xef\xbb\xbf"  # as UTF-8 bytes
_UNUSUAL = r"[\xcc\xcd]|\xef[\xbc\xbd]"


def salt_prefix(salt: str | None) -> bytes:
    return utf8(salt) + bytes([SEPARATOR]) if salt else b""


def typed_keys(values: Sequence[str]) -> Text:
    """The canonical text of values that the user typed."""
    return key_text(Column(Text.of(values))).text


@dataclasses.dataclass(frozen=True)
class Keys:
    """The hash of each row's value in one column or composite.

    Equal hashes stand for equal values: two that collided would share a side in any case.
    """

    data: Dataset
    name: str
    hashes: Array
    missing: Array
    _dense: tuple[Array, Array, Array] | None = None  # an index into fewer hashes, and their mask
    lookalikes: dict[int, str] = dataclasses.field(default_factory=dict)  # see `_usual_spellings`
    styles: set[int] = dataclasses.field(default_factory=set)  # see `spelling_styles`

    @cached_property
    def numbered(self) -> tuple[Array, Array]:
        """Each row's rank among the distinct values (-1 if missing), and their hashes."""
        if self._dense is None:
            return factorize(self.hashes, self.missing)
        index, table, empty = self._dense
        ranks, distinct = factorize(table, empty | (histogram(index, len(table)) == 0))
        return look_up(ranks, index), distinct

    @property
    def labeling(self) -> Labeling:
        return self.numbered[0], len(self.numbered[1])

    @cached_property
    def first_rows(self) -> Array:
        """The first row of each distinct value."""
        return first_row_per_group(*self.labeling)

    @property
    def names(self) -> Columns:
        """Each distinct value's first `row`, `hash` and `text`, in the order of the rows."""
        first = np.zeros(len(self.hashes), bool)
        first[self.first_rows] = True
        rows = np.flatnonzero(first)
        return {"row": rows, "hash": self.hashes[rows], "text": self.text(rows)}

    def text(self, rows: Array) -> Text:
        """The canonical text at `rows`, which ascend and are not missing."""
        cuts, texts = np.searchsorted(rows, self.data.starts), []
        for i in np.flatnonzero(np.diff(cuts)):
            part = self.data.parts[i]
            own = rows[cuts[i] : cuts[i + 1]] - part.rows.start
            columns = [part.cells(f, own) for f in require_composite(part.table, self.name)]
            texts.append(_joined([key_text(c).text for c in columns], _sentinels(self.data)))
        return concatenate(texts)

    def label(self, row: int) -> str:
        """A row's value as it is stored, for people."""
        part, own = self.data.locate(row)
        fields = require_composite(part.table, self.name)
        return "+".join(part.cells(field, np.array([own])).cell(0) for field in fields)


def read_keys(
    data: Dataset, name: str, salt: str | None, role: str, unknown: tuple[str, ...] = ()
) -> Keys:
    """Hash a column or composite. Its values are missing in the tables that lack it.

    `unknown` are further values that are missing in this column.
    """
    present = [own for part in data.parts if (own := find_composite(part.table, name))]
    for fields in present:
        data.notes.used(role, "+".join(field.name for field in fields))
    if not present:
        table = data.parts[0].table
        absent = next(own for own in [*name.split("+"), name] if not find_field(table, own))
        data.lacks(name, no_such_column(table, absent))

    missing = *data.missing, *unknown
    if (name, salt, missing) not in data.keys:
        source = data.detached()
        source.missing, source.keys = missing, {}
        keys = data.stored(
            (name, salt, missing),
            lambda: dataclasses.replace(_read_keys(source, name, salt), data=None),  # type: ignore[arg-type]
        )
        data.keys[name, salt, missing] = dataclasses.replace(keys, data=source)
    return data.keys[name, salt, missing]


def _read_keys(data: Dataset, name: str, salt: str | None) -> Keys:
    present = [(p, fields) for p in data.parts if (fields := find_composite(p.table, name))]
    if len(present) == len(data.parts) and (repeated := _repeated_values(data, present)):
        index, cells = repeated
        text, rounded = key_text(cells)
        if not np.any(rounded) and text.content.max(initial=0) < 128:  # else rows must be named
            text = _joined([text], _sentinels(data))
            hashed, empty = md5_hashes(text, salt_prefix(salt)), text.empty
            missing = look_up(empty, index) if empty.any() else np.zeros(data.rows, bool)
            dense, styles = (index, hashed, empty), _styles([cells], text)
            return Keys(data, name, look_up(hashed, index), missing, dense, styles=styles)
    keys = Keys(data, name, np.zeros(data.rows, np.uint64), np.ones(data.rows, bool))
    unusual: list[Array] = []
    for part, fields in present:
        unusual += _hash_part(keys, part, fields, salt_prefix(salt))
    if unusual:
        keys.lookalikes.update(_usual_spellings(keys, np.concatenate(unusual), salt_prefix(salt)))
        refuse_lookalikes(keys, keys.lookalikes)
    return keys


def _repeated_values(data: Dataset, present: list[tuple[Part, list[Field]]]) -> Repeats | None:
    if any(len(own) > 1 or part.is_constant(own) for part, own in present):
        return None
    return find_repeats([part.column(own[0]) for part, own in present if len(part)])


def _usual_spellings(keys: Keys, rows: Array, prefix: bytes) -> dict[int, str]:
    """For ids with loose accents or full-width letters: the hash each would have without."""
    rows = np.sort(rows[np.unique(keys.hashes[rows], return_index=True)[1]])
    usual = typed_keys([unicodedata.normalize("NFKC", own) for own in keys.text(rows).tolist()])
    changed = zip(md5_hashes(usual, prefix).tolist(), rows.tolist(), strict=True)
    return {
        own: "row {1} (counting from 0) of {0}".format(*keys.data.place(row))
        for own, row in changed
        if own != keys.hashes[row]
    }


def refuse_lookalikes(keys: Keys, lookalikes: Mapping[int, str]) -> None:
    """Text that looks like another id of the column, but has other bytes, would be another key."""
    rows = np.flatnonzero(np.isin(keys.hashes, np.array(list(lookalikes), np.uint64)))
    if len(rows):
        raise DataError(
            f"{keys.name!r} spells {keys.label(rows[0])!r} in two ways: "
            f"{lookalikes[int(keys.hashes[rows[0]])]} has separate accents or full-width letters.",
            "They would count as two ids. Spell them alike.",
            rows=rows,
        )


def _hash_part(keys: Keys, part: Part, fields: list[Field], prefix: bytes) -> list[Array]:
    """Returns the rows whose text has loose accents or full-width letters."""
    constant, sentinels = part.is_constant(fields), _sentinels(keys.data)
    rows = min(len(part), 1) if constant else len(part)
    columns = [part.cells(f, np.arange(rows)) if constant else part.column(f) for f in fields]
    hashes, missing = keys.hashes[part.rows], keys.missing[part.rows]
    rounded = np.zeros((len(fields), rows), bool)
    unusual: list[Array] = []

    def hash_block(block: slice) -> bool:
        """Whether its text is sound."""
        cells = [key_text(column[block]) for column in columns]
        for k, cell in enumerate(cells):
            if cell.rounded is not None:
                rounded[k, block] = cell.rounded
        text = _joined([cell.text for cell in cells], sentinels)
        md5_hashes(text, prefix, hashes[block])
        missing[block] = text.empty
        if len(keys.styles) < 2:
            keys.styles.update(_styles(columns, text))
        if text.content.max(initial=0) < 128:
            return True
        if (own := matching(text, f"{_INVISIBLE}|{_UNUSUAL}")).any():
            unusual.append(np.flatnonzero(own) + block.start + part.rows.start)
        return is_utf8(text) and not (own.any() and matching(text, _INVISIBLE).any())

    sound = in_parallel(hash_block, blocks(rows))
    if constant:
        hashes[:], missing[:] = hashes[:1], missing[:1]
    for own, column, lost in zip(fields, columns, rounded, strict=True):
        if lost.any():
            raise part.refuse(
                own,
                lost,
                "rounded ids",
                "A float or a spreadsheet dropped their last digits, so they no longer name stars.",
                "Export the ids again as integers or text,",
                ("or leave them out and link by position", "--radius 1arcsec"),
            )
        if not all(sound) and isinstance(text := column.values, Text):
            bad = np.array(["\N{REPLACEMENT CHARACTER}" in cell for cell in text.tolist()])
            if bad.any():
                raise part.refuse(own, bad, "text that is not UTF-8", "Save the file as UTF-8.")
            if (bad := matching(text, _INVISIBLE)).any():
                raise part.refuse(
                    own,
                    bad,
                    "a no-break or invisible space",
                    "It would make another key than a plain space does. Replace it with one.",
                )
    return unusual


def _styles(columns: list[Column], text: Text) -> set[int]:
    as_text = len(columns) == 1 and isinstance(columns[0].values, Text)
    return spelling_styles(text) if as_text else {NUMBER_STYLE}


def _sentinels(data: Dataset) -> list[bytes]:
    return [utf8(text) for text in typed_keys(data.missing).tolist()] if data.missing else []


def _joined(texts: list[Text], sentinels: list[bytes]) -> Text:
    for sentinel in sentinels:
        texts = [text.blanked(text.equals(sentinel)) for text in texts]
    return reduce(lambda first, second: join(first, second, SEPARATOR), texts)
