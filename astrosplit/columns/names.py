"""Finds the column that a name means."""

from __future__ import annotations

import re
from functools import lru_cache

from astrosplit._core.errors import ColumnError, MissingColumnError, listing, suggestion
from astrosplit.io.file_rows import FROM_NAME
from astrosplit.io.table import Field, Table


@lru_cache(maxsize=65_536)
def plain(name: str) -> str:
    """A name without letter case, punctuation or a unit in brackets: `R.A. (deg)` is `ra`."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\W*[\[(].*[\])]\s*$", "", name).lower())


@lru_cache(maxsize=65_536)
def leaf(name: str) -> str:
    """The plain name without the struct that holds it: `candidate.ra` is `ra`."""
    parent, _, own = name.rpartition(".")
    return plain(
        own if max(len(parent), len(own)) > 1 and own[:1].isalpha() and " " not in parent else name
    )


def is_row_number(name: str) -> bool:
    """Whether pandas adds a column of this name on saving."""
    return plain(name) in ("", "unnamed0", "index", "level0", "indexlevel0")


def find_field(table: Table, name: str) -> Field | None:
    """The column, else the header keyword, that `name` means. `a|b` means whichever is there."""
    found = _spelt_like(table, name)
    if not found and "|" in name:
        found = [field for part in name.split("|") if (field := find_field(table, part))]
        found = list(dict.fromkeys(found))
    if len(found) > 1:
        raise ColumnError(
            f"{name!r} could mean any of {listing(repr(f.name) for f in found)} in {table.name}.",
            "Give one name exactly, and rename columns that share it.",
        )
    if found:
        return found[0]
    return Field(name) if table.has_keyword(name) else None


def require_field(table: Table, name: str) -> Field:
    field = find_field(table, name)
    if field is None:
        raise no_such_column(table, name)
    return field


def find_composite(table: Table, name: str) -> list[Field] | None:
    """The parts of `field+number`, or the one column of any other name. None if one is absent."""
    whole = "+" not in name or any(field.name == name for field in table.fields)
    parts = [find_field(table, part) for part in ([name] if whole else name.split("+"))]
    return None if None in parts else [part for part in parts if part]


def require_composite(table: Table, name: str) -> list[Field]:
    return find_composite(table, name) or [require_field(table, part) for part in name.split("+")]


def no_such_column(table: Table, name: str) -> MissingColumnError:
    names = [field.name for field in table.fields]
    return MissingColumnError(
        f"There is no column {name!r} in {table.name}.{suggestion(name, names)}",
        f"Name one of its columns: {listing(names, 40)}",
        *[FROM_NAME] * table.whole_files,
    )


def _spelt_like(table: Table, name: str) -> list[Field]:
    for spelling in (str, str.lower, plain):
        wanted = spelling(name.strip())
        if wanted and (found := table.fields_by(spelling).get(wanted)):
            return found
    if table.has_keyword(name):
        return []
    by_id = [field for field in table.fields if field.id.lower() == (name.lower() or "\0")]
    return by_id or table.fields_by(leaf).get(plain(name) or "\0", [])
