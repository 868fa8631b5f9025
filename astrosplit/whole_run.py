"""A run whose key columns are all in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from astrosplit._core.errors import AstrosplitError
from astrosplit._core.progress import Advance
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.columns.dataset import Dataset
from astrosplit.cross_validation import development_folds
from astrosplit.io.headers import HeaderTable
from astrosplit.io.table import RowTable
from astrosplit.kernels.arrays import Array
from astrosplit.output.memory_file import MEMORY_NAME, read_memory, write_memory
from astrosplit.output.run import RowValues, Run
from astrosplit.output.side_files import SideFiles, SideInput, WriteOptions, write_sides
from astrosplit.releases.remembered import Memory, Recognition
from astrosplit.remembering import read_ahead, remember
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import EXCLUDED, NEW, TEST, sides_of
from astrosplit.splitting import Assignment, assign_sides

if TYPE_CHECKING:
    from astrosplit.auditing.examination import Examination
    from astrosplit.auditing.remedies import Invocation
    from astrosplit.auditing.totals import Totals
    from astrosplit.output.succession import Succession


def split_whole(
    data: Dataset, recipe: Recipe, memory: Memory | None, *, checked: bool = True
) -> WholeRun:
    dependencies = Dependencies(data, recipe.inspection)
    return WholeRun(assign_sides(data, recipe, dependencies, memory, checked=checked))


class WholeRun(Run):
    def __init__(
        self, assignment: Assignment, offending: Mapping[str, Array] | None = None
    ) -> None:
        self.assignment, self.data, self.offending = assignment, assignment.data, offending
        self.recipe, self.notes, self.items = assignment.recipe, self.data.notes, self.data.items
        self.continued = assignment.earlier is not None
        self.whole_files = self.data.parts[0].table.whole_files
        self._folds = development_folds(assignment)

    @property
    def digest(self) -> str:
        return self.assignment.digest

    def files(self) -> tuple[list[str], Array]:
        return self.data.files()

    def row_values(self) -> Iterator[RowValues]:
        yield RowValues(self.assignment.outcomes, lambda: self.assignment.groups, self._folds)

    def per_row(self, convert: Callable[[RowValues], Any]) -> Any:
        return convert(next(self.row_values()))

    def take(self, side: int) -> list[Any]:
        sides = self.assignment.sides
        return [part.table.take(sides[part.rows] == side) for part in self.data.parts]

    def count_outcomes(self) -> Array:
        return self.assignment.counts

    def totals(self) -> Totals:
        from astrosplit.auditing.totals import count_totals

        return count_totals(self.assignment, self.offending or {})

    def examine(self, invocation: Invocation) -> Examination:
        from astrosplit.auditing.examination import examine_assignment

        return examine_assignment(self.assignment, invocation)

    def again(self, recipe: Recipe, succession: Succession) -> Run:
        known = self.assignment.dependencies
        return WholeRun(assign_sides(self.data, recipe, known, succession.memory))

    def recognitions(self) -> list[Recognition]:
        return [
            Recognition(
                grouping.noun,
                grouping is self.assignment.sources,
                int(np.count_nonzero(recall.inherited[: recall.present] != NEW)),
                grouping.count,
                recall.lacks_dates,
            )
            for _, grouping, _, recall in self.assignment.placements
            if recall is not None
        ]

    def overlap_with(self, folder: Path) -> tuple[int | None, bool]:
        test = self.assignment.sides == TEST
        try:
            before = self._earlier_sides(folder)
        except AstrosplitError:
            return None, True
        seen = len(np.unique(self.assignment.groups[test & (before < TEST)]))
        return seen, bool((test & (before == TEST)).any())

    def side_inputs(self, options: WriteOptions) -> list[SideInput]:
        sides = self.assignment.sides
        if self.whole_files:
            return [SideInput("fits", "", [side]) for side in sides.tolist()]
        return [SideInput.of(table, sides[rows], options) for table, rows in self._tables()]

    def side_jobs(
        self, files: SideFiles, folder: Path, advance: Advance
    ) -> list[Callable[[], object]]:
        if isinstance(table := self.data.parts[0].table, HeaderTable):
            targets = [f"{folder}/{name}" for name in files.names]
            return [partial(table.place_files, targets, files.options.copy, advance)]
        sides = self.assignment.sides
        return [
            partial(write_sides, table, sides[rows], folder, names, files.options, advance)
            for (table, rows), names in zip(self._tables(), files.of_inputs, strict=True)
            if names
        ]

    def memory_names(self) -> list[str]:
        read_ahead(self.assignment)
        return [MEMORY_NAME]

    def write_memory(self, folder: Path) -> None:
        write_memory(remember(self.assignment), folder / MEMORY_NAME)

    def _tables(self) -> list[tuple[RowTable, slice]]:
        return [(p.table, p.rows) for p in self.data.parts if isinstance(p.table, RowTable)]

    def _earlier_sides(self, folder: Path) -> Array:
        """The side that each row's group had there; EXCLUDED if it was unknown."""
        from astrosplit.output.recipe_file import read_recipe

        data, recipe = self.data.aside(), read_recipe(folder).recipe
        known = Dependencies(data, recipe.inspection)
        old = assign_sides(data, recipe, known, read_memory(folder), checked=False)
        # A source counts, whatever became of this row of it.
        own = (p.codes for p in old.placements if p.grouping is old.sources)
        sides = sides_of(next(own, old.outcomes))
        for _, grouping, _, recall in old.placements:
            if recall is not None and (old.sources is None or old.sources is grouping):
                known_groups = np.append(recall.inherited[: recall.present] != NEW, False)
                sides[~known_groups[grouping.labels]] = EXCLUDED
        return sides
