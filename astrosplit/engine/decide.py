"""Stages 2 to 5 in order: from the rows and a recipe to the side of every row."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from astrosplit._core.progress import task
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.classes import read_classes
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import apply_rule
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.cross import check_rules, check_sides, cross_rules
from astrosplit.engine.exclude import exclude
from astrosplit.engine.folds import development_folds
from astrosplit.engine.follow import follow_sources
from astrosplit.engine.recall import Earlier
from astrosplit.engine.scan import Scan
from astrosplit.kernels.groupwise import histogram
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES


def decide(
    scan: Scan,
    rows: Partitions,
    recipe: Recipe,
    earlier: Earlier | None = None,
    is_batch: bool = False,
) -> Assignment:
    """`recipe` has been completed. What another recipe has worked out on `rows` is used again.

    A batch is only some of the rows, so it may leave a side empty.
    """
    asks, continues = bool(earlier and earlier.asks_only), earlier is not None
    checked = not (asks or is_batch)
    recipe = replace(
        recipe, rules=tuple(own.resolved(rows, recipe, continues) for own in recipe.rules)
    )
    classes = None
    if (column := recipe.stratify) and not asks:
        classes = rows.once(
            (column, recipe.bins), partial(read_classes, column=column, bins=recipe.bins)
        )

    results, common = [], replace(recipe, rules=(), together=(), purge=(), report=ReportOptions())
    for rule in recipe.applied:  # group and assign
        others = (recipe.together, recipe.first_seen and recipe.cuts[0]) * (rule is recipe.sources)
        key = rule, others, common, id(earlier)
        work = partial(apply_rule, rule=rule, recipe=recipe, classes=classes, earlier=earlier)
        with task("Grouping"):
            results.append(replace(rows.once(key, work), rule=rule))
    crossed = cross_rules(rows, results)
    if checked:
        check_rules(rows, recipe, results, crossed, continues)
    outcomes = exclude(rows, recipe, results, crossed.outcomes, earlier, checked)
    sources = next((own.placement for own in results if own.rule is recipe.sources), None)
    outcomes = follow_sources(scan, rows, sources, outcomes)

    counts = rows.executor.map("Counting", histogram, outcomes, len(CODES)).total()
    made = Assignment(scan, rows, recipe, outcomes, counts, results, crossed, classes, earlier)
    if checked:
        check_sides(rows.notes, recipe, crossed, counts, continues)
    return replace(made, folds=development_folds(made)) if recipe.folds and checked else made
