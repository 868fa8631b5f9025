"""The registry of table formats. A format's module is imported when a file first needs it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from astrosplit.io.stored import COMPRESSIONS, StoredFile
from astrosplit.io.table import Table

_START_BYTES = 4096
_TEXT = rb"(\xef\xbb\xbf)?\s*"
# In a folder, files with these suffixes are too often something else.
_VAGUE_SUFFIXES = {".cat", ".json", ".npy", ".npz", ".xlsx", ".xml"}


class Format(NamedTuple):
    """Its module has `tables(file, wanted)` and, if it `saves`, `save(table, path)`."""

    name: str
    module: str  # in this package
    start: bytes  # a pattern for the first bytes. `tables` may still decline, by returning none
    suffixes: str  # the usual one first
    saves: bool = True
    is_binary: bool = False  # a file with its suffix and another start is damaged
    read_only: str = ""  # suffixes of variants that `save` does not write

    @property
    def all_suffixes(self) -> list[str]:
        return f"{self.suffixes} {self.read_only}".split()

    def imported(self) -> Any:
        return import_module(f"astrosplit.io.{self.module}")


# A file is offered to them in this order.
REGISTRY = [
    Format("fits", "fits", rb"SIMPLE  =", ".fits .fit .fts", is_binary=True, read_only=".fz"),
    Format("votable", "votable", _TEXT + rb"(<[?!a-zA-Z]|::[a-z]+::)", ".vot .votable .xml"),
    Format("ecsv", "ecsv", _TEXT + rb"# %ECSV", ".ecsv"),
    Format("ipac", "ipac", _TEXT + rb"[\\|]", ".tbl .ipac"),
    Format("hdf5", "hdf5", rb"\x89HDF", ".h5 .hdf5", is_binary=True),
    Format("parquet", "parquet", rb"PAR1", ".parquet .parq .pq", is_binary=True),
    Format("npy", "numpy_files", rb"\x93NUMPY", ".npy", saves=False, is_binary=True),
    Format("npz", "numpy_files", rb"PK\x03\x04", ".npz", saves=False),
    Format("xlsx", "excel", rb"PK\x03\x04", ".xlsx", saves=False),
    Format("json", "json", _TEXT + rb"(\[\s*[\[\]{]|\{)", ".json .jsonl .ndjson", saves=False),
    Format("sextractor", "sextractor", _TEXT + rb"#\s+1 [A-Z][A-Z_\d]+\s", ".cat", saves=False),
    Format("mrt", "cds", rb"", ".mrt", saves=False),
    Format("csv", "csv", rb"", ".csv", read_only=".tsv"),
]


def tables_in(file: StoredFile, wanted: str | None) -> Sequence[Table]:
    """All, or those with the `wanted` name. The format is told from the content."""
    start, suffix = file.read(0, _START_BYTES).tobytes(), suffix_of(file.path)
    fitting = [own for own in REGISTRY if re.match(own.start, start)]
    named_binary = any(own.is_binary and suffix in own.all_suffixes for own in REGISTRY)
    if named_binary and not any(own.is_binary for own in fitting):
        raise file.damaged(f"it starts with {start[:9]!r}, as no {suffix} file does")
    return next(found for own in fitting if (found := own.imported().tables(file, wanted)))


def is_table_name(name: str) -> bool:
    """Whether a file in a folder should be taken as a table."""
    return _is_table_suffix(suffix_of(name))


@lru_cache
def _is_table_suffix(suffix: str) -> bool:
    return suffix not in _VAGUE_SUFFIXES and any(suffix in own.all_suffixes for own in REGISTRY)


def suffix_of(path: Path | str) -> str:
    """That of the format, in lower case."""
    stem, suffix = os.path.splitext(str(path).lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix
