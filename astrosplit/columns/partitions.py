"""All rows of a run, as one partition or many."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from astrosplit.columns.copies import EQUAL, MIDDLE, SAME_FILE, Pictures, find_copies
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.listed_files import ListedFiles
from astrosplit.kernels.arrays import Array
from astrosplit.parallel.executor import Executor, Parts, T
from astrosplit.parallel.tables import Tables


@dataclass(frozen=True)
class Partitions:
    """It stays in the calling process. Steps get one partition each, as a Dataset."""

    executor: Executor
    data: Parts[Dataset]
    starts: Array  # the first row of each partition, and last the total
    files: list[str]  # the inputs' names
    file_starts: Array
    whole_files: bool  # whether each file is one row
    notes: Notes = field(default_factory=Notes)
    pictures: Sequence[Pictures] = ()
    listed: ListedFiles | None = None
    _results: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> Partitions:
        """One partition, in memory."""
        starts, whole = np.array([0, data.rows]), data.parts[0].table.whole_files
        return cls(Executor(), Parts.of([data]), starts, *data.files(), whole)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def map(self, what: str, step: Callable[..., T], *given: Any) -> Parts[T]:
        """`step(data, *given)` on each partition. What it notes goes to the report."""
        found = self.executor.map(what, noting, self.data, step, *given)
        self.add_notes(notes for _, notes in found)
        return found.then(lambda pair: pair[0])

    def add_notes(self, of_partitions: Iterable[Notes]) -> None:
        """Refuses the run if every partition lacks something that the user named."""
        several = list(of_partitions)
        for wanted, error in several[0].absent.items():
            if all(wanted in own.absent for own in several):
                raise error
        for own in several:
            self.notes.add(own)

    def aside(self, notes: Notes | None = None) -> Partitions:
        """The same rows, for a trial whose notes the report should not get."""
        return replace(self, notes=notes or Notes())

    def once(self, key: Hashable, work: Callable[[Partitions], T]) -> T:
        """The result of `work`, kept with its notes for whoever next asks with this key."""
        if key not in self._results:
            trial = self.aside()
            self._results[key] = work(trial), trial.notes
        result, notes = self._results[key]
        self.notes.add(notes)
        return result

    def copies(self, remembered: Parts[Tables] | None = None) -> Tables:
        """The `row` and `hash` of each picture and listed file, by kind of name."""
        found, doubtful = {}, np.zeros(0, np.uint64)
        if self.listed:
            rows, numbers = self.listed.entries
            found[SAME_FILE] = {"row": rows, "hash": self.listed.identities[numbers]}
        if not self.pictures:
            return found
        for own in (part[MIDDLE] for part in remembered or () if MIDDLE in part):
            doubtful = np.union1d(doubtful, own["hash"][own["weak"] > 0])
        key = EQUAL, doubtful.tobytes()
        return found | self.once(key, lambda own: find_copies(own.pictures, doubtful, own.notes))

    def forget(self) -> None:
        self._results.clear()

    def places(self, rows: Array) -> list[dict[str, Any]]:
        """The file of each of a few rows, and its number there."""
        files = np.searchsorted(self.file_starts, rows, side="right") - 1
        return [
            {"file": self.files[file], "row": int(row - self.file_starts[file])}
            for file, row in zip(files, rows, strict=True)
        ]


def noting(data: Dataset, step: Callable[..., T], *given: Any) -> tuple[T, Notes]:
    own = data.aside()
    return step(own, *given), own.notes
