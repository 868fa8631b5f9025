"""An HDF5 file with one group an object, as a table with a row for each group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from astrosplit._core.progress import Advance
from astrosplit._core.resources import require_memory
from astrosplit.io.hdf5 import Hdf5File, opened, plain_value
from astrosplit.io.sequences import to_column
from astrosplit.io.stored import Companion, StoredFile
from astrosplit.io.table import Column, Field, Window, even_windows
from astrosplit.kernels.arrays import Array

GROUP = "group"  # the column of their names
_DEEPEST = 3


def find_objects(file: StoredFile, root: Any) -> ObjectTable | None:
    """The first level at which there are several groups, and two have a member of one name."""
    parent = root
    for _ in range(_DEEPEST):
        links = ((name, parent.get(name, getlink=True)) for name in parent)
        names = [name for name, link in links if isinstance(link, h5py.HardLink)]
        names = [name for name in names if parent.get(name, getclass=True) is h5py.Group]
        if len(names) != 1:
            break
        parent = parent[names[0]]
    members = [member for name in names[:10] for member in {*parent[name], *parent[name].attrs}]
    return ObjectTable(file, parent, names) if len({*members}) < len(members) else None


class ObjectTable(Hdf5File):
    """Its columns are the attributes and datasets of the first groups, and their attributes."""

    is_ordered = False  # HDF5 lists 10 before 2

    def __init__(self, file: StoredFile, parent: Any, names: list[str]) -> None:
        super().__init__(file)
        self.path, self.names, self.rows = parent.name, names, len(names)
        self._beside = sorted({*parent} - {*names})
        self._places: dict[str, tuple[str, str | None]] = {}  # a member, and its attribute
        self._shapes: dict[str, tuple[int, ...]] = {}
        for group in (parent[name] for name in names[:10]):
            found = {name: own for name, own in group.items() if isinstance(own, h5py.Dataset)}
            for name, own in found.items():
                self._places.setdefault(name, (name, None))
                if own.shape and own.size > 1:
                    self._shapes.setdefault(name, own.shape)
            for member, own in {".": group, **found}.items():
                for name in (name for name in own.attrs if np.size(own.attrs[name]) == 1):
                    self._places.setdefault(name, (member, name))
        self.fields = [Field(n) for n in {GROUP: 0} | self._places if n not in self._shapes]

    def array_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for name, shape in self._shapes.items() if len(shape) > 1}

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        columns = {}
        for name in names:
            cells = [plain_value(np.squeeze(own)[()]) for own in self._cells(name)]
            if (column := to_column(cells)) is None:
                raise self.not_scalar(name, "some group has several values")
            columns[name] = column
        advance(self.size)
        return columns

    def cell_blocks(self, name: str) -> Iterator[Any]:
        if name not in self._shapes:
            return super().cell_blocks(name)
        return (np.asarray(own if np.ndim(own) > 1 else [[0]])[None] for own in self._cells(name))

    def windows(self, most_rows: int) -> list[Window]:
        return even_windows(self.rows, most_rows)

    def companions(self) -> list[Companion]:
        with opened(self.file) as root:
            nodes = {name: root[self.path].get(name) for name in self._beside}
            lengths = {n: [*(getattr(own, "shape", ()) or ()), 0][0] for n, own in nodes.items()}
        return [Companion("dataset", (n,), rows, f"{self.path}/{n}") for n, rows in lengths.items()]

    def side_of_objects(self, sides: Array) -> Mapping[str, int]:
        paths = (f"{self.path.rstrip('/')}/{name}" for name in self.names)
        return dict(zip(paths, sides.tolist(), strict=True))

    def load(self, path: Path) -> Any:
        """Each group's datasets and attributes, under its name."""

        def content(node: Any) -> Any:
            if isinstance(node, h5py.Dataset):
                return node[()]
            notes = {k: v for own in (*node.values(), node) for k, v in own.attrs.items()}
            return notes | {name: content(own) for name, own in node.items()}

        with h5py.File(path) as root:
            parent = root[self.path]
            return {name: content(parent[name]) for name in self.names if name in parent}

    def as_astropy(self) -> Any:
        from astropy.table import Table

        names = [*(field.name for field in self.fields), *self._shapes]
        return Table({name: list(self._cells(name)) for name in names})

    def _cells(self, name: str) -> Iterator[Any]:
        """None where a group lacks it."""
        names = self.names[self.first_row : self.first_row + self.rows]
        if name not in self._places:
            yield from names
            return
        member, attribute = self._places[name]
        with opened(self.file) as root:
            for node in (root.get(f"{self.path}/{own}/{member}") for own in names):
                if node is None or attribute:
                    yield node and node.attrs.get(attribute)
                else:
                    require_memory(node.nbytes, f"{node.name} in {self.name}", "Leave it out.")
                    yield node[()]
