"""A SExtractor catalogue: numbers between blanks, under a numbered list of columns."""

from __future__ import annotations

import re
from itertools import pairwise

from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import BLANKS, Layout, TextTable, header_and_row, read_head

MOST_COLUMNS = 100_000

_COLUMN = re.compile(r"#\s+(\d{1,6}) ([A-Z][\w-]*)(?:\s.*?)?(?:\[([^][]*)\])?\s*")
_SPACED_NUMBERS = re.compile(r"\s*([-+.\d][^\s,;|]*|nan)(\s[^,;|]*)?$")


class SextractorTable(TextTable):
    format, suffix = "sextractor", ".cat"


def tables(file: StoredFile, wanted: str | None) -> list[SextractorTable]:
    """A column whose number is followed by a jump is a vector."""
    header, row = header_and_row(read_head(file), "#")
    if row and not _SPACED_NUMBERS.match(row.text):
        return []
    columns = list(filter(None, (_COLUMN.fullmatch(line.text[:1000]) for line in header)))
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
    return [SextractorTable(file, Layout(fields, header[-1].end, BLANKS))]
