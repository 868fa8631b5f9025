"""Chooses each row's shard, so that rows meet which have one key or lie close on the sky.

A route adds the column `to`. The column `slot` says where to put the answer to a row: it counts
from 1, and is 0 in a copy, which gets no answer.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.text import offsets_of
from astrosplit.parallel.tables import Columns, Tables


def addressed(columns: Columns, to: Array) -> Columns:
    return columns | {"to": to, "slot": np.arange(1, len(to) + 1, dtype=np.int32)}


def by_key(tables: Tables, shards: int, sender: int) -> Tables:
    """The route by which equal values of the column `key` meet."""
    return {name: addressed(own, shards_of(own["key"], shards)) for name, own in tables.items()}


def by_node(tables: Tables, shards: int, sender: int) -> Tables:
    """The route to the shard that the column `node` names. See `node_ids`."""
    return {name: addressed(own, shard_of_node(own["node"])) for name, own in tables.items()}


def shards_of(keys: Array, shards: int) -> Array:
    return ranges_of(mixed(keys), shards)


def ranges_of(hashes: Array, shards: int) -> Array:
    """Shards that each take one range of hashes, in rising order."""
    return ((hashes >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)).astype(np.int32)


def node_ids(shard: int, numbers: Array) -> Array:
    """A name for each of a shard's own things that is unique among all shards. It has 56 bits."""
    return numbers.astype(np.uint64) | np.uint64(shard << 32)


def shard_of_node(nodes: Array) -> Array:
    return (nodes >> np.uint64(32)).astype(np.int32) & 0xFFFFFF


def band_edges(some_decs: Array, shards: int, reach_deg: float) -> Array:
    """Declinations that cut the rows into about equal bands, none much thinner than `reach_deg`.

    Bands have no seam in RA and no special pole, and a row's margin is just a range of Dec.
    """
    edges: list[float] = []
    for edge in np.quantile(some_decs, np.arange(1, shards) / shards) if len(some_decs) else ():
        edges += [edge] if not edges or edge - edges[-1] > 2 * reach_deg else []
    return np.array(edges)


def bands_of(edges: Array, dec: Array) -> Array:
    return np.searchsorted(edges, dec).astype(np.int32)


def margin_copies(
    edges: Array, dec: Array, home: Array, below: Any, above: Any
) -> tuple[Array, Array]:
    """Each row that reaches so far out of the band `home`, and each band that it reaches."""
    limits, south, north = np.concatenate([[-np.inf], edges, [np.inf]]), dec - below, dec + above
    rows = np.flatnonzero((south <= look_up(limits, home)) | (north > look_up(limits[1:], home)))
    low, high = bands_of(edges, south[rows]), bands_of(edges, north[rows])
    counts = high - low + 1
    bands = np.repeat(low - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
    rows = np.repeat(rows, counts)
    return rows[bands != home[rows]], bands[bands != home[rows]].astype(np.int32)
