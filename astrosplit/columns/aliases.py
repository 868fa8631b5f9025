"""Tables that say which ids name one object."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from astrosplit._core.errors import MissingColumnError, RequestError, listing
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.keys import read_keys, typed_keys
from astrosplit.columns.names import is_row_number, plain
from astrosplit.io.inputs import absolute, expand
from astrosplit.io.table import Field, Table
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import connect
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text, concatenate

IN_MEMORY = "TABLE"  # what recipes before 0.3.0 record of a table that was no file


@dataclass(frozen=True, eq=False)
class Held:
    """A table in memory, in a rule that has to be hashable."""

    table: Any


@dataclass(frozen=True)
class Aliases:
    """Every name, in the order of its hash, and the object that it names."""

    hashes: Array  # without salt
    objects: Array
    count: int
    text: Text

    def objects_of(self, hashes: Array) -> Array:
        """The object that each unsalted hash names, or -1."""
        at = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[at] == hashes, self.objects[at], np.int32(-1))


def alias_source(given: Any) -> str | Held:
    if isinstance(given, Held) or (isinstance(given, str) and given == IN_MEMORY):
        return given
    return absolute(given) if isinstance(given, str | os.PathLike) else Held(given)


def read_aliases(sources: Sequence[str | Held], missing: Sequence[str]) -> Aliases:
    """Each line links its two cells, and chains of lines make one object."""
    if IN_MEMORY in sources:
        raise RequestError(
            "This recipe took its aliases from a table in memory, which it cannot record.",
            ("Give them again", "--aliases FILE"),
        )
    sides: tuple[list[Text], list[Text]] = [], []
    for item in expand([getattr(source, "table", source) for source in sources], repeats=True):
        table = Dataset([item], _two_columns, missing, per_file=False)
        fields = _two_columns(table.parts[0].table)
        both = [read_keys(table, field.name, None, "alias") for field in fields]
        rows = np.flatnonzero(~(both[0].missing | both[1].missing))
        for side, keys in zip(sides, both, strict=True):
            # With no header, the first line of aliases passes for one.
            side += [typed_keys([keys.name]), keys.text(rows)]
    text = concatenate([*sides[0], *sides[1]])
    names, hashes = factorize(md5_hashes(text))
    objects, count = connect(len(hashes), *names.reshape(2, -1))
    return Aliases(hashes, objects, count, text[first_row_per_group(names, len(hashes))])


def _two_columns(table: Table) -> list[Field]:
    fields = list(table.fields)
    fields = fields if len(fields) == 2 else [f for f in fields if not is_row_number(f.name)]
    usual = [field for field in fields if plain(field.name) in ("name", "mainid", "id", "alias")]
    resolved = [field for field in fields if field.name in ("name", "main_id")]
    fields = next((own for own in (resolved, usual) if len(own) == 2), fields)
    if len(fields) != 2:
        raise MissingColumnError(
            f"An alias table has two columns, and {table.name} has {len(fields)}: "
            f"{listing(field.name for field in fields)}.",
            "Keep the two whose ids name the same object.",
        )
    return fields
