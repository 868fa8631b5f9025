"""The first look at every partition: all that must be known of the whole before rows are linked."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import require_composite
from astrosplit.errors import AstrosplitError, MissingColumnError
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sky_sample import LOTS, draw_lots
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, joined_spans
from astrosplit.partitioned.job import Job
from astrosplit.provenance.dependencies import dependency_fields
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
    spans: list[tuple[str, Span]] = field(default_factory=list)
    tracks: int = 0
    placeholders: dict[str, Counter[str]] = field(default_factory=dict)
    absent: dict[object, AstrosplitError] = field(default_factory=dict)  # columns and names

    @property
    def span(self) -> Span:
        return joined_spans(NO_SPAN, *(span for _, span in self.spans))


def checks_ids(recipe: Recipe) -> bool:
    rule = recipe.sources
    return rule is not None and not (rule.on_sky or rule.report_only or rule.trust_id)


def take_survey(job: Job, continued: bool) -> Survey:
    """Unless the split is `continued`, each column and name must occur in some partition."""
    parts, whole = job.over_partitions("Surveying", _survey), Survey()
    for wanted, error in () if continued else parts[0].absent.items():
        if all(wanted in part.absent for part in parts):
            raise error
    whole.decs = np.concatenate([part.decs for part in parts])
    for i, part in enumerate(parts):
        whole.notes.add(part.notes)
        whole.spans += part.spans
        whole.tracks += part.tracks
        if part.lots is not None:
            whole.lots = job.shelf.get("lots", i) + (0 if whole.lots is None else whole.lots)
        for name, counts in part.placeholders.items():
            whole.placeholders.setdefault(name, Counter()).update(counts)
    for name, counts in whole.placeholders.items():
        warn_of_placeholders(whole.notes, name, counts)
    if whole.tracks:
        warn_of_undated(whole.notes, dict(whole.spans).items())
    return whole


def _survey(job: Job, partition: int) -> Survey:
    data, recipe = job.plan.read(partition), job.plan.recipe
    found = Survey(data.notes, absent=_absent(data, recipe))
    if (rule := recipe.sources) is None:
        return found
    for name in rule.ids:
        found.placeholders[name] = count_placeholders(read_keys(data, name, None, "id"), None)
    if rule.radius or recipe.buffer_deg:
        dec = rule.read_positions(data).dec[:: -(-job.plan.rows // _DECS_WANTED)]
        found.decs = dec[~np.isnan(dec)]
    if rule.radius_deg:
        note_limits_of_positions(data, rule.position_columns, rule.radius_deg)
        found.spans = list(zip((p.table.name for p in data), rule.read_spans(data), strict=True))
        found.tracks = len(rule.read_tracks(data).groups)
    if checks_ids(recipe) and (positions := positions_to_check(data, rule.position_columns)):
        job.shelf.put("lots", partition, histogram(draw_lots(*positions), LOTS + 1)[:LOTS])
        found.lots = np.zeros(0)
    return found


def _absent(data: Dataset, recipe: Recipe) -> dict[object, AstrosplitError]:
    """What the user named and this partition lacks, with the error for when all lack it."""
    absent: dict[object, AstrosplitError] = {}
    inspection, ids = recipe.inspection, recipe.sources.ids if recipe.sources else ()
    for name in filter(None, [*ids, *inspection.shared, inspection.obs_id]):
        errors = []
        for part in data:
            try:
                if name in inspection.shared:
                    dependency_fields(part.table, name, inspection)
                else:
                    require_composite(part.table, name)
            except MissingColumnError as error:
                errors.append(error)
        absent |= {name: errors[0]} if len(errors) == len(data.parts) else {}
    for rule in (rule for rule in recipe.rules if isinstance(rule, Holdout)):
        absent |= {(rule, name): rule.unknown(data, name) for name in rule.absent_names(data)}
    return absent
