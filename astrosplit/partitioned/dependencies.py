"""The dependencies of all partitions, as cells: the rows alike in value, observation and outcome.

A cell stands in for its rows, so statuses and purges are worked out by the code for rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError
from astrosplit._core.resources import require_memory
from astrosplit.auditing.examination import asked_dependencies, dependency_names
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.calibration.keywords import Calibration, Vocabulary, load_vocabulary
from astrosplit.calibration.lineage import Lineage
from astrosplit.calibration.usage import Usage, Values
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.shelf import Columns, distinct_rows, length, stacked_columns
from astrosplit.releases.gathering import hashes_of
from astrosplit.rules.sides import PURGED

_BETWEEN_NAMES = "\x1e"
_ALIKE = ("value", "observation", "outcome")
_BYTES_A_CELL = 200


class Cells(NamedTuple):
    usage: Usage
    outcomes: Array
    rows: Array
    marks: Array  # by which a partition knows each cell


class _Found(NamedTuple):
    """In one partition. Each name is in lower case."""

    recognised: list[str]
    calibrations: dict[str, Calibration | AstrosplitError]
    in_lineage: bool
    lineage: Lineage | None


@dataclass
class MergedDependencies:
    """As `Dependencies`, but a usage has an entry for each cell."""

    job: Job
    outcomes: Outcomes
    only: str | None = None  # the one name to look for

    def __post_init__(self) -> None:
        self.job = self.job.section()
        self._found = self.job.over_partitions("Examining", _find_cells, self.outcomes, self.only)
        self._cells: dict[str, Cells] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self.job.plan.recipe.inspection.calibrations)

    @property
    def lineage(self) -> Lineage:
        return self._found[0].lineage or Lineage([])

    @property
    def recognised(self) -> list[str]:
        return [*dict.fromkeys(name for found in self._found for name in found.recognised)]

    def rows_in_lineage(self) -> bool:
        return any(found.in_lineage for found in self._found)

    def usage(self, name: str) -> Usage:
        return self.cells(name).usage

    def cells(self, name: str) -> Cells:
        if (key := name.lower()) not in self._cells:
            self._cells[key] = self._merge(key)
        return self._cells[key]

    def purging(self, name: str, decide: Callable[[Array, Usage], Array]) -> Outcomes:
        """After `decide` has excluded some of a dependency's cells."""
        cells = self.cells(name)
        marks = cells.marks[decide(cells.outcomes, cells.usage) != cells.outcomes]
        return Outcomes.made(self.job, "Purging", _purge, self.outcomes, name, marks)

    def _merge(self, name: str) -> Cells:
        calibrations = [found.calibrations.get(name) for found in self._found]
        for error in (own for own in calibrations if isinstance(own, AstrosplitError)):
            raise error
        pieces: list[Columns] = []
        for partition, found in enumerate(self._found):
            if name in found.calibrations:
                pieces.append(
                    self.job.shelf.get(f"cells-{list(found.calibrations).index(name)}", partition)
                )
            else:
                codes, rows = np.unique(self.outcomes.of(partition), return_counts=True)
                pieces.append({"outcome": codes, "rows": rows})
            if sum(map(length, pieces[1:])) > length(pieces[0]) or partition + 1 == len(
                self._found
            ):
                size = sum(map(length, pieces)) * _BYTES_A_CELL
                require_memory(size, f"Comparing the values of {name}", "Name a coarser column.")
                pieces = [_summed(stacked_columns(pieces))[0]]
        cells = pieces[0]
        values = _values(cells, "value", partial(self._show, name, cells))
        observations = _values(cells, "observation", str)
        calibration = next(own for own in calibrations if isinstance(own, Calibration))
        usage = Usage(calibration, values, self.lineage, lambda: observations)
        self._cells[calibration.name.lower()] = made = Cells(
            usage, cells["outcome"], cells["rows"], _marks(cells)
        )
        return made

    def _show(self, name: str, cells: Columns, cell: int) -> str:
        assert self.job.workers is not None
        step = partial(_show, self.job, name, int(cells["code"][cell]))
        return self.job.workers.map("Examining", step, [int(cells["partition"][cell])])[0]


def _summed(cells: Columns) -> tuple[Columns, Array]:
    """One cell for those that are alike, and which that is for each."""
    distinct, codes = distinct_rows(cells, _ALIKE)
    rows = np.bincount(codes, cells.get("rows"), length(distinct)).astype(np.int64)
    return distinct | {"rows": rows}, codes


def _marks(cells: Columns) -> Array:
    return mixed(*(cells[name].astype(np.uint64) for name in _ALIKE))


def _values(cells: Columns, column: str, show: Callable[[int], str]) -> Values:
    """`show` takes the number of a cell."""
    codes, distinct = factorize(cells[column], cells[column] == 0)
    firsts = first_row_per_group(codes, len(distinct))

    def list_names() -> list[tuple[str, ...]]:
        texts = cells[f"{column} names"][firsts].tolist() if len(firsts) else []
        return [tuple(text.split(_BETWEEN_NAMES)) for text in texts]

    return Values(codes, len(distinct), list_names, lambda code: show(int(firsts[code])))


def _known(job: Job, partition: int) -> Dependencies:
    return Dependencies(job.plan.read(partition, eager=True), job.plan.recipe.inspection)


def _find_cells(job: Job, outcomes: Outcomes, only: str | None, partition: int) -> _Found:
    known, recipe = _known(job, partition), job.plan.recipe
    calibrations: dict[str, Any] = {}
    for i, name in enumerate([only] if only else dependency_names(recipe, known)):
        try:
            usage = known.usage(name)
        except AstrosplitError as error:
            if name in asked_dependencies(recipe):
                raise
            calibrations[name.lower()] = error
            continue
        cells, _ = _cells_of(job, usage, outcomes.of(partition), name)
        cells["partition"] = np.full(length(cells), partition, np.int32)
        job.shelf.put(f"cells-{i}", partition, cells)
        # Its way to extract names cannot be sent back, and only whether it has one matters.
        own = usage.calibration
        calibrations[name.lower()] = replace(own, extract=_nothing if own.extract else None)
    in_lineage = bool(known.lineage) and known.rows_in_lineage()
    return _Found(
        [*known.recognised], calibrations, in_lineage, None if partition else known.lineage
    )


def _cells_of(job: Job, usage: Usage, outcomes: Array, name: str) -> tuple[Columns, Array]:
    """A partition's cells, and that of each row."""
    values, recipe = usage.values, job.plan.recipe
    related = usage.calibration.extract is not None or bool(usage.lineage)
    named = related or values.hashes is None or name in recipe.purge
    texts = _joined(values.names) if named else []
    hashes = hashes_of(texts) if values.hashes is None else values.hashes
    seen, observations = np.full(len(outcomes), -1, np.int32), []
    if related:
        own = usage.observations()
        observations = _joined(own.names)
        # Each row may have a name of its own, and only those that the lineage knows can matter.
        matter = [
            not recipe.inspection.obs_id or any(map(usage.lineage.matches, n)) for n in own.names
        ]
        seen = np.where(np.append(matter, False)[own.codes], own.codes, seen)
    none = np.uint64(0)
    rows = {
        "value": np.append(hashes, none)[values.codes],
        "outcome": outcomes,
        "code": values.codes,
    }
    rows |= {"observation": np.append(hashes_of(observations), none)[seen], "seen": seen}
    cells, codes = _summed(rows)
    cells["observation names"] = Text.of([*observations, ""])[cells.pop("seen")]
    if named:
        cells["value names"] = Text.of([*texts, ""])[cells["code"]]
    return cells, codes


def _nothing(cells: Any) -> list[str]:
    return []


def _joined(names: Sequence[tuple[str, ...]]) -> list[str]:
    return list(map(_BETWEEN_NAMES.join, names))


def _purge(job: Job, outcomes: Outcomes, name: str, marks: Array, partition: int) -> Array:
    codes = outcomes.of(partition)
    cells, of_rows = _cells_of(job, _known(job, partition).usage(name), codes, name)
    return np.where(np.isin(_marks(cells), marks)[of_rows], np.uint8(PURGED), codes)


def _show(job: Job, name: str, code: int, partition: int) -> str:
    return _known(job, partition).usage(name).values.show(code)
