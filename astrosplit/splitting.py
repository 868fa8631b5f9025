"""Applies a recipe's rules to a dataset, crosses them, and checks the outcome."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from astrosplit.columns.classes import Classes, read_classes
from astrosplit.columns.dataset import Dataset
from astrosplit.errors import DataError, Remedy, counted
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sky_grid import Grid, build_grid
from astrosplit.progress import task
from astrosplit.provenance.dependencies import Dependencies
from astrosplit.provenance.inspection import Inspection
from astrosplit.rules.balance import balanced_sides
from astrosplit.rules.buffer import buffered
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.digits import placed_by_digits
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Recipe, Rule
from astrosplit.rules.shared import cluster_grouping, purged
from astrosplit.rules.sides import CODES, NO_KEY, TEST, TRAIN, VALIDATION, sides_of
from astrosplit.rules.source_checks import check_ids_name_stars
from astrosplit.rules.sources import Sources
from astrosplit.rules.verdict import Verdict, cross


@dataclass(frozen=True)
class Assignment:
    """The side of every row, and how it came about."""

    data: Dataset
    recipe: Recipe  # with all that was left to the data resolved
    verdicts: list[Verdict]
    outcomes: Array  # a side or a reason for each row
    sources: Grouping | None
    classes: Classes | None
    dependencies: Dependencies

    @cached_property
    def sides(self) -> Array:
        return sides_of(self.outcomes)

    @cached_property
    def digest(self) -> str:
        return "sha256:" + hashlib.sha256(self.outcomes.data).hexdigest()

    @property
    def grouping(self) -> Grouping | None:
        """The sources, else the groups of the first rule that has any."""
        return self.sources or next((v.grouping for v in self.verdicts if v.grouping), None)

    @cached_property
    def groups(self) -> Array:
        """Each row's group. A row that has no key is a group of its own."""
        if self.grouping is None:
            return np.arange(self.data.rows, dtype=np.int32)
        labels, count = self.grouping.labels, self.grouping.count
        if labels.min() >= 0:
            return labels
        return np.where(labels < 0, count - 1 + np.cumsum(labels < 0, dtype=np.int32), labels)


def assign_sides(data: Dataset, recipe: Recipe, dependencies: Dependencies) -> Assignment:
    """`recipe` has been completed. What another recipe has worked out on `data` is reused."""
    classes = None
    if recipe.stratify:
        classes = data.once("classes", partial(read_classes, data, recipe.stratify, recipe.bins))
    rules, verdicts, sources = [], [], None
    with task("Grouping"):
        for rule in recipe.rules:
            links = recipe.together if isinstance(rule, Sources) else ()
            key = (rule, links, replace(recipe, rules=(), together=(), report=Inspection()))
            rule, verdict = data.once(
                key, partial(_apply, rule, data, recipe, dependencies, classes)
            )
            rules.append(rule)
            if isinstance(rule, Sources):
                sources = verdict.grouping
            if not getattr(rule, "report_only", False):
                verdicts.append(verdict)
        if recipe.together and not any(isinstance(rule, Sources) for rule in recipe.deciding):
            grouping = cluster_grouping(dependencies, recipe.together, recipe.salt)
            codes = _place(grouping, data, recipe, classes, bool(recipe.balance))
            verdicts.append(
                Verdict(f"{grouping.noun}s", codes, recipe.shares.validation > 0, grouping)
            )
        outcomes = cross(verdicts)
        if (grid := buffer_grid(data, recipe)) is not None:
            outcomes = buffered(outcomes, grid)
        outcomes = purged(outcomes, dependencies, recipe.purge)
    _check_sides(outcomes, verdicts, recipe)
    _warn_of_unrehearsed_transfer(data, verdicts)
    resolved = replace(recipe, rules=tuple(rules))
    return Assignment(data, resolved, verdicts, outcomes, sources, classes, dependencies)


def buffer_grid(data: Dataset, recipe: Recipe) -> Grid | None:
    if not (recipe.buffer_deg and recipe.sources):
        return None
    positions = recipe.sources.read_positions(data)
    if unplaced := np.count_nonzero(np.isnan(positions.dec)):
        data.notes.not_checked.append(
            f"The buffer, for {counted(unplaced, 'row')} with no position."
        )
    return build_grid(*positions, recipe.buffer_deg)


def group_rows(
    rule: Sources | Periods | Categories, data: Dataset, recipe: Recipe, dependencies: Dependencies
) -> Grouping:
    if isinstance(rule, Categories) and not dependencies.is_plain_column(rule.column):
        return cluster_grouping(dependencies, [rule.column], recipe.salt)
    if isinstance(rule, Sources) and not rule.report_only:
        links = {name: dependencies.usage(name).clusters for name in recipe.together}
        grouping = rule.group(data, recipe.salt, links)
    else:
        grouping = rule.group(data, recipe.salt)
    if (dominant := grouping.dominant()) is not None and not isinstance(rule, Categories):
        data.notes.warn(f"One {grouping.noun} {_dominance(grouping, dominant)}.")
    return grouping


def check_ids(rule: Rule, data: Dataset, grouping: Grouping, codes: Array) -> None:
    """With ids alone, see whether the positions agree that each names one star."""
    if isinstance(rule, Sources) and not (rule.on_sky or rule.report_only):
        if rule.trust_id:
            data.notes.not_checked.append("Whether one star has several ids: the ids were trusted.")
        else:
            check_ids_name_stars(data, grouping, codes, rule.position_columns, ", ".join(rule.ids))


def _apply(
    rule: Rule, data: Dataset, recipe: Recipe, dependencies: Dependencies, classes: Classes | None
) -> tuple[Rule, Verdict]:
    """The rule as resolved, and its verdict."""
    shares = recipe.shares
    if isinstance(rule, Cut):
        timeline = rule.timeline(data)
        rule = rule.resolved(timeline, shares)
        return rule, rule.decide(data, timeline)
    if isinstance(rule, Holdout):
        return rule, rule.decide(data)
    grouping = group_rows(rule, data, recipe, dependencies)
    if isinstance(rule, Sources) and rule.by_digits:
        grouping = placed_by_digits(grouping, shares)
    codes = _place(grouping, data, recipe, classes, recipe.balance or isinstance(rule, Categories))
    check_ids(rule, data, grouping, codes)
    return rule, Verdict(rule.description, codes, shares.validation > 0, grouping)


def _place(
    grouping: Grouping, data: Dataset, recipe: Recipe, classes: Classes | None, balance: bool
) -> Array:
    if balance or classes:
        return balanced_sides(grouping, recipe.shares, classes, data.notes)
    return grouping.place(recipe.shares.by_position)


def _dominance(grouping: Grouping, rows: Array) -> str:
    return (
        f"has {np.count_nonzero(rows):,} of the {len(rows):,} rows, "
        f"held together by {grouping.describe(int(rows.argmax()))}"
    )


def _check_sides(outcomes: Array, verdicts: list[Verdict], recipe: Recipe) -> None:
    wanted = set(recipe.shares.wanted)
    if any(verdict.has_validation for verdict in verdicts):
        wanted.add(VALIDATION)
    for side in (TEST, VALIDATION, TRAIN):
        if side in wanted and not (outcomes == np.uint8(side)).any():
            cause, remedies = _why_empty(side, outcomes, verdicts, recipe, len(wanted))
            raise DataError(f"The {CODES[side]} side came out empty: {cause}.", *remedies)


def _why_empty(
    side: int, outcomes: Array, verdicts: list[Verdict], recipe: Recipe, sides: int
) -> tuple[str, list[Remedy]]:
    if side == VALIDATION and not any(verdict.has_validation for verdict in verdicts):
        return "no rule has a validation part", [
            ("For a cut, say where it starts", "--validation-from VALUE"),
            ("For a holdout, name its values", "--validate-on COLUMN=VALUE"),
        ]
    for verdict in verdicts:
        grouping = verdict.grouping
        if (
            not grouping
            or side in verdict.codes
            or (side == VALIDATION and not verdict.has_validation)
        ):
            continue
        keys, groups = grouping.key_ranks[1], counted(grouping.count, grouping.noun)
        if keys == 0:
            return f"no row has a key for {verdict.description}", [
                "Check the columns and --missing. For files that span periods, give --per-row."
            ]
        if keys < min(grouping.count, 20):
            finer = ("Key them by finer cells", "--cell-order 18")
            return f"the {groups} lie in only {counted(keys, 'sky cell')}", [finer]
        cause = f"the data hold {groups}"
        if (dominant := grouping.dominant()) is not None:
            cause += f", and one {_dominance(grouping, dominant)}"
        if keys < sides:
            return cause, [f"{sides} sides need {sides} groups: add data, or link less."]
        if recipe.stratify or recipe.balance or grouping.noun.endswith("value"):
            return cause, [
                "Hold out fewer values, or stratify by classes that have several groups."
            ]
        remedies: list[Remedy] = [("Fill the sides in hash order", "--balance")]
        if (1 - recipe.shares.wanted.get(side, 0)) ** min(keys, 1000) < 0.001:
            remedies.insert(0, ("If these rows are one side of an earlier split", "--salt second"))
        return f"{cause}, and the hash put none there", remedies
    counts = histogram(outcomes, len(CODES))
    lost = ", ".join(f"{counts[c]:,} {CODES[c]}" for c in range(NO_KEY, len(CODES)) if counts[c])
    return f"all of its rows were excluded ({lost})", [
        "Cross, buffer or purge less. Rules can be crossed only if groups recur: "
        "the same sources seen at both times, or by both instruments."
    ]


def _warn_of_unrehearsed_transfer(data: Dataset, verdicts: list[Verdict]) -> None:
    unrehearsed = [verdict.description for verdict in verdicts if not verdict.has_validation]
    if 0 < len(unrehearsed) < len(verdicts):
        data.notes.warn(
            "Validation does not rehearse the test's transfer: only the test is held out by "
            f"{' and by '.join(unrehearsed)}. Scores on validation may flatter the model."
        )
