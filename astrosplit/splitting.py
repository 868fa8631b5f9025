"""Applies a recipe's rules to a dataset, crosses them, and checks the outcome."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import counted
from astrosplit._core.progress import task
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.calibration.inspection import Inspection
from astrosplit.columns.classes import Classes, read_classes
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.kernels.sky_grid import Grid, build_grid
from astrosplit.releases.exclusions import buffered_from_earlier, purged_from_earlier
from astrosplit.releases.gathering import GroupingRule, gather, memory_name
from astrosplit.releases.remembered import (
    Memory,
    Recall,
    recall,
    sides_by_hash,
    with_sides_of_known_keys,
)
from astrosplit.rules.balance import balanced_sides
from astrosplit.rules.buffer import buffered
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.digits import placed_by_digits
from astrosplit.rules.empty_sides import check_sides
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import Recipe, Rule
from astrosplit.rules.shared import cluster_grouping, purged
from astrosplit.rules.sides import CODES, VALIDATION, sides_of
from astrosplit.rules.source_checks import IDS_TRUSTED, check_ids_name_stars
from astrosplit.rules.sources import Sources
from astrosplit.rules.verdict import RuleCount, Verdict, cross


class Placement(NamedTuple):
    """How a rule that makes groups placed them."""

    rule: GroupingRule
    grouping: Grouping
    codes: Array
    recall: Recall | None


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
    placements: Sequence[Placement] = ()
    earlier: Memory | None = None

    @cached_property
    def sides(self) -> Array:
        return sides_of(self.outcomes)

    @cached_property
    def counts(self) -> Array:
        """The rows that have each code."""
        return histogram(self.outcomes, len(CODES))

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


def assign_sides(
    data: Dataset,
    recipe: Recipe,
    dependencies: Dependencies,
    earlier: Memory | None = None,
    *,
    checked: bool = True,
) -> Assignment:
    """`recipe` has been completed. What another recipe has worked out on `data` is reused.

    Unless `checked`, sides may be empty and ids are not compared with positions.
    """
    data.continues = data.continues or earlier is not None
    if earlier is not None and "sources" in earlier.rules:
        data.earlier_span = earlier.rules["sources"].evidence.span
    classes = None
    if column := recipe.stratify:
        classes = data.once(
            ("classes", column, recipe.bins), partial(read_classes, data, column, recipe.bins)
        )
    run = _Run(data, recipe, dependencies, classes, earlier, checked)
    rules, verdicts, placements, sources = [], [], [], None
    alone = recipe.together and not any(isinstance(rule, Sources) for rule in recipe.deciding)
    with task("Grouping"):
        for given in [*recipe.rules, *[None] * bool(alone)]:
            links = recipe.together if given is None or isinstance(given, Sources) else ()
            key = (given, links, replace(recipe, rules=(), together=(), report=Inspection()))
            rule, verdict, placement = (
                run.apply(given) if earlier else data.once(key, partial(run.apply, given))
            )
            rules += [rule] if rule else []
            sources = verdict.grouping if isinstance(rule, Sources) else sources
            if not getattr(rule, "report_only", False):
                verdicts.append(verdict)
                placements += [placement] if placement else []
        outcomes = run.excluded(cross(verdicts))
    if checked:
        check_sides(
            lambda side: bool((outcomes == np.uint8(side)).any()),
            lambda: (histogram(outcomes, len(CODES)), [verdict.count() for verdict in verdicts]),
            recipe,
            earlier is not None,
        )
        warn_of_unrehearsed_transfer(data.notes, verdicts)
    resolved = replace(recipe, rules=tuple(rules))
    return Assignment(
        data, resolved, verdicts, outcomes, sources, classes, dependencies, placements, earlier
    )


def buffer_grid(data: Dataset, recipe: Recipe) -> Grid | None:
    if not (recipe.buffer_deg and recipe.sources):
        return None
    positions = recipe.sources.read_positions(data)
    note_unbuffered(data.notes, int(np.isnan(positions.dec).sum()))
    return build_grid(*positions, recipe.buffer_deg)


def note_unbuffered(notes: Notes, rows: int) -> None:
    if rows:
        notes.not_checked.append(f"The buffer, for {counted(rows, 'row')} with no position.")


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
    if not isinstance(rule, Categories) and grouping.dominance:
        data.notes.warn(f"One {grouping.noun} {grouping.dominance}.")
    return grouping


def check_ids(rule: Rule, data: Dataset, grouping: Grouping, codes: Array) -> None:
    """With ids alone, see whether the positions agree that each names one star."""
    if isinstance(rule, Sources) and not (rule.on_sky or rule.report_only):
        if rule.trust_id:
            data.notes.not_checked.append(IDS_TRUSTED)
        else:
            check_ids_name_stars(data, grouping, codes, rule.position_columns, ", ".join(rule.ids))


@dataclass(frozen=True)
class _Run:
    data: Dataset
    recipe: Recipe
    dependencies: Dependencies
    classes: Classes | None
    earlier: Memory | None
    checked: bool

    def apply(self, rule: Rule | None) -> tuple[Rule | None, Verdict, Placement | None]:
        """The rule as resolved, and what it says. None stands for --together on its own."""
        data, recipe, shares = self.data, self.recipe, self.recipe.shares
        if isinstance(rule, Cut):
            timeline = rule.timeline(data)
            rule = rule.resolved(timeline.edges_before, shares)
            return rule, rule.decide(data, timeline, self.checked), None
        if isinstance(rule, Holdout):
            return rule, rule.decide(data), None
        if rule is None:
            grouping = cluster_grouping(self.dependencies, recipe.together, recipe.salt)
        else:
            grouping = group_rows(rule, data, recipe, self.dependencies)
        if isinstance(rule, Sources) and rule.by_digits:
            grouping = placed_by_digits(grouping, shares, self.checked)
        _, grouping, codes, recalled = placement = self._place(rule, grouping)
        if rule and self.checked:
            check_ids(rule, data, grouping, codes)
        # After a fresh test there is a validation side, whatever its share.
        validates = shares.validation > 0 or bool(recalled and VALIDATION in recalled.inherited)
        description = rule.description if rule else f"{grouping.noun}s"
        return rule, Verdict(description, codes, validates, grouping), placement

    def excluded(self, outcomes: Array) -> Array:
        """After buffers and purges: first against earlier releases, then among today's rows."""
        recipe, earlier = self.recipe, self.earlier or Memory()
        if recipe.buffer_deg and recipe.sources and (remembered := earlier.rules.get("sources")):
            positions, places = recipe.sources.read_positions(self.data), remembered.evidence.places
            outcomes = buffered_from_earlier(outcomes, positions, places, recipe.buffer_deg)
        for name in (name for name in recipe.purge if name.lower() in earlier.purges):
            outcomes = purged_from_earlier(
                outcomes, self.dependencies.usage(name), earlier.purges[name.lower()]
            )
        if (grid := buffer_grid(self.data, recipe)) is not None:
            outcomes = buffered(outcomes, grid)
        return purged(outcomes, map(self.dependencies.usage, recipe.purge), self.checked)

    def _place(self, rule: GroupingRule, grouping: Grouping) -> Placement:
        shares, notes = self.recipe.shares, self.data.notes
        balance = self.recipe.balances(rule)
        remembered = self.earlier.rules.get(memory_name(rule)) if self.earlier else None
        if remembered is None:
            codes = (
                balanced_sides(grouping, shares, self.classes, notes)
                if balance
                else grouping.place(shares.by_position)
            )
            return Placement(rule, grouping, codes, None)
        evidence = gather(rule, grouping, self.data, self.recipe, self.dependencies)
        recalled = recall(
            evidence, grouping.positions, remembered, getattr(rule, "radius_deg", None)
        )
        joined = np.append(recalled.components[0][: grouping.count], np.int32(-1))
        keys, inherited = recalled.keys[: recalled.present], recalled.inherited[: recalled.present]
        grouping = replace(grouping, known=(look_up(joined, grouping.labels), keys))
        if balance:
            inherited = with_sides_of_known_keys(inherited, keys, remembered.keys, remembered.sides)
            codes = balanced_sides(grouping, shares, self.classes, notes, inherited)
        else:
            codes = grouping.spread(sides_by_hash(keys, inherited, shares))
        return Placement(rule, grouping, codes, recalled)


def warn_of_unrehearsed_transfer(notes: Notes, verdicts: Sequence[Verdict | RuleCount]) -> None:
    unrehearsed = [verdict.description for verdict in verdicts if not verdict.has_validation]
    if 0 < len(unrehearsed) < len(verdicts):
        notes.warn(
            "Validation does not rehearse the test's transfer: only the test is held out by "
            f"{' and by '.join(unrehearsed)}. Scores on validation may flatter the model."
        )
