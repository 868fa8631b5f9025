"""Finds twins: sources that their ids keep apart, although their rows lie within an arcsecond."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from astrosplit.columns.partitions import Partitions
from astrosplit.engine.group import TWIN_DEG, Groups, least_hashes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group, in_mixed_clumps, look_up
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_sieve import near_other_ids
from astrosplit.kernels.sky_tracks import Span
from astrosplit.kernels.sorting import factorize
from astrosplit.parallel.executor import Executor, Parts
from astrosplit.parallel.reductions import components, share_keys
from astrosplit.parallel.routing import by_node, node_ids
from astrosplit.parallel.tables import Columns, Tables, length, only, taken
from astrosplit.releases.identifiers import on_the_sky

CLOSE_DEG = TWIN_DEG / 2  # distinct stars are seldom this close, even in a crowded field


@dataclass(frozen=True)
class Twins:
    """For each shard of the whole groups, the `index` of its twins, the `root` of the chain that
    each is in, and whether it is `close` to another."""

    executor: Executor
    found: Parts[Columns]

    def least(self, values: Parts[Array]) -> Parts[Array]:
        """Unsigned values of the whole groups, each replaced by the least in its chain of twins."""
        sent = values.then(_of_twins, self.found)
        shared, _ = share_keys(self.executor, "Comparing twins", sent, least_hashes)
        return self.executor.lazy(_replaced, values, self.found, shared.answers)


def find_twins(rows: Partitions, groups: Groups) -> Twins | None:
    executor, linker, pieces = rows.executor, groups.linker, groups.pieces
    if alone := groups.alone:
        pieces = Parts(lambda _: alone.located, 1)
    nodes = groups.to_pieces(groups.wholes.then(_nodes, groups.wholes.numbers))
    pairs = executor.map("Looking for twins", _pairs, pieces, nodes, linker.span)
    if not any(length(links) for links, _ in pairs):
        return None
    sent = components(executor, pairs.then(itemgetter(0))).then(lambda own: ({"roots": own}, None))
    sent += pairs.then(lambda own: ({"close": {"node": own[1]}}, None))
    received, _ = executor.shuffle("Looking for twins", sent, by_node, len(groups.wholes))
    found = executor.map("Looking for twins", _listed, received)
    return Twins(executor, found)


def _nodes(wholes: Columns, shard: int) -> Columns:
    return {"node": node_ids(shard, np.arange(length(wholes)))}


def _pairs(tables: Tables, nodes: Columns, span: Span) -> tuple[Columns, Array]:
    """The links between twins in one shard, and those twins that are close."""
    if "places" not in tables:
        return dict.fromkeys(("node", "other"), nodes["node"][:0]), nodes["node"][:0]
    if "tracks" not in tables:  # a track could reach any row
        places = only(tables["places"], "ra", "dec", "group")
        tables = {"places": taken(places, near_other_ids(*places.values()))}
    points, (clumps, count) = on_the_sky(tables, TWIN_DEG, span)
    rows = in_mixed_clumps(points["group"], clumps, count)
    points, (clumps, distinct) = taken(points, rows), factorize(clumps[rows].astype("u8"))
    own = look_up(nodes["node"], points["group"])
    pairs = np.column_stack([own, own[first_row_per_group(clumps, len(distinct))][clumps]])
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    close = in_mixed_clumps(own, *sky_groups(points["ra"], points["dec"], CLOSE_DEG))
    return {"node": pairs[:, 0].copy(), "other": pairs[:, 1].copy()}, np.unique(own[close])


def _listed(tables: Tables) -> Columns:
    nodes, firsts = np.unique(tables["roots"]["node"], return_index=True)
    close = np.isin(nodes, tables["close"]["node"])
    return {
        "index": nodes.astype(np.uint32),
        "root": tables["roots"]["root"][firsts],
        "close": close,
    }


def _of_twins(values: Array, found: Columns) -> tuple[Tables, None]:
    return {"twins": {"key": found["root"], "bits": values[found["index"]].astype("u8")}}, None


def _replaced(values: Array, found: Columns, least: Tables) -> Array:
    values = values.copy()
    values[found["index"]] = least["twins"]["bits"]
    return values
