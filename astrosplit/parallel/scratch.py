"""The working files of a run in partitions. Every worker sees them, whole or not at all."""

from __future__ import annotations

import mmap
import os
import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from astrosplit._core.errors import OutputError
from astrosplit.kernels.text import Text
from astrosplit.parallel.tables import Tables, map_tables, taken, write_tables

ROOMIER = "Set ASTROSPLIT_SCRATCH to a folder that has room, and that every worker sees."
_MAPPED_BYTES = 2**16  # larger arrays are mapped into memory, and read only if they are used
_ALIGNMENT = 64


class ScratchDir:
    """A private folder. It is removed with this object, but not with a worker's copy of it."""

    def __init__(self, parent: str | Path | None) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=".astrosplit-", dir=parent)).absolute()
        except OSError as error:
            where = parent or tempfile.gettempdir()
            raise OutputError(
                f"{where} cannot hold working files: {error.strerror}.", ROOMIER
            ) from error
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}

    def file(self, name: object) -> Path:
        return self.path / str(name)

    @contextmanager
    def writing(self, name: object) -> Iterator[IO[bytes]]:
        draft = self.file(uuid.uuid4().hex)
        with draft.open("wb") as stream:
            yield stream
        os.replace(draft, self.file(name))

    def put(self, name: object, value: Any) -> None:
        large: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            small = buffer.raw().nbytes < _MAPPED_BYTES
            large.extend([] if small else [buffer.raw()])
            return small

        body = pickle.dumps(value, 5, buffer_callback=stays_inside)
        with self.writing(name) as stream:
            pickle.dump((body, [own.nbytes for own in large]), stream, 5)
            for own in large:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                stream.write(own)

    def get(self, name: object) -> Any:
        with self.file(name).open("rb") as stream:
            (body, sizes), large = pickle.load(stream), []
            if sizes:
                at, whole = stream.tell(), mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            for size in sizes:
                at += -at % _ALIGNMENT + size
                large.append(memoryview(whole)[at - size : at])
        return pickle.loads(body, buffers=large)

    def put_rows(self, name: object, tables: Tables, shards: int) -> None:
        """In the order of the column `to`."""
        ordered = {}
        for table, columns in tables.items():
            to = columns["to"].astype(np.min_scalar_type(shards))
            ordered[table] = taken(columns | {"to": to}, to.argsort(kind="stable"))
        with self.writing(name) as stream:
            write_tables(stream, ordered)

    def get_rows(self, name: object, first: int, stop: int) -> Tables:
        """Those for the shards from `first` to before `stop`. No other row is read."""
        tables: Tables = {}
        with open(path := f"{self.path}/{name}", "rb", buffering=0) as stream:
            for table, (starts, columns) in _layout(path).items():
                low, high = (starts[min(shard, len(starts) - 1)] for shard in (first, stop))
                tables[table] = {k: _read(stream, own, low, high) for k, own in columns.items()}
        return tables


class _Stored(NamedTuple):
    """Where a column's values lie in a file. Those of text are its offsets."""

    start: int
    dtype: np.dtype[Any]
    text_start: int | None


@lru_cache(maxsize=1024)
def _layout(path: str) -> dict[str, tuple[list[int], dict[str, _Stored]]]:
    """Of each table, the first row of each shard, and its columns. Every shard needs it."""
    found = dict[str, dict[str, _Stored]]()
    with pa.memory_map(path) as source:
        whole = source.read_buffer()
    batch, tables = pa.ipc.open_file(whole).get_batch(0), map_tables(Path(path))
    for label, cells in zip(batch.schema.names, batch.columns, strict=True):
        column, _, table = label.partition(" ")
        start, *text = (b.address - whole.address if b else 0 for b in cells.values.buffers()[1:])
        values = tables[table][column]
        dtype = np.dtype(np.int64 if text else (values.dtype, values.shape[1:]))
        found.setdefault(table, {})[column] = _Stored(start, dtype, next(iter(text), None))
    return {
        table: (to.searchsorted(np.arange(int(to[-1:].sum()) + 2)).tolist(), found[table])
        for table, to in ((table, own["to"]) for table, own in tables.items())
    }


def _read(stream: Any, column: _Stored, low: int, high: int) -> Any:
    is_text = column.text_start is not None
    values = np.zeros(high - low + (is_text and high > low), column.dtype)
    if len(values):
        stream.seek(column.start + low * column.dtype.itemsize)
        if stream.readinto(values) < values.nbytes:
            raise OSError(f"{stream.name} is too short")
    if column.text_start is None:
        return values
    ends = values if len(values) else np.zeros(1, np.int64)
    text = _Stored(column.text_start, np.dtype(np.uint8), None)
    return Text(_read(stream, text, int(ends[0]), int(ends[-1])), ends - ends[0])


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to the parent
        shutil.rmtree(folder, ignore_errors=True)
