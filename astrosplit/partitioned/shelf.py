"""The files through which the steps of a run pass their results."""

from __future__ import annotations

import os
import pickle
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.sorting import factorize_together
from astrosplit.kernels.text import Text, concatenate, offsets_of

Columns = dict[str, Any]  # arrays and Texts of one length

_NAN_IF_ABSENT = ("ra", "dec")


@dataclass(frozen=True)
class Shelf:
    """A private folder that all workers see. A file appears in it whole or not at all."""

    folder: Path

    def section(self) -> Shelf:
        folder = self.folder / uuid.uuid4().hex
        folder.mkdir()
        return Shelf(folder)

    def path(self, name: str, number: int = 0) -> Path:
        return self.folder / f"{name}.{number}"

    def put(self, name: str, number: int, value: Any) -> None:
        with self.writing(name, number) as stream:
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)

    def get(self, name: str, number: int = 0) -> Any:
        with self.path(name, number).open("rb") as stream:
            return pickle.load(stream)

    def discard(self, name: str) -> None:
        for path in self.folder.glob(f"{name}.*"):
            path.unlink(missing_ok=True)

    @contextmanager
    def writing(self, name: str, number: int) -> Iterator[IO[bytes]]:
        draft = self.folder / uuid.uuid4().hex
        with draft.open("wb") as stream:
            yield stream
        os.replace(draft, self.path(name, number))


@dataclass(frozen=True)
class Exchange:
    """Each sender deals rows out to the receivers, through one file with a piece for each."""

    shelf: Shelf
    name: str
    senders: int
    receivers: int

    def send(self, sender: int, columns: Columns, to: Any) -> None:
        """`to` has each row's receiver. A receiver gets its rows in the order given."""
        order = np.argsort(to.astype(np.min_scalar_type(self.receivers)), kind="stable")
        ends = offsets_of(np.bincount(to, minlength=self.receivers))
        places = np.zeros(self.receivers, np.int64)
        with self.shelf.writing(self.name, sender) as stream:
            stream.seek(places.nbytes)
            for receiver in np.flatnonzero(np.diff(ends)):
                places[receiver], rows = stream.tell(), order[ends[receiver] : ends[receiver + 1]]
                pickle.dump(taken(columns, rows), stream, pickle.HIGHEST_PROTOCOL)
            stream.seek(0)
            stream.write(places.tobytes())

    def receive(self, receiver: int) -> Columns:
        """The rows of all senders in turn, with the column `sender`. Empty if there are none."""
        pieces = []
        for sender in range(self.senders):
            with self.shelf.path(self.name, sender).open("rb") as stream:
                stream.seek(8 * receiver)
                if place := int(np.frombuffer(stream.read(8), np.int64)[0]):
                    stream.seek(place)
                    piece = pickle.load(stream)
                    pieces.append(piece | {"sender": np.full(length(piece), sender, np.int32)})
        return stacked_columns(pieces)

    def replies(self, name: str) -> Exchange:
        """The way back."""
        return Exchange(self.shelf, name, self.receivers, self.senders)

    def discard(self) -> None:
        self.shelf.discard(self.name)


def length(columns: Mapping[str, Any]) -> int:
    return len(next(iter(columns.values()), ()))


def taken(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def distinct_rows(columns: Columns, names: Sequence[str]) -> tuple[Columns, Array]:
    """One row for each combination of the named columns, and which of them each row has."""
    codes, count = factorize_together([columns[name] for name in names])
    return taken(columns, first_row_per_group(codes, count)), codes


def stacked_columns(pieces: Sequence[Columns]) -> Columns:
    """Where a piece lacks a column, it gets zeros or empty text, or NaN for a position."""
    stacked = {}
    for name, like in {k: v for piece in pieces for k, v in piece.items()}.items():
        parts = [own[name] if name in own else _absent(name, like, length(own)) for own in pieces]
        stacked[name] = concatenate(parts) if isinstance(like, Text) else np.concatenate(parts)
    return stacked


def _absent(name: str, like: Any, rows: int) -> Any:
    if isinstance(like, Text):
        return Text(like.data[:0], np.zeros(rows + 1, np.int64))
    return np.full(rows, np.nan) if name in _NAN_IF_ABSENT else np.zeros(rows, like.dtype)
