"""A table with a byte-by-byte description: in its own file (MRT), or in the ReadMe beside it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from fnmatch import fnmatchcase

from astrosplit._core.errors import FileError
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import Layout, TextTable, lines_of, read_head

_SECTION = re.compile(rb"^Byte-by-byte Description of file:?(.*)", re.I | re.M)
_RULE = re.compile(rb"^[-=]{40,}[ \t]*\r?\n", re.M)
_COLUMN = re.compile(
    r" *(\d{1,6})(?: *- *(\d{1,6}))? +[AIFE]\d[\d.]* +(\S+) +(\S+)(?: +\S*?\?=(\S+))?"
)


def tables(file: StoredFile, wanted: str | None) -> list[CdsTable]:
    head = read_head(file)
    if not (b"yte-by-" in head and _SECTION.search(head)):
        return _described_in_readme(file)
    if re.search(rb"^\(End\)", head, re.M):
        raise FileError(
            f"{file.path} describes tables, and holds none.",
            "Name a table's own file, and keep this ReadMe beside it.",
        )
    return [CdsTable(file, _layout(file, head))]


class CdsTable(TextTable):
    format, suffix = "mrt", ".mrt"


class ReadMeTable(CdsTable):
    """Its sides get its part of the ReadMe as their header, which makes them MRT files."""

    def __init__(self, file: StoredFile, description: bytes, records: int | None) -> None:
        layout = _layout(file, description)
        stated = None if records is None else (records, "the ReadMe's File Summary")
        super().__init__(file, replace(layout, start=0, stated=stated))
        self._header, self.suffix = description[: layout.start], CdsTable.suffix + file.compression

    def side_header(self, rows: int) -> bytes:
        return self._header


def _layout(file: StoredFile, head: bytes) -> Layout:
    """The columns stand between the second and the third rule, and the rows after the last."""
    section = _SECTION.search(head)
    rules = list(_RULE.finditer(head, section.end() if section else 0))
    listed = head[rules[1].end() : rules[2].start()] if len(rules) > 2 else b""
    columns = list(filter(None, (_COLUMN.match(line.text) for line in lines_of(listed))))
    extents = [(int(column[1]) - 1, int(column[2] or column[1])) for column in columns]
    if not columns or any(not 0 <= start < stop for start, stop in extents):
        raise file.damaged("its byte-by-byte description lists no columns that can be followed")
    return Layout(
        [Field(column[4], "" if set(column[3]) == {"-"} else column[3]) for column in columns],
        rules[-1].end(),
        extents=extents,
        nulls={column[4]: column[5] for column in columns if column[5]},
    )


def _described_in_readme(file: StoredFile) -> list[CdsTable]:
    path = file.path.with_name("ReadMe")
    if not path.is_file():
        return []
    readme, name = read_head(StoredFile(path)), file.path.name.removesuffix(file.compression)
    sections = list(_SECTION.finditer(readme))
    for section, end in zip(sections, [*(s.start() for s in sections[1:]), None], strict=False):
        patterns = re.split(r"[\s,]+", section[1].decode(errors="replace"))
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            title = readme.partition(b"\n")[0] + b"\n" + b"=" * 80 + b"\n"
            summary = rb"(?m)^ ?%s +\d+ +(\d{1,18})\s" % re.escape(os.fsencode(name))
            count = re.search(summary, readme[: sections[0].start()])
            description = title + readme[section.start() : end]
            return [ReadMeTable(file, description, int(count[1]) if count else None)]
    return []
