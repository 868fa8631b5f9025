"""An IPAC table: columns of fixed width, under names between bars."""

from __future__ import annotations

import re
from itertools import count, pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from astrosplit.io.column_notes import NOTES, add_notes, noted, notes_of
from astrosplit.io.saving import one_value_a_cell, plain_keywords
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import Layout, TextTable, header_and_row, read_head

_START = re.compile(rb"(?:\s*+\\.*+)*+\s*\|.*\|\s+\|\s*(?:[cdfilr][a-z]*\s*\|\s*)+$|\s*\\", re.M)
_KEYWORD = re.compile(r"\\([\w-]+)\s*=\s*(.*)")
_ROW_COUNT = re.compile(rb"(?i)(?<![^\r\n])(\\Rows_?Retri?ei?ved *= *['\"]?)(\d{1,18})")


def tables(file: StoredFile, wanted: str | None) -> list[IpacTable]:
    head = read_head(file)
    is_ipac = _START.match(head.removeprefix(b"\xef\xbb\xbf"))
    return [IpacTable(file, _layout(file, head))] if is_ipac else []


def save(table: Any, path: Path) -> None:
    """A name may hold only 40 letters, digits and `_`, so a keyword keeps any other."""
    table = one_value_a_cell(table)
    for column in table.itercols():
        if column.dtype.kind in "SU" and re.search(
            "[\r\n]", "".join(np.asarray(column, str).ravel())
        ):
            raise ValueError(f"column {column.name!r} holds a line break")
    keywords = {
        k: {"value": " ".join(v.split()) if isinstance(v, str) else v}
        for k, v in plain_keywords(table).items()
    }
    for column in list(table.itercols()):
        name = stem = re.sub(r"\W", "_", column.name, flags=re.ASCII)[:40]
        if name != column.name:
            others = (f"{stem[:34]}_{n}" for n in count(2))
            while name in table.colnames:
                name = next(others)
            keywords[f"{name}__name"] = {"value": quote(column.name, "+/()[]<>")}
            table.rename_column(column.name, name)
        keywords |= {f"{name}__{key}": {"value": own} for key, own in notes_of(column).items()}
    keywords = table.meta.get("keywords", {}) | keywords
    for name in (name for name in keywords if _ROW_COUNT.match(f"\\{name}=0".encode())):
        keywords[name] = {"value": len(table)}
    table.meta = {"comments": table.meta.get("comments", []), "keywords": keywords}
    table.write(path, format="ascii.ipac", overwrite=True)


class IpacTable(TextTable):
    format, suffix = "ipac", ".tbl"
    is_fenced = True

    def load(self, path: Path) -> Any:
        table = super().load(path)
        keywords = table.meta.get("keywords", {})
        for name in table.colnames:
            if first_name := keywords.pop(f"{name}__name", None):
                table.rename_column(name, unquote(str(first_name["value"])))
        add_notes(table, self.fields)
        return table

    def side_header(self, rows: int) -> bytes:
        return _ROW_COUNT.sub(rb"\g<1>%d" % rows, super().side_header(rows))

    def check_last_row(self, start: int, row: int) -> None:
        """A missing value is spelt out, so a whole row reaches its last column."""
        line = self.file.read(start, self.layout.extents[-1][0] + 1).tobytes()
        if len(line) <= self.layout.extents[-1][0] and not re.search(rb"[\r\n]", line):
            raise self.refuse(start, row, "is truncated", "Download or export the file again.")


def _layout(file: StoredFile, head: bytes) -> Layout:
    header = header_and_row(head, "\\|")[0]
    lines = [line.text.rstrip() for line in header if line.text.lstrip().startswith("|")]
    bars = [i for i, letter in enumerate(lines[0] if lines else "") if letter == "|"]
    if len(bars) < 2 or "\t" in lines[0]:
        raise file.damaged("it starts as an IPAC table does, but has no names between bars")
    extents = [(left + 1, right) for left, right in pairwise(bars)]
    names, _, units, nulls = (
        [line[start:stop].strip() for start, stop in extents] for line in [*lines, "", "", ""][:4]
    )
    matches = filter(None, (_KEYWORD.match(line.text) for line in header))
    keywords = {found[1]: found[2].strip().strip("'\"") for found in matches}
    fields = []
    for name, unit in zip((name.strip("- ") for name in names), units, strict=True):
        notes = {key: keywords.pop(f"{name}__{key}", "") for key in ("name", *NOTES.values())}
        fields.append(noted(Field(unquote(notes["name"]) or name, unit), notes))
    stated = _ROW_COUNT.search(head, 0, header[-1].end)
    return Layout(
        fields,
        header[-1].end,
        extents=extents,
        nulls={field.name: null or "null" for field, null in zip(fields, nulls, strict=True)},
        keywords=keywords,
        stated=(int(stated[2]), "its RowsRetrieved") if stated else None,
    )
