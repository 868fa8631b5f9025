"""Finds a rule's groups: in each shard, and then stitched across the shards.

Only the groups that reach into several shards come to one process, as pairs of numbers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from astrosplit._core.resources import require_memory
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, connect, merge_labelings, relabeled
from astrosplit.kernels.groupwise import first_row_per_group
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import Tracks, join_along_tracks
from astrosplit.kernels.sorting import factorize, factorize_together
from astrosplit.kernels.text import offsets_of
from astrosplit.partitioned.items import MOTION, TODAY, Linking, rows_of, send_items
from astrosplit.partitioned.job import Job, shards_of
from astrosplit.partitioned.shelf import Columns, Exchange, stacked_columns, taken
from astrosplit.partitioned.traits import Traits

_BYTES_A_STITCH = 150


class Linked(NamedTuple):
    """A shard's items in its own groups. It lies on the shelf."""

    labels: Array
    traits: Traits
    today: Columns  # today's items: their labels, where they came from, and what they count for


class Stitches(NamedTuple):
    """What a shard must know to number its groups among all. It lies on the shelf.

    Groups that have rows today are numbered first, and then those that are only remembered.
    """

    groups: Array  # of the shard, that are parts of larger ones
    traits: Traits  # of those larger ones
    numbers: Array
    leading: Array  # whether each is the part that stands for the whole
    first_numbers: tuple[int, int]  # of its other groups that have rows, and that have none


def find_groups(job: Job, linking: Linking, notes: Notes) -> int:
    """Leave every shard its Linked and Stitches. Returns the number of groups that have rows."""
    for read in job.map("Reading", send_items, linking.exchange(job).senders, linking):
        notes.add(read)
    counts = np.array(job.map("Linking", _link, linking.shards, linking))
    found = [] if linking.has_one_name else job.map("Linking", _match, linking.shards, linking)
    require_memory(
        sum(found) * _BYTES_A_STITCH,
        f"Joining the {sum(found):,} links between shards",
        "Link by fewer id columns, or take a radius that holds the rows of one id.",
    )
    links = [np.zeros((0, 2), np.int64), *(job.shelf.get("links", i) for i in range(len(found)))]
    nodes, ends = np.unique(np.concatenate(links), return_inverse=True)
    components, count = connect(len(nodes), *ends.reshape(-1, 2).T)
    cuts = np.searchsorted(nodes, np.arange(linking.shards + 1) << 32)
    own_groups = np.split(nodes & 0xFFFFFFFF, cuts[1:-1])
    for shard, groups in enumerate(own_groups):
        job.shelf.put("stitched", shard, groups)
    parts = job.map("Linking", _traits_of_stitched, linking.shards)
    whole = Traits.stacked(parts).merged((components, count))

    # Each shard's own groups, and last the stitched ones.
    stitched = [_present_and_absent(own.rows) for own in parts]
    sizes = np.vstack([counts - stitched, _present_and_absent(whole.rows)])
    firsts = offsets_of(sizes.T.ravel())[:-1].reshape(2, -1).T
    numbers = number_groups(whole.rows, firsts[-1])
    leading = np.zeros(len(nodes), bool)
    leading[first_row_per_group(components, count)] = True
    for shard, groups in enumerate(own_groups):
        own = slice(cuts[shard], cuts[shard + 1])
        larger = components[own]
        stitches = Stitches(
            groups, whole.taken(larger), numbers[larger], leading[own], firsts[shard]
        )
        job.shelf.put("stitches", shard, stitches)
    job.shelf.discard("names")
    return int(sizes[:, 0].sum())


def number_groups(rows: Array, firsts: Array | tuple[int, int]) -> Array:
    return np.where(rows > 0, firsts[0] + np.cumsum(rows > 0), firsts[1] + np.cumsum(rows == 0)) - 1


def _present_and_absent(rows: Array) -> tuple[int, int]:
    return int(np.count_nonzero(rows)), int(np.count_nonzero(rows == 0))


def _names_exchange(job: Job, linking: Linking) -> Exchange:
    return Exchange(job.shelf, "names", linking.shards, linking.shards)


def _link(job: Job, linking: Linking, shard: int) -> tuple[int, int]:
    items = linking.exchange(job).receive(shard) or {"kind": np.zeros(0, np.uint8)}
    # Any of these joins the items that have equal values in it, other than 0.
    joining = [*(f"name.{j}" for j in range(len(linking.spaces))), "object", "old", "seam"]
    names = {k: items[name] for k, name in enumerate(joining) if name in items}
    labelings: list[Labeling] = [factorize_together([own], own == 0) for own in names.values()]
    if linking.radius_deg and "dec" in items:
        labelings.insert(0, _on_the_sky(items, linking.radius_deg, linking))
    labels, _ = labeling = merge_labelings(labelings or [(np.zeros(0, np.int32), 0)])
    if linking.has_one_name:  # any item then has all the traits of its group but its rows
        traits = Traits.of_items(taken(items, first_row_per_group(*labeling)), linking)
        traits = traits._replace(rows=np.bincount(labels, rows_of(items)).astype(np.int64))
    else:
        traits = Traits.of_items(items, linking).merged(labeling)
    kept = {
        name: items[name]
        for name in ("kind", "sender", "slot", "class", "repeats")
        if name in items
    }
    today = taken(kept | {"label": labels}, np.flatnonzero(items["kind"] == TODAY))
    job.shelf.put("linked", shard, Linked(labels, traits, today))

    if not linking.has_one_name:
        pieces: list[Columns] = [{"name": np.zeros(0, np.uint64)}]
        for (k, own), by_name in zip(names.items(), labelings[-len(names) :], strict=False):
            rows = first_row_per_group(*by_name)
            nodes = (shard << 32) + labels[rows].astype(np.int64)
            pieces.append({"name": own[rows], "of": np.full(len(rows), k, np.uint8), "node": nodes})
        sent = stacked_columns(pieces)
        to = shards_of(sent["name"], linking.shards)
        _names_exchange(job, linking).send(shard, sent, to)
    return _present_and_absent(traits.rows)


def _on_the_sky(items: Columns, radius_deg: float, linking: Linking) -> Labeling:
    still = sky_groups(items["ra"], items["dec"], radius_deg)
    if "east" not in items:
        return still
    moving = np.flatnonzero((items["east"] != 0) | (items["north"] != 0))
    tracks = Tracks(still[0][moving], *(items[name][moving] for name in ("ra", "dec", *MOTION)))
    merged = join_along_tracks(items["ra"], items["dec"], still, tracks, linking.span, radius_deg)
    return relabeled(still[0], merged)


def _match(job: Job, linking: Linking, shard: int) -> int:
    """Link the groups of different shards that have a name in common. Returns how many links."""
    names, links = _names_exchange(job, linking).receive(shard), [np.zeros((0, 2), np.int64)]
    for k in np.flatnonzero(np.bincount(names["of"])) if names else ():
        own = taken(names, names["of"] == k)
        codes, distinct = factorize(own["name"])
        first = own["node"][first_row_per_group(codes, len(distinct))][codes]
        links.append(np.column_stack([first, own["node"]])[first != own["node"]])
    job.shelf.put("links", shard, found := np.concatenate(links))
    return len(found)


def _traits_of_stitched(job: Job, shard: int) -> Traits:
    traits: Traits = job.shelf.get("linked", shard).traits
    return traits.taken(job.shelf.get("stitched", shard))
