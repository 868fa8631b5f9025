"""An ECSV table: CSV under a YAML header."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.io.astropy_header import Header, described, parse_header
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field
from astrosplit.io.text_table import (
    BLANKS,
    HEAD_BYTES,
    Layout,
    TextTable,
    header_and_row,
    read_head,
)


def tables(file: StoredFile, wanted: str | None) -> list[EcsvTable]:
    comments, names = header_and_row(read_head(file), "#")
    lines = [line.text.lstrip()[1:] for line in comments[1:] if not line.text.startswith("##")]
    header = parse_header(lines, file.path)
    separator = header.get("delimiter", " ")
    fields = [Field(column["name"]) for column in header["datatype"]]
    if names is None or separator not in (" ", ","):
        raise file.damaged(f"no line of column names follows its header in {HEAD_BYTES:,} bytes")
    if names.cells(separator.replace(" ", BLANKS)) != [field.name.strip() for field in fields]:
        raise file.damaged(f"its header lists other columns than {names.text[:60]!r}")
    layout = Layout(fields, names.end, separator, keywords=header["meta"])
    return [EcsvTable(file, layout, header)]


def save(table: Any, path: Path) -> None:
    table.write(path, format="ascii.ecsv", overwrite=True)


class EcsvTable(TextTable):
    format, suffix = "ecsv", ".ecsv"

    def __init__(self, file: StoredFile, layout: Layout, header: Header) -> None:
        super().__init__(file, layout)
        self.fields = described(layout.fields, header)
        self._subtypes = {own["name"]: str(own.get("subtype", "")) for own in header["datatype"]}

    def is_scalar(self, name: str) -> bool:
        return "[" not in self._subtypes.get(name, "")

    def cell_blocks(self, name: str) -> Iterator[Any]:
        if self.is_scalar(name):
            yield from super().cell_blocks(name)
            return
        is_single = self._subtypes[name].startswith("float32")
        number = (lambda word: float(np.float32(word))) if is_single else float
        for text in self.text_blocks(name):
            try:
                cells = [json.loads(c or "[]", parse_float=number) for c in text.tolist()]
            except (ValueError, RecursionError) as error:
                raise self.file.damaged(f"a cell of {name!r} is no array") from error
            yield np.fromiter(cells, object, len(cells))
