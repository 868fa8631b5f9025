"""The memory that an assignment leaves: all that it and its predecessors saw."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.releases.evidence import distinct_places, distinct_tracks, union
from astrosplit.releases.exclusions import exposure_of
from astrosplit.releases.gathering import gather, memory_name, placed_rows
from astrosplit.releases.remembered import Memory, Remembered
from astrosplit.rules.sources import Sources
from astrosplit.splitting import Assignment, Placement


def read_ahead(assignment: Assignment) -> None:
    """Free the columns that `remember` can do without, after taking from them what it needs."""
    data, rule = assignment.data, assignment.recipe.sources
    if rule is None or rule.report_only:
        return data.release(lambda table: [])
    if rule.radius:
        rule.read_years(data)
    return data.release(rule.key_fields)


def remember(assignment: Assignment) -> Memory:
    earlier = assignment.earlier or Memory()
    rules = {
        memory_name(own.rule): _remember_rule(assignment, own) for own in assignment.placements
    }
    purges = {
        name: exposure_of(
            assignment.dependencies.usage(name), assignment.sides, earlier.purges.get(name)
        )
        for name in map(str.lower, assignment.recipe.purge)
    }
    releases = earlier.followed_by(assignment.digest, (own.keys for own in rules.values()))
    return Memory(rules, purges, releases)


def _remember_rule(assignment: Assignment, placement: Placement) -> Remembered:
    data, (rule, grouping, codes, recall) = assignment.data.aside(), placement
    labels, count = grouping.labels, grouping.count
    evidence = (
        recall.evidence
        if recall
        else gather(rule, grouping, data, assignment.recipe, assignment.dependencies)
    )
    if isinstance(rule, Sources) and len(evidence.places.ra):
        sides = assignment.sides[placed_rows(rule.read_positions(data), labels)]
        evidence = replace(evidence, places=evidence.places._replace(sides=sides))
    sides = look_up(codes, grouping.first_rows)
    balanced = assignment.recipe.balances(rule)
    rows = histogram(labels, count).astype(np.int32) if balanced else np.zeros(count, np.uint8)
    if recall is None:
        evidence = replace(
            evidence,
            places=distinct_places(evidence.places),
            tracks=distinct_tracks(evidence.tracks),
        )
        return Remembered(evidence, sides, grouping.positions, rows)
    components, total = recall.components
    earlier_rows = np.bincount(components[evidence.count :], recall.earlier.rows, total)
    return Remembered(
        union([evidence, recall.earlier.evidence], recall.components),
        np.append(sides, recall.inherited[count:]),
        recall.keys,
        np.append(rows, earlier_rows[count:].astype(rows.dtype)),
    )
