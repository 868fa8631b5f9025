"""The distinct names in a column, as they are spelt there."""

from __future__ import annotations

from typing import Any

import numpy as np

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import DataError
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import require_field
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.text import Text
from astrosplit.releases.evidence import first_of_each


def stored_names(items: list[Any], column: str, missing: Any, hdu: str | int | None) -> list[str]:
    """In order of appearance. Cells are missing or refused as they are for a split by that id."""
    data = Dataset(
        items,
        lambda table: [require_field(table, column)],
        [str(value) for value in as_tuple(missing)],
        None if hdu is None else str(hdu),
    )
    absent, names = read_keys(data, column, None, "id").missing, []
    for part in data:
        cells = part.column(require_field(part.table, column))[np.flatnonzero(~absent[part.rows])]
        text = cells.values if isinstance(cells.values, Text) else key_text(cells).text
        first_rows = first_of_each(md5_positions(text))
        names += [name.strip("\0 ") for name in text[first_rows].tolist()]
    if not names:
        raise DataError(f"Every cell of {column!r} is empty.", "Name the column of object names.")
    return list(dict.fromkeys(names))
