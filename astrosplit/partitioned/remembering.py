"""Writes a rule's memory, a part for each shard."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_tracks import Tracks
from astrosplit.output.memory_file import write_memory
from astrosplit.partitioned.items import COPY, MOTION, PLACE, TODAY
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed, ShardGroups, codes_of
from astrosplit.partitioned.shelf import Columns
from astrosplit.releases.evidence import (
    Evidence,
    Names,
    Places,
    distinct_names,
    distinct_places,
    distinct_tracks,
)
from astrosplit.releases.remembered import Memory, Remembered
from astrosplit.rules.sides import sides_of


def write_parts(placed: Placed, outcomes: Outcomes | None, rule: str, paths: list[Path]) -> Array:
    """Returns some of the keys, to mark this release by.

    Without `outcomes`, each row ended on the side of its group.
    """
    if placed.linking.placed and outcomes:
        placed.job.over_partitions("Remembering", _send_sides, placed, outcomes)
    return np.concatenate(
        placed.job.map(
            "Remembering", _write_part, len(paths), placed, outcomes is not None, rule, paths
        )
    )


def _send_sides(job: Job, placed: Placed, outcomes: Outcomes, partition: int) -> None:
    """A place is remembered with the side that its row ended on. Here each row is an item."""
    slots, homes = job.shelf.get("slots", partition)
    sides = {"side": outcomes.sides(partition)[slots >= 0]}
    job.exchange("ended", placed.linking.shards).send(partition, sides, homes)


def _write_part(
    job: Job, placed: Placed, sent: bool, rule: str, paths: list[Path], shard: int
) -> Array:
    linking, (labels, traits, today) = placed.linking, job.shelf.get("linked", shard)
    groups: ShardGroups = job.shelf.get("groups", shard)
    items, count = linking.exchange(job).receive(shard), len(groups.numbers)
    names = {}
    for j, space in enumerate(linking.spaces):
        if f"name.{j}" in items:
            own = np.flatnonzero(items[f"name.{j}"])
            found = Names(labels[own], items[f"name.{j}"][own], items[f"text.{j}"][own])
            names[space] = distinct_names(found)
    sides, places = codes_of(job, groups, job.plan.recipe.shares, placed.balanced), Places()
    if "dec" in items:
        ended = sides_of(sides)[today["label"]]
        if sent and len(ended):
            ended = job.exchange("ended", linking.shards).receive(shard)["side"]
        places = _places(items, labels, ended)
    tracks = Tracks()
    if "east" in items:
        own = np.flatnonzero(
            ((items["east"] != 0) | (items["north"] != 0)) & (items["kind"] != COPY)
        )
        tracks = Tracks(labels[own], *(items[name][own] for name in ("ra", "dec", *MOTION)))
    rows = np.zeros(count, np.uint8)
    if placed.balanced:
        earlier = np.bincount(labels, items.get("old_rows", np.zeros(len(labels))), count)
        rows = np.where(groups.has_rows, traits.rows, earlier).astype(np.int64)
    evidence = Evidence(count, names, places, tracks=distinct_tracks(tracks), span=linking.span)
    memory = Memory({rule: Remembered(evidence, sides, groups.keys, rows)})
    write_memory(memory, paths[shard], numbers=groups.numbers)
    return groups.keys[:: count // 100 + 1]


def _places(items: Columns, labels: Array, ended: Array) -> Places:
    """`ended` has the sides of today's items."""
    today = items["kind"] == TODAY
    sides = items.get("ended", np.zeros(len(labels), np.uint8))
    sides[today] = ended
    own = np.flatnonzero((today | (items["kind"] == PLACE)) & ~np.isnan(items["dec"]))
    return distinct_places(Places(labels[own], items["ra"][own], items["dec"][own], sides[own]))
