"""Chooses between a run in memory and one in partitions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from astrosplit._core.errors import NeedsWholeError
from astrosplit._core.resources import ROW_BYTES, require_memory, streaming_memory, usable_memory
from astrosplit.columns.dataset import Dataset, TooManyRowsError
from astrosplit.columns.table_choice import reads_whole_files
from astrosplit.io.inputs import is_lazy
from astrosplit.kernels.arrays import MAX_ROWS
from astrosplit.output.run import Run
from astrosplit.rules.recipe import Recipe

if TYPE_CHECKING:
    from astrosplit.partitioned.job import Job
    from astrosplit.partitioned.run import Inputs
    from astrosplit.partitioned.workers import Workers


@dataclass
class Means:
    """What a run may use. Its working files go `near` the output, where workers must write too."""

    scheduler: Any = None
    near: Path | None = None
    started: list[Workers] = field(default_factory=list)

    def start(self, items: list[Any], recipe: Recipe, also: str | None) -> tuple[Job, Inputs]:
        from astrosplit.partitioned.job import Job
        from astrosplit.partitioned.plan import Plan, list_units, make_plan
        from astrosplit.partitioned.run import Inputs
        from astrosplit.partitioned.workers import Workers

        workers = Workers(self.scheduler, self.near, lazy=any(map(is_lazy, items)))
        self.started.append(workers)
        units, contents = list_units(items)
        plan = make_plan(workers, Plan(workers.shelf, recipe, Path.cwd(), also, units), contents)
        return Job(plan, workers.shelf, workers), Inputs(items, contents)

    def close(self) -> None:
        for workers in self.started:
            workers.close()


@contextmanager
def means_for(scheduler: Any, out: Path | None) -> Iterator[Means]:
    """For a run that ends when its output is written."""
    above = Path(os.path.abspath(out)).parents if out else ()
    near = next((folder for folder in above if folder.is_dir()), None)
    means = Means(scheduler, near if near and os.access(near, os.W_OK) else None)
    try:
        yield means
    finally:
        means.close()


def whole_or_partitioned(
    items: list[Any],
    recipe: Recipe,
    means: Means,
    read: Callable[[int], Dataset],
    in_memory: Callable[[Dataset], Run],
    in_partitions: Callable[[], Run],
    remembered_rows: int,
) -> Run:
    """Whole files, and tables that are in memory already, stay there."""
    files, lazy = all(isinstance(item, Path) for item in items), any(map(is_lazy, items))
    rows = 0
    if not lazy and (
        means.scheduler is None
        or reads_whole_files(
            items, recipe.needs, recipe.hdu, recipe.per_file, recipe.inspection.header_options
        )
    ):
        by_position = recipe.buffer_deg or (recipe.sources and recipe.sources.on_sky)
        roomy = by_position or recipe.test is None
        room = usable_memory() if roomy else streaming_memory()
        most_rows = min(room // ROW_BYTES - remembered_rows, MAX_ROWS) if files else MAX_ROWS
        try:
            data = read(most_rows)
        except TooManyRowsError as error:
            rows = error.count + remembered_rows
        else:
            return in_memory(data)
    try:
        return in_partitions()
    except NeedsWholeError as error:
        if not rows:
            raise
        means.close()
        require_memory(
            rows * ROW_BYTES,
            f"{error.asked} cannot be done in partitions. At once, it",
            "Leave that out.",
        )
        return in_memory(read(2 * MAX_ROWS))
