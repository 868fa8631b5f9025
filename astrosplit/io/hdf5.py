"""A table in an HDF5 file: a dataset of records, or a group of equally long datasets."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from astrosplit._core.errors import AstrosplitError, FileError
from astrosplit._core.progress import Advance
from astrosplit.io.astropy_header import described, parse_header
from astrosplit.io.conversion import astropy_reading
from astrosplit.io.sequences import to_column
from astrosplit.io.stored import UNPACKED_BYTES, Companion, ReloadedTable, StoredFile, chosen_tables
from astrosplit.io.table import BLOCK_BYTES, Column, Field, Window, even_windows
from astrosplit.kernels.arrays import MAX_ROWS, Array
from astrosplit.kernels.threads import blocks

_HEADER = ".__table_column_meta__"  # after the name of a table that astropy wrote
_ROWS_OF_ANY_LENGTH = 256  # read at once from a dataset of variable-length arrays
_MOST_GROUPS = 100  # more are objects, and are not also offered as a table each
_STORAGE = ("compression", "compression_opts", "shuffle", "fletcher32")


def tables(file: StoredFile, wanted: str | None) -> list[Hdf5File]:
    """One for each length of the datasets in a group, the usual ones first."""
    from astrosplit.io.hdf5_objects import find_objects

    with opened(file) as root:
        objects = [own] if wanted is None and (own := find_objects(file, root)) else []
        if objects and objects[0].rows > _MOST_GROUPS and objects[0].fields[1:]:
            return [*objects]
        datasets: dict[str, Any] = {}
        root.visititems(lambda name, node: _note(file, datasets, name, node))
        lengths = {name: len(own) for name, own in datasets.items()}
        found = [(n, [n]) for n, own in datasets.items() if own.dtype.names and own.ndim == 1]
        groups: dict[str, list[str]] = {}
        for name in (name for name, own in datasets.items() if not own.dtype.names or own.ndim > 1):
            groups.setdefault(name.rpartition("/")[0] or "/", []).append(name)
        others = []
        for group, names in groups.items():
            usual = Counter(lengths[name] for name in names if datasets[name].ndim == 1)
            ranked = dict(usual.most_common()) | dict.fromkeys(map(lengths.get, names), 0)
            each = [(group, [name for name in names if lengths[name] == n]) for n in ranked]
            found += each[: bool(usual)]
            others += each[bool(usual) :]
        named = [((own[0], f"/{own[0]}"), own) for own in found + others]
        chosen = chosen_tables(file, named, wanted) if named or not objects else []
        return [*objects, *(Hdf5Table(file, root, *own, lengths) for own in chosen)]


def save(table: Any, path: Path) -> None:
    table.write(str(path), format="hdf5", path="data", serialize_meta=True, overwrite=True)


def _note(file: StoredFile, datasets: dict[str, Any], name: str, node: Any) -> None:
    if "pandas_type" in node.attrs:
        raise FileError(
            f"{file.path} is in pandas' own HDF5 layout, which holds no plain columns.",
            "Load it with pandas.read_hdf and give the frame to asp.split, or save it as Parquet.",
        )
    if isinstance(node, h5py.Dataset) and node.shape and not name.endswith(_HEADER):
        datasets[name] = node


class Hdf5File(ReloadedTable):
    """A side has all of the file, but for the rows of other sides."""

    format, suffix, holds_arrays = "hdf5", ".h5", True
    members: Sequence[str] = ()  # the datasets that are split

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        with opened(self.file) as root, ExitStack() as stack:
            # Through Python's files, a full disk is an OSError, and not a crash in the library.
            streams = {side: stack.enter_context(path.open("w+b")) for side, path in paths.items()}
            files = {side: stack.enter_context(h5py.File(s, "w")) for side, s in streams.items()}
            self._objects = self.side_of_objects(sides)
            self._copy_group(root, files, sides, {root["/"]: "/"})
        advance(self.rows)

    def side_of_objects(self, sides: Array) -> Mapping[str, int]:
        """The groups that go whole to one side."""
        return {}

    def _copy_group(
        self, group: Any, targets: Mapping[int, Any], sides: Array, copied: dict[Any, str]
    ) -> None:
        """`copied` has the first name of each node: a second name must not copy it whole."""
        split = [group.file[name] for name in [*self.members, *self.aligned]]
        self._copy_attributes(group, list(targets.values()))
        for name in group:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                raise FileError(
                    f"{name!r} in {self.name} is a link to {link.filename}, which cannot be split "
                    "with it, and would reach every side whole.",
                    "Copy its data into this file,",
                    ("or write only the sides of the rows", "--labels-only"),
                )
            node = group[name] if isinstance(link, h5py.HardLink) else None
            if node is None or node in copied:
                for target in targets.values():
                    target[name] = link if node is None else target.file[copied[node]]
                continue
            if (side := self._objects.get(node.name)) is not None:
                if side in targets:
                    group.copy(name, targets[side], expand_soft=True, expand_external=True)
                continue
            copied[node] = node.name
            if node in split:
                self._split_dataset(node, name, targets, sides)
            elif isinstance(node, h5py.Group):
                made = {side: target.create_group(name) for side, target in targets.items()}
                self._copy_group(node, made, sides, copied)
            else:
                for target in targets.values():
                    group.copy(name, target)

    def _check_written(self, dataset: Any) -> None:
        if dataset.nbytes * (1 - _written_share(dataset)) > UNPACKED_BYTES:
            raise FileError(
                f"Over {UNPACKED_BYTES / 2**30:g} GiB of {dataset.name} in {self.name} were never "
                "written. That is the limit for fill values that must be copied or compared.",
                "Save the file without that dataset,",
                ("or split without reading it", "--labels-only --no-pixels"),
            )

    def _split_dataset(
        self, dataset: Any, name: str, targets: Mapping[int, Any], sides: Array
    ) -> None:
        self._check_written(dataset)
        made, filled = {}, dict.fromkeys(targets, 0)
        for side, target in targets.items():
            shape = (int(np.count_nonzero(sides == side)), *dataset.shape[1:])
            storage = {}
            if dataset.chunks and all(shape):
                storage = {option: getattr(dataset, option) for option in _STORAGE}
                storage["chunks"] = tuple(map(min, dataset.chunks, shape))
            made[side] = target.create_dataset(name, shape, dataset.dtype, **storage)
        self._copy_attributes(dataset, list(made.values()))
        for block in blocks(self.rows, _block_rows(dataset)):
            rows = dataset[block]
            for side, target in made.items():
                own = rows.take(np.flatnonzero(sides[block] == side), axis=0)
                if len(own):
                    target.write_direct(own, dest_sel=np.s_[filled[side] : filled[side] + len(own)])
                filled[side] += len(own)
        for side, target in made.items():
            if "NROWS" in target.attrs:  # PyTables
                target.attrs.modify("NROWS", filled[side])

    def _copy_attributes(self, node: Any, targets: list[Any]) -> None:
        for name in node.attrs:
            kind = node.attrs.get_id(name)
            if kind.get_type().detect_class(h5py.h5t.REFERENCE):
                raise FileError(
                    f"The attribute {name} of {node.name} in {self.name} points into that file, "
                    "and would point nowhere in a side.",
                    ("Write the rows in another format", "--format parquet"),
                    ("or only their sides", "--labels-only"),
                )
            for target in targets:
                target.attrs.create(name, node.attrs[name], dtype=kind.dtype)


class Hdf5Table(Hdf5File):
    def __init__(
        self, file: StoredFile, root: Any, path: str, members: list[str], lengths: dict[str, int]
    ) -> None:
        super().__init__(file)
        self.path, self.members, self.lengths = path, members, lengths
        self.rows, self.of_records = lengths[members[0]], members == [path]
        self.meta = {name: plain_value(value) for name, value in root[path].attrs.items()}
        if self.of_records:
            self._types = {name: root[path].dtype[name] for name in root[path].dtype.names}
            fields = list(map(Field, self._types))
        else:
            columns = {name.rpartition("/")[2]: root[name] for name in members}
            self._types = {n: np.dtype((own.dtype, own.shape[1:])) for n, own in columns.items()}
            fields = [Field(name, _unit(own.attrs)) for name, own in columns.items()]
        header = None
        if f"{path}{_HEADER}" in root:
            header = parse_header(
                [line.decode() for line in root[f"{path}{_HEADER}"][:]], file.path
            )
            self.meta = header["meta"] | self.meta
        self.fields = described(fields, header)

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        for name in (name for name in names if not self.is_scalar(name)):
            raise self.not_scalar(name, f"its type is {self._types[name]}")
        with opened(self.file) as root:
            self._check_length(root)
            node = root[self.path]
            rows = slice(self.first_row, self.first_row + self.rows)
            if self.of_records and names:
                node, rows = node.fields(list(names))[rows], slice(None)
            columns = {name: to_column(node[name][rows]) for name in names}
        advance(self.file.size)
        return {name: column for name, column in columns.items() if column is not None}

    def windows(self, most_rows: int) -> list[Window]:
        with opened(self.file) as root:
            self._check_length(root)
        return even_windows(self.rows, most_rows)

    def is_scalar(self, name: str) -> bool:
        kind = self._types.get(name, np.dtype(float))
        return kind.kind in "biufS" or h5py.check_string_dtype(kind) is not None

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: kind.shape for name, kind in self._types.items() if kind.shape}

    def cell_blocks(self, name: str) -> Iterator[Any]:
        with opened(self.file) as root:
            dataset = root[self.path] if self.of_records else root[self.path][name]
            self._check_written(dataset)
            cells = dataset.fields(name) if self.of_records else dataset
            size = _ROWS_OF_ANY_LENGTH if dataset.dtype.hasobject else _block_rows(dataset)
            for block in blocks(self.rows, size):
                yield cells[self.first_row + block.start : self.first_row + block.stop]

    def companions(self) -> list[Companion]:
        others = {name: rows for name, rows in self.lengths.items() if name not in self.members}
        return [Companion("dataset", (n, f"/{n}"), rows, n) for n, rows in others.items() if rows]

    def load(self, path: Path) -> Any:
        if self.of_records:
            return astropy_reading(path, format="hdf5", path=self.path)
        from astropy.table import Table

        with h5py.File(path) as root:
            columns = {field.name: root[self.path][field.name] for field in self.fields}
            is_text = {n: h5py.check_string_dtype(own.dtype) for n, own in columns.items()}
            arrays = {
                n: own.asstr()[:].astype(str) if is_text[n] else own[:]
                for n, own in columns.items()
            }
        units = {field.name: field.unit for field in self.fields if field.unit}
        return Table(arrays, units=units, meta=dict(self.meta))

    def _check_length(self, root: Any) -> None:
        """A column may be left at its fill value, but some column must have been written whole."""
        if not any(_written_share(root[name]) == 1 for name in self.members):
            share = max(_written_share(root[name]) for name in self.members)
            raise self.file.damaged(
                f"{self.path} states {self.lengths[self.members[0]]:,} rows, and "
                f"{math.floor(100 * share)}% of them were written"
            )


def _written_share(dataset: Any) -> float:
    """HDF5 stores only what was written, so a tiny file can claim any shape."""
    if dataset.is_virtual or dataset.external:  # its rows lie in other files
        return float(len(dataset) <= MAX_ROWS)
    if not (dataset.chunks and dataset.size):
        return float(dataset.id.get_storage_size() > 0 or not dataset.size)
    chunks = math.prod(-(-n // step) for n, step in zip(dataset.shape, dataset.chunks, strict=True))
    return float(min(1, dataset.id.get_num_chunks() / chunks))


def _block_rows(dataset: Any) -> int:
    """Whole chunks, so that none is unpacked twice."""
    chunk = dataset.chunks[0] if dataset.chunks else 1
    row_bytes = max(1, dataset.nbytes // max(1, len(dataset)))
    return int(max(1, 4 * BLOCK_BYTES // row_bytes // chunk) * chunk)


def _unit(attributes: Any) -> str:
    return str(plain_value(attributes.get("unit", attributes.get("units", ""))))


def plain_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@contextmanager
def opened(file: StoredFile) -> Iterator[Any]:
    try:
        with h5py.File(file.plain_path, "r", locking=False) as root:
            yield root
    except AstrosplitError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        if getattr(error, "errno", None):
            raise
        raise file.damaged(error) from error
