"""The steps of a split in partitions, in the order that a split in memory takes them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from astrosplit._core.errors import NeedsWholeError, counted
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.columns.aliases import read_aliases
from astrosplit.cross_validation import check_filled, describe_folds, folds_are_balanced
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sky_tracks import NO_SPAN, joined_spans
from astrosplit.output.memory_file import Contents, read_contents, read_part
from astrosplit.output.succession import Succession
from astrosplit.partitioned.buffers import apply_buffer
from astrosplit.partitioned.classes import ClassPlan, plan_classes
from astrosplit.partitioned.crossing import Decider, count_groups, cross_rules
from astrosplit.partitioned.cuts import empty_side, resolve_cut
from astrosplit.partitioned.dependencies import MergedDependencies
from astrosplit.partitioned.items import GroupedRule, Linking
from astrosplit.partitioned.job import Job, band_edges
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed, place_groups
from astrosplit.partitioned.run import Inputs, PartitionedRun
from astrosplit.partitioned.survey import Survey, take_survey
from astrosplit.partitioned.twins import check_twins
from astrosplit.releases.exclusions import purged_from_earlier
from astrosplit.releases.gathering import memory_name
from astrosplit.releases.remembered import Memory, Recognition
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.empty_sides import check_sides
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.shared import purged
from astrosplit.rules.sides import TEST, TRAIN
from astrosplit.rules.source_checks import IDS_TRUSTED
from astrosplit.rules.sources import Sources
from astrosplit.splitting import note_unbuffered, warn_of_unrehearsed_transfer


def check_possible(recipe: Recipe, succession: Succession | None) -> None:
    """Each of these compares all values or groups of a kind at once."""
    balanced = any(recipe.balances(rule) for rule in recipe.rules)
    for asked, words in [
        (recipe.together, "--together"),
        (recipe.sources and recipe.sources.by_digits, "--by-digits"),
        (recipe.folds and folds_are_balanced(recipe), "--folds that are not hashed"),
        (succession and succession.redrawn and balanced, "A new --validation under a balance"),
    ]:
        if asked:
            raise NeedsWholeError(words)


def split_partitions(
    job: Job, inputs: Inputs, recipe: Recipe, succession: Succession | None
) -> PartitionedRun:
    """`recipe` has been completed, and `succession` has a memory or is None."""
    job = Job(
        replace(job.plan, recipe=recipe, continues=bool(succession)),
        job.shelf.section(),
        job.workers,
    )
    contents, earlier = read_contents(succession.folder) if succession else None, None
    if succession and contents:
        earlier = succession.adjusted(Memory({}, contents.purges, contents.releases))
    survey = take_survey(job)
    notes = survey.notes
    rules = [
        resolve_cut(job.section(), r, recipe.shares) if isinstance(r, Cut) else r
        for r in recipe.rules
    ]
    recipe = replace(recipe, rules=tuple(rules))
    job = replace(job, plan=replace(job.plan, recipe=recipe))
    classes = plan_classes(job.section(), recipe.stratify, recipe.bins) if recipe.stratify else None

    placings: list[Decider] = []
    for rule in recipe.rules:
        if isinstance(rule, Categories) and not all(
            job.over_partitions("Surveying", _is_plain, rule)
        ):
            raise NeedsWholeError(
                f"Separating {rule.column}, whose values have ancestors or parts,"
            )
        placed = None
        if not isinstance(rule, Cut):
            deciding = rule in recipe.deciding and not isinstance(rule, Holdout)
            balance = deciding and recipe.balances(rule)
            memory = (succession, contents) if deciding else (None, None)
            linking = plan_linking(job, rule, survey, classes if balance else None, *memory)
            placed = place_groups(job.section(), linking, recipe.shares, balance, notes)
        placings.append((rule, placed))
    grouped = [placed for _, placed in placings if placed]
    sources = next((own for own in grouped if own.linking.rule is recipe.sources), None)
    if sources:
        check_sources(sources, survey, None)

    crossed = cross_rules(job, [own for own in placings if own[0] in recipe.deciding], notes)
    for rule, count in zip(recipe.deciding, crossed.rules, strict=True):
        for side in (TEST, TRAIN, *rule.edges) if isinstance(rule, Cut) else ():
            if isinstance(rule, Cut) and not count.rows[side]:
                raise empty_side(job, rule, side)
        if count.groups and count.groups.dominance and not isinstance(rule, Categories | Holdout):
            notes.warn(f"One {count.groups.noun} {count.groups.dominance}.")
    outcomes = _exclude(job, crossed.outcomes, survey, sources, earlier)
    check_sides(
        lambda side: bool(outcomes.counts[side]),
        lambda: (outcomes.counts, crossed.rules),
        recipe,
        earlier is not None,
    )
    warn_of_unrehearsed_transfer(notes, crossed.rules)

    first = sources or next(iter(grouped), None)
    groups = count_groups(first) if first else None
    if first and groups and recipe.folds:
        rows = np.sum(job.over_partitions("Placing", _count_folds, first, outcomes), axis=0)
        check_filled(rows, counted(groups.groups, groups.noun))
        notes.findings.append(describe_folds(recipe, f"{groups.noun}s"))
    remembered = {
        memory_name(rule): placed
        for rule, placed in placings
        if placed and rule in recipe.deciding and not isinstance(rule, Cut | Holdout)
    }
    recognised = [
        _recognition(placed, survey, contents, name, placed is sources)
        for name, placed in remembered.items()
        if contents and name in contents.parts
    ]
    again = partial(split_partitions, job, inputs)
    return PartitionedRun(
        job,
        inputs,
        notes,
        outcomes,
        first,
        groups,
        *crossed[1:],
        remembered,
        earlier,
        recognised,
        classes,
        again,
    )


def plan_linking(
    job: Job,
    rule: GroupedRule,
    survey: Survey,
    classes: ClassPlan | None = None,
    succession: Succession | None = None,
    contents: Contents | None = None,
) -> Linking:
    recipe, paths, span, moving = job.plan.recipe, [], NO_SPAN, False
    if succession and contents and not isinstance(rule, Holdout):
        names = contents.parts.get(memory_name(rule), [])
        paths = [succession.folder.absolute() / name for name in names]
        span, moving = contents.spans.get(memory_name(rule), NO_SPAN), contents.moving
    shards = job.plan.shards + job.plan.shards_for(sum(path.stat().st_size for path in paths))
    if not isinstance(rule, Sources):
        return Linking(
            rule, shards, False, np.zeros(0), NO_SPAN, False, None, classes, succession, paths
        )
    decs = survey.decs
    if rule.radius and paths:  # today's rows may cover only a corner of what is remembered
        decs = np.concatenate(
            [
                decs,
                *job.map(
                    "Surveying", _remembered_decs, len(paths), paths, len(decs) / job.plan.rows
                ),
            ]
        )
    return Linking(
        rule,
        shards,
        bool(rule.radius or recipe.buffer_deg),
        band_edges(decs, shards, rule.radius_deg or 0),
        joined_spans(span, survey.span),
        moving or survey.tracks > 0,
        read_aliases(rule.aliases, recipe.missing or ()) if rule.aliases else None,
        classes,
        succession,
        paths,
    )


def check_sources(placed: Placed, survey: Survey, audited: Outcomes | None) -> None:
    rule, (first, last) = placed.linking.rule, placed.linking.span
    assert isinstance(rule, Sources)
    notes = survey.notes
    if survey.lots is not None:
        check_twins(placed, survey.lots, audited, notes)
    if rule.trust_id and not (rule.on_sky or rule.report_only or audited):
        notes.not_checked.append(IDS_TRUSTED)
    if rule.radius and rule.ids:
        notes.not_checked.append("Whether the rows of one id lie far apart: not in partitions.")
    if survey.tracks and last > first:
        notes.findings.append(
            f"Proper motions carry {counted(survey.tracks, 'row')} from {first:.2f} to {last:.2f}."
        )


def purge(job: Job, outcomes: Outcomes) -> Outcomes:
    for name in job.plan.recipe.purge:
        known = MergedDependencies(job, outcomes, name)
        outcomes = known.purging(name, lambda codes, usage: purged(codes, [usage]))
    return outcomes


def _exclude(
    job: Job, outcomes: Outcomes, survey: Survey, sources: Placed | None, earlier: Any
) -> Outcomes:
    """Buffers and purges: first against earlier releases, then among today's rows."""
    recipe = job.plan.recipe
    if recipe.buffer_deg and sources and sources.linking.remembered:
        outcomes, _ = apply_buffer(job, outcomes, survey.decs, sources.linking)
    for name in (name for name in recipe.purge if earlier and name.lower() in earlier.purges):
        decide = partial(purged_from_earlier, earlier=earlier.purges[name.lower()])
        outcomes = MergedDependencies(job, outcomes, name).purging(name, decide)
    if recipe.buffer_deg:
        outcomes, unplaced = apply_buffer(job, outcomes, survey.decs, None)
        note_unbuffered(survey.notes, unplaced)
    return purge(job, outcomes)


def _recognition(
    placed: Placed, survey: Survey, contents: Contents, name: str, of_sources: bool
) -> Recognition:
    undated = np.isnan(survey.span[0]) or np.isnan(contents.spans[name][0])
    noun = count_groups(placed).noun
    return Recognition(
        noun, of_sources, placed.known, placed.count, bool(undated and placed.linking.moving)
    )


def _is_plain(job: Job, rule: Categories, partition: int) -> bool:
    known = Dependencies(job.plan.read(partition), job.plan.recipe.inspection)
    return known.is_plain_column(rule.column)


def _remembered_decs(job: Job, paths: list[Any], share: float, part: int) -> Array:
    dec = read_part(paths[part], "sources")[0].evidence.places.dec
    return dec[:: max(round(1 / max(share, 1e-9)), len(dec) * len(paths) // 10**6, 1)].copy()


def _count_folds(job: Job, placed: Placed, outcomes: Outcomes, partition: int) -> Array:
    folds = placed.of_rows(partition).folds
    assert folds is not None
    return histogram(folds[outcomes.of(partition) < TEST], job.plan.recipe.folds or 0)
