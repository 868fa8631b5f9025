"""The first look at every partition: all that must be known of the whole before rows are linked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from astrosplit._core.errors import AstrosplitError
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.columns.dataset import Notes
from astrosplit.columns.keys import read_keys, refuse_lookalikes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sky_sample import LOTS, draw_lots
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, joined_spans
from astrosplit.partitioned.job import Job
from astrosplit.rules.categories import Holdout
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.source_checks import (
    count_placeholders,
    note_limits_of_positions,
    positions_to_check,
    warn_of_placeholders,
)
from astrosplit.rules.source_links import warn_of_undated

_DECS_WANTED = 200_000


@dataclass
class Survey:
    notes: Notes = field(default_factory=Notes)
    decs: Array = field(default_factory=lambda: np.zeros(0))  # an even sample of the known ones
    lots: Array | None = None  # the rows of each, if ids are to be compared with positions
    span: Span = NO_SPAN
    undated: Counter[str] = field(default_factory=Counter)
    tracks: int = 0
    placeholders: dict[str, Counter[str]] = field(default_factory=dict)
    absent: dict[Hashable, AstrosplitError] = field(default_factory=dict)  # columns and names
    lookalikes: dict[str, dict[int, str]] = field(default_factory=dict)


def checks_ids(recipe: Recipe) -> bool:
    rule = recipe.sources
    return rule is not None and not (rule.on_sky or rule.report_only or rule.trust_id)


def take_survey(job: Job) -> Survey:
    """Each column and value that the user named must occur in some partition."""
    parts, whole = job.over_partitions("Surveying", _survey), Survey()
    for wanted, error in parts[0].absent.items():
        if all(wanted in part.absent for part in parts):
            raise error
    whole.decs = np.concatenate([part.decs for part in parts])
    for i, part in enumerate(parts):
        whole.notes.add(part.notes)
        whole.span = joined_spans(whole.span, part.span)
        whole.undated += part.undated
        for name, own in part.lookalikes.items():
            whole.lookalikes.setdefault(name, {}).update(own)
        whole.tracks += part.tracks
        if part.lots is not None:
            whole.lots = job.shelf.get("lots", i) + (0 if whole.lots is None else whole.lots)
        for name, counts in part.placeholders.items():
            whole.placeholders.setdefault(name, Counter()).update(counts)
    for name, counts in whole.placeholders.items():
        warn_of_placeholders(whole.notes, name, counts)
    if whole.tracks:
        warn_of_undated(whole.notes, whole.undated)
    if any(whole.lookalikes.values()):
        job.over_partitions("Surveying", _refuse_lookalikes, whole.lookalikes)
    return whole


def _survey(job: Job, partition: int) -> Survey:
    data, recipe = job.plan.read(partition), job.plan.recipe
    assert data.absent is not None
    found, inspection = Survey(data.notes, absent=data.absent), recipe.inspection
    for name in filter(None, [*inspection.shared, inspection.obs_id]):
        Dependencies(data, inspection).usage(name)
    for holdout in (rule for rule in recipe.rules if isinstance(rule, Holdout)):
        holdout.decide(data)
    if (rule := recipe.sources) is None:
        return found
    for name in rule.ids:
        keys = read_keys(data, name, None, "id")
        found.placeholders[name], found.lookalikes[name] = (
            count_placeholders(keys, None),
            keys.lookalikes,
        )
    if rule.radius or recipe.buffer_deg:
        dec = rule.read_positions(data).dec[:: -(-job.plan.rows // _DECS_WANTED)]
        found.decs = dec[~np.isnan(dec)]
    if rule.radius_deg:
        note_limits_of_positions(data, rule.position_columns, rule.radius_deg)
        found.span, found.undated = rule.read_years(data)
        found.tracks = len(rule.read_tracks(data).groups)
    if checks_ids(recipe) and (positions := positions_to_check(data, rule.position_columns)):
        job.shelf.put("lots", partition, histogram(draw_lots(*positions), LOTS + 1)[:LOTS])
        found.lots = np.zeros(0)
    return found


def _refuse_lookalikes(job: Job, lookalikes: dict[str, dict[int, str]], partition: int) -> None:
    data = job.plan.read(partition)
    for name, own in lookalikes.items():
        refuse_lookalikes(read_keys(data, name, None, "id"), own)
