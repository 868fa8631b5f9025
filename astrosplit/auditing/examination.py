"""Everything that the report finds in the data's columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from astrosplit._core.errors import AstrosplitError, MissingColumnError, listing
from astrosplit._core.progress import task
from astrosplit.auditing.coverage import Coverage, Neighbours, measure_coverage, measure_neighbours
from astrosplit.auditing.remedies import Invocation, price_remedies, try_remedy
from astrosplit.auditing.statuses import DERIVED, SHARED, STATUSES, Dependency, Remedy, examine
from astrosplit.calibration.dependencies import NIGHT, KnownDependencies, report_fields
from astrosplit.calibration.usage import Usage
from astrosplit.columns.classes import read_classes
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.positions import PositionColumns, Positions, read_positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import rows_by_side
from astrosplit.rules.categories import Holdout
from astrosplit.rules.cut import Cut, time_cut
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import SIDES
from astrosplit.splitting import Assignment

MOST_DRAWN = 20_000


@dataclass(frozen=True)
class Sample:
    """The rows to draw: all of a small table, or a seeded sample."""

    sides: Array
    positions: Positions | None
    order: tuple[str, Array, bool] | None  # a column's name, its values, and whether they are MJD


@dataclass(frozen=True)
class Examination:
    dependencies: list[Dependency]
    coverage: list[Coverage]
    neighbours: Neighbours | None
    classes: tuple[list[str], Array] | None  # their names, and their rows on each side
    sample: Sample
    not_checked: list[str] = field(default_factory=list)


def examine_assignment(assignment: Assignment, invocation: Invocation) -> Examination:
    data, sides, inspection = (
        assignment.data.aside(),
        assignment.sides,
        assignment.recipe.inspection,
    )
    recipe, rows = assignment.recipe, assignment.counts
    unchecked: list[str] = []
    for part in data:
        part.load(report_fields(part.table, inspection))
    with task("Examining"):
        dependencies = examine_dependencies(
            recipe,
            assignment.dependencies,
            lambda usage, errors: examine(usage, sides, errors),
            lambda name: price_remedies(
                recipe, rows, name, invocation, partial(try_remedy, assignment, name)
            ),
            unchecked,
        )
        positions = reported_positions(recipe, data, unchecked)
        orders = list(ordered_columns(recipe, data, unchecked))
    classes = (
        read_classes(data, inspection.classes, None) if inspection.classes else assignment.classes
    )
    drawn = np.sort(np.random.default_rng(0).choice(data.rows, min(data.rows, MOST_DRAWN), False))
    return Examination(
        dependencies,
        [measure_coverage(data, *order, sides) for order in orders],
        positions and measure_neighbours(positions, sides),
        classes
        and (
            classes.names,
            rows_by_side(classes.codes, len(classes.names), sides, len(SIDES))[:-1],
        ),
        Sample(
            sides[drawn],
            positions and Positions(positions.ra[drawn], positions.dec[drawn]),
            next(((name, values[drawn], dated) for name, values, dated in orders), None),
        ),
        unchecked,
    )


def asked_dependencies(recipe: Recipe) -> list[str]:
    held_out = [rule.column for rule in recipe.rules if isinstance(rule, Holdout)]
    return [*recipe.inspection.shared, *recipe.acted_on, *held_out]


def dependency_names(recipe: Recipe, known: KnownDependencies) -> list[str]:
    return [
        *{name.lower(): name for name in [*known.recognised, *asked_dependencies(recipe)]}.values()
    ]


def examine_dependencies(
    recipe: Recipe,
    known: KnownDependencies,
    status_of: Callable[[Usage, str], Dependency],
    remedies_for: Callable[[str], list[Remedy]],
    unchecked: list[str],
) -> list[Dependency]:
    asked = asked_dependencies(recipe)
    found, untraced, kinds = [], [], known.vocabulary.kinds
    for name in dependency_names(recipe, known):
        try:
            usage = known.usage(name)
        except AstrosplitError as error:
            if name in asked:
                raise
            unchecked.append(f"The dependency {name}: {error.cause}")
            continue
        required = name in asked
        name, kind = usage.calibration.name, usage.calibration.kind
        dependency = status_of(usage, kinds.get(kind, kinds["other"]))
        if not (dependency.values or required):
            continue
        if dependency.status in (SHARED, DERIVED):
            dependency = replace(dependency, remedies=remedies_for(name))
        found.append(dependency)
        if kind not in (NIGHT, "instrument", "pipeline version") and not usage.calibration.proxy:
            traced = known.lineage and all(
                n in known.lineage.inputs for own in usage.nodes for n in own
            )
            untraced += [] if traced else [name]

    if untraced:
        unchecked.append(
            f"The ancestry of values of {listing(untraced, 6)}: no --lineage traces them."
        )
    unchecked.append(
        "Calibrations and label sources that no known keyword names: give them to --shared."
    )
    if known.lineage and not known.rows_in_lineage():
        unchecked.append(
            "Whether a calibration was built from a test observation: no row is named in the "
            "lineage. --obs-id COLUMN says what names the rows."
        )
    if not any(dependency.kind == NIGHT for dependency in found):
        unchecked.append("Shared nights: that takes a time and a --longitude.")
    return sorted(found, key=lambda d: (STATUSES.index(d.status), -d.test_rows_exposed, d.name))


def reported_positions(recipe: Recipe, data: Dataset, unchecked: list[str]) -> Positions | None:
    rule = recipe.sources
    try:
        if rule and rule.radius:
            return rule.read_positions(data)
        columns = rule.position_columns if rule else PositionColumns()
        return read_positions(data, columns, "position", any_pair=True)
    except AstrosplitError as error:
        unchecked.append(f"Neighbours on the sky: {error.cause}")
        return None


def ordered_columns(
    recipe: Recipe, data: Dataset, unchecked: list[str]
) -> Iterator[tuple[str, Array, bool]]:
    """The columns of the cuts, the time, and those that the user named."""
    inspection = recipe.inspection
    time = time_cut(inspection)
    cuts = [rule for rule in recipe.rules if isinstance(rule, Cut)]
    seen, dated = set(), False
    for cut in [*cuts, time, *map(Cut, inspection.cover)]:
        try:
            name = cut.needs(data.parts[0].table)[0].name
            if name not in seen:
                timeline = cut.timeline(data)
                seen.add(name)
                dated = dated or timeline.dated
                yield name, timeline.comparable(), timeline.dated
        except AstrosplitError as error:
            if cut is not time or inspection.time is not None:
                raise
            if not (dated or isinstance(error, MissingColumnError)):
                unchecked.append(f"The times that each side covers: {error.cause}")
