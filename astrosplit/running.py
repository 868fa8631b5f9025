"""Carries out a split or an audit, after what earlier runs recorded."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from astrosplit._core.errors import RequestError
from astrosplit.columns.dataset import Dataset
from astrosplit.engines import Means, whole_or_partitioned
from astrosplit.output.memory_file import BYTES_A_PLACE, read_contents
from astrosplit.output.run import Run
from astrosplit.rules.recipe import Recipe
from astrosplit.whole_run import WholeRun, split_whole

if TYPE_CHECKING:
    from astrosplit.auditing.external import Audited
    from astrosplit.output.succession import Succession


class Earlier(NamedTuple):
    """What a run takes from earlier ones. See `split`."""

    recipe: Path | None
    previous: Path | None
    all_new: bool
    fresh_test: bool
    replace: bool


def run_split(
    items: list[Any], recipe: Recipe, earlier: Earlier, means: Means, *, eager: bool = False
) -> tuple[Run, Succession | None]:
    """`eager` reads the report's columns in the same pass."""
    digest = succession = None
    if earlier.recipe is not None:
        from astrosplit.output.recipe_file import read_recipe

        recorded, digest = read_recipe(earlier.recipe, to_repeat=True)
        recipe = recipe.within(recorded, earlier.recipe)
    if earlier.fresh_test and (earlier.previous is None or earlier.replace):
        raise RequestError(
            "A fresh test follows an earlier split.",
            ("Name it, without --replace", "--previous DIR"),
        )
    if earlier.previous is not None:
        from astrosplit.output.succession import conclude, follow, start_anew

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

    run = whole_or_partitioned(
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

    return whole_or_partitioned(items, recipe, means, read, in_memory, in_partitions, 0)
