"""The steps of an audit in partitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from astrosplit.auditing import leaks
from astrosplit.auditing.external import (
    Audited,
    check_audited_sides,
    note_sources,
    read_sides,
    with_default_links,
)
from astrosplit.auditing.identical import (
    common_columns,
    comparable_fields,
    fingerprints,
    is_single_precision,
)
from astrosplit.columns.dataset import Notes, stacked
from astrosplit.columns.keys import read_keys
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.mixing import mixed
from astrosplit.partitioned.census import Census, groups_of, take_census
from astrosplit.partitioned.crossing import count_groups
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed, place_groups
from astrosplit.partitioned.run import Inputs, PartitionedRun
from astrosplit.partitioned.splitting import check_sources, plan_linking, purge
from astrosplit.partitioned.survey import Survey, take_survey
from astrosplit.rules.cut import Cut
from astrosplit.rules.sides import ANY_SHARES, TEST
from astrosplit.rules.sources import Sources


def audit_partitions(job: Job, inputs: Inputs, audited: Audited) -> PartitionedRun:
    outcomes = Outcomes.made(job, "Reading", _read_sides, audited)
    check_audited_sides(outcomes.counts)
    placed_everywhere = all(job.over_partitions("Surveying", _has_positions, audited.by_default))
    recipe = with_default_links(job.plan.recipe, audited.by_default, placed_everywhere)
    job = replace(job, plan=replace(job.plan, recipe=recipe))
    survey = take_survey(job)
    outcomes, notes, placed = purge(job, outcomes), survey.notes, None
    if audited.column:
        notes.used("sides", audited.column)
    if recipe.sources:
        placed = _group(job, recipe.sources, survey)
        check_sources(placed, survey, outcomes)
    groups = count_groups(placed)._replace(keys=None) if placed else None
    found: dict[str, Array] = {}
    run = PartitionedRun(job, inputs, notes, outcomes, placed, groups, offending=found)

    torn = partial(_torn_test_rows, job, outcomes)
    census = partial(take_census, job, outcomes, keep=True)
    if (rule := recipe.sources) and run.census:
        note_sources(notes, rule, run.census.keyless_rows)
        if not rule.report_only:
            if rule.ids:
                found["same-id"] = torn([census(_ids, name) for name in rule.ids])
            if rule.radius and rule.ids:
                by_sky = _group(job, replace(rule, id=None, aliases=()), survey)
                found["same-position"] = torn([census(groups_of, by_sky)])
            elif rule.radius:
                found["same-position"] = torn([run.census])
            found[leaks.SAME_SOURCE] = torn([run.census])
    tables = [own for part in job.over_partitions("Comparing rows", _precisions) for own in part]
    names = common_columns(tables, [audited.column] if audited.column else [], notes)
    coarse = {name: any(own[name] for own in tables) for name in names}
    found["identical-row"] = torn([census(_row_prints, coarse)] if names else [])
    for cut in (rule for rule in recipe.rules if isinstance(rule, Cut)):
        ends, untimed, dated = zip(
            *job.over_partitions("Reading times", _ends, cut, outcomes), strict=True
        )
        leaks.note_untimed(notes, sum(untimed))
        for own in dated:
            notes.add(own)
        found["time-order"] = _gathered(job, _too_early, cut, outcomes, np.max(ends, axis=0))
    return run


def _group(job: Job, rule: Sources, survey: Survey) -> Placed:
    return place_groups(
        job.section(), plan_linking(job, rule, survey), ANY_SHARES, False, survey.notes
    )


def _torn_test_rows(job: Job, outcomes: Outcomes, censuses: Sequence[Census]) -> Array:
    return _gathered(job, _torn, outcomes, censuses)


def _gathered(job: Job, step: Callable[..., Array], *given: Any) -> Array:
    """The rows that a step picks in each partition, in a file that is mapped, not read."""
    job = job.section()
    if not sum(job.over_partitions("Listing leaks", _pick, step, given)):
        return np.zeros(0, np.int64)
    with job.shelf.writing("all", 0) as stream:
        for partition in range(len(job.plan)):
            stream.write(job.shelf.get("picked", partition).data)
    return np.memmap(job.shelf.path("all"), np.int64, "r")


def _pick(job: Job, step: Callable[..., Array], given: Any, partition: int) -> int:
    rows = step(job, *given, partition) + job.plan.starts[partition]
    job.shelf.put("picked", partition, rows)
    return len(rows)


def _torn(job: Job, outcomes: Outcomes, censuses: Sequence[Census], partition: int) -> Array:
    torn = np.any([census.is_torn(partition) for census in censuses], axis=0)
    return np.flatnonzero(torn & (outcomes.of(partition) == TEST))


def _read_sides(job: Job, audited: Audited, partition: int) -> Array:
    given = [job.plan.units[unit].given for unit, _ in job.plan.partitions[partition]]
    own = replace(audited, of_inputs=[audited.of_inputs[i] for i in given if audited.of_inputs])
    return read_sides(job.plan.read(partition), own)


def _has_positions(job: Job, rule: Sources, partition: int) -> bool:
    units = (unit for unit, _ in job.plan.partitions[partition])
    return all(rule.position_columns.fields(job.plan.table(unit)) for unit in units)


def _ids(job: Job, name: str, partition: int) -> tuple[Array, Array]:
    keys = read_keys(job.plan.read(partition), name, None, "id")
    return keys.positions, keys.missing


def _precisions(job: Job, partition: int) -> list[dict[str, bool]]:
    """For each table, its columns and whether they are float32."""
    found = []
    for part in job.plan.read(partition):
        fields = comparable_fields(part.table)
        part.load(list(fields.values()))
        found.append({name: is_single_precision(part.column(own)) for name, own in fields.items()})
    return found


def _row_prints(job: Job, coarse: dict[str, bool], partition: int) -> tuple[Array, Array]:
    prints = []
    for part in job.plan.read(partition):
        fields, own = comparable_fields(part.table), np.zeros(len(part), np.uint64)
        part.load([fields[name] for name in coarse])
        for name, rounded in coarse.items():
            own = mixed(own, fingerprints(part.column(fields[name]), rounded))
        prints.append(own)
    return stacked(prints), np.zeros(sum(map(len, prints)), bool)


def _ends(job: Job, cut: Cut, outcomes: Outcomes, partition: int) -> tuple[Array, int, Notes]:
    data, sides = job.plan.read(partition), outcomes.sides(partition)
    starts, ends = leaks.intervals(cut, data)
    return (
        leaks.development_ends(starts, ends, sides),
        leaks.count_untimed(starts, sides),
        data.notes,
    )


def _too_early(job: Job, cut: Cut, outcomes: Outcomes, last: Array, partition: int) -> Array:
    starts, _ = leaks.intervals(cut, job.plan.read(partition))
    return leaks.too_early(starts, outcomes.sides(partition), last)
