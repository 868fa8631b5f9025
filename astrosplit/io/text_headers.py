"""The layouts that ECSV, IPAC, CDS and SExtractor headers declare.

Only the columns' names, units and places are taken here. astropy loads the values.
"""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise

from astrosplit._core.errors import FileError
from astrosplit.io.astropy_header import parse_header
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_layout import BLANKS, HEAD_BYTES, Layout, Line, lines_of, read_head

MOST_COLUMNS = 100_000

_IPAC = re.compile(rb"(?:\s*+\\.*+)*+\s*\|.*\|\s+\|\s*(?:[cdfilr][a-z]*\s*\|\s*)+$|\s*\\", re.M)
_IPAC_KEYWORD = re.compile(r"\\(\w+)\s*=\s*(.*)")
_SEXTRACTOR = re.compile(r"#\s+(\d{1,6}) ([A-Z][\w-]*)(?:\s.*?)?(?:\[([^][]*)\])?\s*")
_SPACED_NUMBERS = re.compile(r"\s*([-+.\d][^\s,;|]*|nan)(\s[^,;|]*)?$")
_CDS_SECTION = re.compile(rb"^Byte-by-byte Description of file:?(.*)", re.I | re.M)
_CDS_RULE = re.compile(rb"^[-=]{40,}[ \t]*\r?\n", re.M)
_CDS_COLUMN = re.compile(
    r" *(\d{1,6})(?: *- *(\d{1,6}))? +[AIFE]\d[\d.]* +(\S+) +(\S+)(?: +\S*?\?=(\S+))?"
)


def declared_layout(file: StoredFile, head: bytes) -> Layout | None:
    """None if the text declares no format."""
    start = head.removeprefix(b"\xef\xbb\xbf")
    if start.lstrip().startswith(b"# %ECSV"):
        return _ecsv(file, head)
    if _IPAC.match(start):
        return _ipac(file, head)
    if re.match(rb"#\s+1 [A-Z][A-Z_\d]+\s", start):
        row = _header_and_row(head, "#")[1]
        if row is None or _SPACED_NUMBERS.match(row.text):
            return _sextractor(file, head)
    if b"yte-by-" in head and _CDS_SECTION.search(head):
        if re.search(rb"^\(End\)", head, re.M):
            raise FileError(
                f"{file.path} describes tables, and holds none.",
                "Name a table's own file, and keep this ReadMe beside it.",
            )
        return _cds(file, head)
    return _described_in_readme(file)


def _header_and_row(head: bytes, marks: str) -> tuple[list[Line], Line | None]:
    """The first lines that start with one of these marks, and the line after them."""
    header: list[Line] = []
    for line in lines_of(head):
        if line.text.lstrip()[0] not in marks:
            return header, line
        header.append(line)
    return header, None


def _ecsv(file: StoredFile, head: bytes) -> Layout:
    comments, names = _header_and_row(head, "#")
    lines = [line.text.lstrip()[1:] for line in comments[1:] if not line.text.startswith("##")]
    header = parse_header(lines, file.path)
    separator = header.get("delimiter", " ")
    fields = [Field(column["name"]) for column in header["datatype"]]
    if names is None or separator not in (" ", ","):
        raise file.damaged(f"no line of column names follows its header in {HEAD_BYTES:,} bytes")
    if names.cells(separator) != [field.name.strip() for field in fields]:
        raise file.damaged(f"its header lists other columns than {names.text[:60]!r}")
    return Layout(
        fields,
        names.end,
        separator.encode(),
        format="ecsv",
        suffix=".ecsv",
        keywords=header["meta"],
        astropy_header=header,
    )


def _ipac(file: StoredFile, head: bytes) -> Layout:
    header = _header_and_row(head, "\\|")[0]
    lines = [line.text.rstrip() for line in header if line.text.lstrip().startswith("|")]
    bars = [i for i, letter in enumerate(lines[0] if lines else "") if letter == "|"]
    if len(bars) < 2 or "\t" in lines[0]:
        raise file.damaged("it starts as an IPAC table does, but has no names between bars")
    extents = [(left + 1, right) for left, right in pairwise(bars)]
    names, _, units, nulls = (
        [line[start:stop].strip() for start, stop in extents] for line in [*lines, "", "", ""][:4]
    )
    fields = [Field(name.strip("- "), unit) for name, unit in zip(names, units, strict=True)]
    keywords = filter(None, (_IPAC_KEYWORD.match(line.text) for line in header))
    return Layout(
        fields,
        header[-1].end,
        extents=extents,
        nulls={field.name: null or "null" for field, null in zip(fields, nulls, strict=True)},
        format="ipac",
        suffix=".tbl",
        keywords={found[1]: found[2].strip().strip("'\"") for found in keywords},
    )


def _sextractor(file: StoredFile, head: bytes) -> Layout:
    """A column whose number is followed by a jump is a vector."""
    header, row = _header_and_row(head, "#")
    columns = list(filter(None, (_SEXTRACTOR.fullmatch(line.text[:1000]) for line in header)))
    numbers = [int(column[1]) for column in columns]
    last = max(len(row.text.split()) if row else 0, *numbers[-1:], 0)
    if numbers != sorted(set(numbers)) or not 0 < last <= MOST_COLUMNS:
        raise file.damaged("its SExtractor header does not number the columns in order")
    fields = [
        Field(column[2] + (f"_{i}" if i else ""), column[3] or "")
        for column, (number, following) in zip(
            columns, pairwise([*numbers, last + 1]), strict=False
        )
        for i in range(following - number)
    ]
    return Layout(fields, header[-1].end, BLANKS, format="sextractor", suffix=".cat")


def _cds(file: StoredFile, head: bytes) -> Layout:
    """The columns stand between the second and the third rule, and the rows after the last."""
    section = _CDS_SECTION.search(head)
    rules = list(_CDS_RULE.finditer(head, section.end() if section else 0))
    listed = head[rules[1].end() : rules[2].start()] if len(rules) > 2 else b""
    columns = list(filter(None, (_CDS_COLUMN.match(line.text) for line in lines_of(listed))))
    extents = [(int(column[1]) - 1, int(column[2] or column[1])) for column in columns]
    if not columns or any(not 0 <= start < stop for start, stop in extents):
        raise file.damaged("its byte-by-byte description lists no columns that can be followed")
    return Layout(
        [Field(column[4], "" if set(column[3]) == {"-"} else column[3]) for column in columns],
        rules[-1].end(),
        extents=extents,
        nulls={column[4]: column[5] for column in columns if column[5]},
        format="mrt",
        suffix=".mrt",
    )


def _described_in_readme(file: StoredFile) -> Layout | None:
    """A CDS table whose header is in the ReadMe beside it. Its sides get that header."""
    path = file.path.with_name("ReadMe")
    if not path.is_file():
        return None
    readme, name = read_head(StoredFile(path)), file.path.name.removesuffix(file.compression)
    sections = list(_CDS_SECTION.finditer(readme))
    for section, end in zip(sections, [*(s.start() for s in sections[1:]), None], strict=False):
        patterns = re.split(r"[\s,]+", section[1].decode(errors="replace"))
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            title = readme.partition(b"\n")[0] + b"\n" + b"=" * 80 + b"\n"
            header = title + readme[section.start() : end]
            layout = _cds(file, header)
            return replace(layout, start=0, header=header[: layout.start])
    return None
