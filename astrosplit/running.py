"""Chooses between a run in memory and one in partitions, and carries it out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from astrosplit.columns.dataset import Dataset, TooManyRowsError
from astrosplit.columns.table_choice import reads_whole_files
from astrosplit.errors import NeedsWholeError, RequestError
from astrosplit.formats.inputs import is_lazy
from astrosplit.kernels.arrays import MAX_ROWS
from astrosplit.resources import ROW_BYTES, require_memory, stated_memory, usable_memory
from astrosplit.rules.recipe import Recipe
from astrosplit.store.memory_file import BYTES_A_PLACE, read_contents
from astrosplit.store.run import Run
from astrosplit.whole_run import WholeRun, split_whole

if TYPE_CHECKING:
    from astrosplit.auditing.external import Audited
    from astrosplit.partitioned.job import Job
    from astrosplit.partitioned.run import Inputs
    from astrosplit.partitioned.workers import Workers
    from astrosplit.store.succession import Succession

_STREAMING_BYTES = 2**31  # a split that needs no positions takes no more than this


class Earlier(NamedTuple):
    """What a run takes from earlier ones. See `split`."""

    recipe: Path | None
    previous: Path | None
    all_new: bool
    fresh_test: bool
    replace: bool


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


def run_split(
    items: list[Any], recipe: Recipe, earlier: Earlier, means: Means, *, eager: bool = False
) -> tuple[Run, Succession | None]:
    """`eager` reads the report's columns in the same pass."""
    digest = succession = None
    if earlier.recipe is not None:
        from astrosplit.store.recipe_file import read_recipe

        recorded, digest = read_recipe(earlier.recipe, to_repeat=True)
        recipe = recipe.within(recorded, earlier.recipe)
    if earlier.fresh_test and (earlier.previous is None or earlier.replace):
        raise RequestError(
            "A fresh test follows an earlier split.",
            ("Name it, without --replace", "--previous DIR"),
        )
    if earlier.previous is not None:
        from astrosplit.store.succession import conclude, follow, start_anew

        if earlier.replace:
            succession = start_anew(earlier.previous)
        else:
            recipe, succession = follow(earlier.previous, recipe, fresh_test=earlier.fresh_test)
    recipe = recipe.completed()
    continued = None if succession is None or succession.anew else succession

    def in_partitions() -> Run:
        from astrosplit.partitioned.splitting import check_possible, split_partitions

        check_possible(recipe, continued)
        return split_partitions(*means.start(items, recipe, None), recipe, continued)

    run = _whole_or_partitioned(
        items,
        recipe,
        means,
        lambda most_rows: recipe.read(items, eager=eager, most_rows=most_rows),
        lambda data: split_whole(data, recipe, continued.memory if continued else None),
        in_partitions,
        read_contents(continued.folder).size // BYTES_A_PLACE if continued else 0,
    )
    if succession is not None:
        succession = conclude(run, succession, all_new=earlier.all_new)
    if digest is not None:
        same = "is the one" if digest == run.digest else "differs from the one"
        run.notes.findings.append(f"This assignment {same} that the recipe records.")
    return run, succession


def run_audit(items: list[Any], recipe: Recipe, audited: Audited, means: Means) -> Run:
    from astrosplit.auditing.external import as_assignment
    from astrosplit.auditing.leaks import find_leaks

    def in_memory(data: Dataset) -> Run:
        assignment = as_assignment(data, recipe, audited)
        return WholeRun(
            assignment, find_leaks(assignment, [audited.column] if audited.column else [])
        )

    def in_partitions() -> Run:
        from astrosplit.partitioned.auditing import audit_partitions

        return audit_partitions(*means.start(items, recipe, audited.column), audited)

    def read(most_rows: int) -> Dataset:
        return recipe.read(items, audited.column, eager=True, most_rows=most_rows // 2)

    return _whole_or_partitioned(items, recipe, means, read, in_memory, in_partitions, 0)


def _whole_or_partitioned(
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
        or reads_whole_files(items, recipe.needs, recipe.hdu, recipe.per_file)
    ):
        by_position = recipe.buffer_deg or (recipe.sources and recipe.sources.on_sky)
        roomy = by_position or stated_memory() or recipe.test is None
        room = usable_memory() if roomy else min(usable_memory(), _STREAMING_BYTES)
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
