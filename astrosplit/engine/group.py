"""Stage 2: finds a rule's groups.

Each partition groups its own rows. If there are other partitions or earlier releases, these local
groups go to shards, where those that share a name or a place become one *piece*. Pieces that reach
into several shards are then stitched into whole groups.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.groupwise import (
    bits_per_group,
    first_row_per_group,
    histogram,
    look_up,
    minimum_per_group,
)
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import offsets_of, smallest_per_group
from astrosplit.parallel.executor import Executor, Parts, return_address
from astrosplit.parallel.reductions import components
from astrosplit.parallel.routing import (
    addressed,
    band_edges,
    bands_of,
    by_key,
    by_node,
    margin_copies,
    node_ids,
    shards_of,
)
from astrosplit.parallel.tables import Columns, Tables, length, only, stacked_columns, taken
from astrosplit.releases.identifiers import (
    NAMES,
    by_name,
    link,
    names_in,
    other_spellings,
    regrouped,
)
from astrosplit.rules.rule import Grouping, Linker
from astrosplit.rules.sides import CONFLICT, TWIN

TWIN_DEG = 1 / 3600
# A remembered side as a bit, so that those of several groups can be united.
SIDE_BITS = np.zeros(256, np.uint8)
SIDE_BITS[[0, 1, 2, TWIN, CONFLICT]] = 1, 2, 4, 8, 16


class Ranked(Protocol):
    """Classes of rows. A group takes that of its rows which has the least `rarity`."""

    @property
    def rarity(self) -> Array: ...

    def codes(self, data: Dataset) -> Array: ...


class Merge(NamedTuple):
    """How smaller groups became larger ones: for each, its `label` there and its return address."""

    links: Parts[Columns]
    senders: int


@dataclass(frozen=True)
class Groups:
    """`wholes` has a row for each group: the `hash` of its key, and after a merge its `rows` today.

    A balance adds the rarest `class` of each. A memory adds the remembered `sides` as bits, the
    `old_key`, the `old_rows`, and the sides on which it was `seen`.
    """

    executor: Executor
    linker: Linker
    labels: Parts[Array]  # the local group of each row, or -1
    pieces: Parts[Tables]  # as in `releases/identifiers.py`, and with `groups` like `wholes`
    wholes: Parts[Columns]
    into_pieces: Merge | None = None
    into_wholes: Merge | None = None
    alone: Grouping | None = None  # the one partition's, if there was nothing to merge

    def to_pieces(self, of_wholes: Parts[Columns]) -> Parts[Columns]:
        return self._back(self.into_wholes, of_wholes)

    def to_local(self, of_pieces: Parts[Columns]) -> Parts[Columns]:
        return self._back(self.into_pieces, of_pieces)

    def _back(self, merge: Merge | None, values: Parts[Columns]) -> Parts[Columns]:
        if merge is None:
            return values
        answers, _ = self.executor.answer(
            "Placing", values.then(_answer, merge.links), merge.senders
        )
        return answers.then(itemgetter("groups"))


def per_row(labels: Array, values: Array, keyless: int) -> Array:
    """The value of each row's group."""
    return look_up(np.append(values, values.dtype.type(keyless)), labels)


def group_rows(
    rows: Partitions,
    linker: Linker,
    remembered: Parts[Tables] | None = None,
    remembered_rows: int = 0,
    weighed: bool = False,
    classes: Ranked | None = None,
) -> Groups:
    """`weighed` asks for the rows of each group, even if there is nothing to merge."""
    executor = rows.executor
    if not (remembered or linker.checks_spellings or executor.scratch):
        (alone,) = rows.map("Grouping", linker.group)
        wholes = executor.lazy(_summary, rows.data, alone, weighed, classes)
        pieces = executor.lazy(lambda whole: alone.identifiers() | {"groups": whole}, wholes)
        return Groups(
            executor, linker, Parts(lambda _: alone.labels, 1), pieces, wholes, alone=alone
        )
    sent = rows.data.then(_local_groups, linker, classes)
    if remembered:
        sent += remembered.then(remembered_groups)
    shards = executor.shards_for(rows.count + remembered_rows)
    groups, kept = merge_groups(executor, linker, sent, len(rows), shards)
    rows.add_notes(notes for _, notes in kept)
    return Groups(executor, linker, kept.then(itemgetter(0)), *groups)


def merge_groups(
    executor: Executor, linker: Linker, sent: Parts[tuple[Tables, Any]], answered: int, shards: int
) -> tuple[tuple[Parts[Tables], Parts[Columns], Merge, Merge | None], Parts[Any]]:
    """The pieces, the wholes and the two merges; and what the first `answered` senders kept."""
    reach = linker.radius_deg or TWIN_DEG * linker.checks_twins
    banded = (reach or linker.extents) and shards > 1
    edges = band_edges(linker.some_decs, shards, reach) if banded else None
    route = partial(_to_homes, edges=edges, reach=reach, span=linker.span)
    received, kept = executor.shuffle("Grouping", sent, route, shards)
    received = executor.lazy(_numbered_through, received)
    stitched = shards > 1 and not linker.has_one_name
    linking = received.then(_link_shard, linker, answered, received.numbers, stitched)
    names, linked = executor.shuffle("Linking", linking, by_key, shards if stitched else 1)
    summaries, into_pieces = linked.then(itemgetter(1)), Merge(linked.then(itemgetter(2)), answered)
    pieces = executor.lazy(
        lambda own, by: regrouped(own, by[0]) | {"groups": by[1]}, received, linked
    )
    wholes, into_wholes = _stitch(executor, summaries, names) if stitched else (summaries, None)
    return (pieces, wholes, into_pieces, into_wholes), kept.first(answered)


def _summary(data: Dataset, own: Grouping, weighed: bool, classes: Ranked | None) -> Columns:
    summary = {"hash": own.hashes}
    if weighed:
        summary["rows"] = histogram(own.labels, len(own.hashes)).astype(np.int32)
    if classes:
        summary["class"] = rarest_classes(classes, data, own.labeling)
    return summary


def rarest_classes(classes: Ranked, data: Dataset, labeling: Labeling) -> Array:
    """The rarest class of each group, as its rank by rarity."""
    ranks = look_up(classes.rarity, classes.codes(data))
    return minimum_per_group(ranks, *labeling, len(classes.rarity)).astype(np.int16)


def _local_groups(
    data: Dataset, linker: Linker, classes: Ranked | None
) -> tuple[Tables, tuple[Array, Notes]]:
    data = data.aside()
    own = linker.group(data)
    summary = _summary(data, own, True, classes) | own.precedence()
    return {"groups": summary} | own.identifiers(), (own.labels, data.notes)


def remembered_groups(tables: Tables) -> tuple[Tables, None]:
    stored = tables["groups"]
    groups = {"sides": SIDE_BITS[stored["side"]], "old_key": stored["key"]} | only(stored, "seen")
    groups |= {"old_rows": stored["rows"]} if "rows" in stored and stored["rows"].any() else {}
    sent = {name: own for name, own in tables.items() if name != "span"} | {"groups": groups}
    if "number" in stored:  # which joins the parts of one group
        own = np.arange(length(stored), dtype=np.int32)
        sent[f"{NAMES}#part"] = {"group": own, "hash": stored["number"].astype(np.uint64)}
    return sent, None


def _to_homes(
    tables: Tables,
    shards: int,
    sender: int,
    edges: Array | None,
    reach: float,
    span: Sequence[float],
) -> Tables:
    """A group goes whole to the band of one of its places, or else to the shard of a name.

    A place or track that also bears on another band goes there as a copy, in a group of its own.
    """
    homes = np.zeros(count := length(tables["groups"]), np.int32)
    for _, names in sorted(
        names_in(tables).items(), key=itemgetter(0)
    ):  # real names last, so that they win
        homes[names["group"]] = shards_of(names["hash"], shards)
    tables, copies = tables | {"groups": addressed(tables["groups"], homes)}, {}
    if edges is not None and "places" in tables:
        homes[tables["places"]["group"]] = bands_of(edges, tables["places"]["dec"])
        for kind, own in only(tables, "places", "tracks").items():
            below = own.get("extent", 0)
            above = (reach + below) * (1 + 1e-5) + 1e-12  # of two points, the southern goes north
            if kind == "tracks":
                years = np.nan_to_num(np.maximum(span[1] - own["epoch"], own["epoch"] - span[0]))
                below = above = above + np.hypot(own["east"], own["north"]) * years
            rows, bands = margin_copies(
                edges, own["dec"], look_up(homes, own["group"]), below, above
            )
            copies[kind] = taken(own, rows) | {"to": bands, "copy": np.ones(len(rows), np.uint8)}
    if copies:
        pairs = [own.pop("to").astype(np.int64) << 32 | own["group"] for own in copies.values()]
        ghosts, numbers = np.unique(np.concatenate(pairs), return_inverse=True)
        for (kind, own), group in zip(
            copies.items(), np.split(numbers, [len(pairs[0])]), strict=False
        ):
            own["group"] = (count + group).astype(np.int32)
            tables[kind] = stacked_columns([tables[kind], own])
        homes, originals = np.append(homes, (ghosts >> 32).astype(np.int32)), ghosts & 0xFFFFFFFF
        tables["groups"] = stacked_columns([tables["groups"], {"to": homes[count:]}])
        both = np.append(originals, count + np.arange(len(ghosts))).astype(np.int32)
        tables[f"{NAMES}#seam"] = {"group": both, "hash": node_ids(sender, np.tile(originals, 2))}
    # Each shard gets its groups in order, so number them as it will see them.
    order, places = (
        homes.astype(np.min_scalar_type(shards)).argsort(kind="stable"),
        np.empty_like(homes),
    )
    places[order] = np.arange(len(homes)) - offsets_of(histogram(homes, shards))[homes[order]]
    routed = regrouped(tables, places)
    for name, own in routed.items():
        own["to"] = look_up(homes, tables[name]["group"])
    return routed | {"groups": tables["groups"]}


def _numbered_through(tables: Tables) -> Tables:
    """With the groups of all senders numbered in one run."""
    if "sender" not in tables["groups"]:
        return tables
    firsts = offsets_of(np.bincount(tables["groups"]["sender"])).astype(np.int32)
    return {
        name: own
        if name == "groups"
        else own | {"group": own["group"] + look_up(firsts, own["sender"])}
        for name, own in tables.items()
    }


def _link_shard(
    tables: Tables, linker: Linker, answered: int, shard: int, stitched: bool
) -> tuple[Tables, tuple[Array, Columns, Columns]]:
    """Sends on the names of its pieces. Keeps the piece of each group, the pieces, and a Merge."""
    tables = tables | (other_spellings(tables) if linker.checks_spellings else {})
    names = {space: by_name(own) for space, own in names_in(tables).items()}
    labels, count = link(tables, names, linker.radius_deg, linker.span)
    sent = {}
    for space, (codes, distinct) in names.items() if stitched else ():
        firsts, own = first_row_per_group(codes, distinct), tables[space]
        rows = np.append(firsts[firsts >= 0], np.flatnonzero(codes < 0))
        nodes = node_ids(shard, look_up(labels, own["group"][rows]))
        sent[space] = {"key": own["hash"][rows], "node": nodes}
        sent[space] |= {"weak": (codes[rows] < 0).view(np.uint8)} if "weak" in own else {}
    links = return_address(tables["groups"]) | {"label": labels}
    asked = (links.get("sender", 0) < answered) & (links.get("slot", 1) > 0)
    links = links if np.all(asked) else taken(links, asked)
    return sent, (labels, _merged(tables["groups"], (labels, count)), links)


def _stitch(
    executor: Executor, pieces: Parts[Columns], names: Parts[Tables]
) -> tuple[Parts[Columns], Merge | None]:
    """Pieces that have a name in common go to the shard of the first of them."""
    links, shards = executor.map("Linking", _cross_shard_links, names), len(pieces)
    if not any(map(length, links)):
        return pieces, None
    roots = components(executor, links).then(lambda own: ({"roots": own}, None))
    roots, _ = executor.shuffle("Linking", roots, by_node, shards)
    sent = pieces.then(_with_root, roots, pieces.numbers)
    joined = executor.map("Linking", _join, executor.shuffle("Linking", sent, by_node, shards)[0])
    return joined.then(itemgetter(0)), Merge(joined.then(itemgetter(1)), shards)


def _cross_shard_links(tables: Tables) -> Columns:
    links = [dict.fromkeys(("node", "other"), np.zeros(0, np.uint64))]
    for own in tables.values():
        codes, count = by_name(own | {"hash": own["key"]})
        first = look_up(own["node"], per_row(codes, first_row_per_group(codes, count), 0))
        links.append(
            taken({"node": own["node"], "other": first}, (codes >= 0) & (own["node"] != first))
        )
    return stacked_columns(links)


def _with_root(pieces: Columns, roots: Tables, shard: int) -> tuple[Tables, None]:
    nodes = node_ids(shard, np.arange(length(pieces)))
    nodes[roots["roots"]["node"].astype(np.uint32)] = roots["roots"]["root"]
    return {"groups": pieces | {"node": nodes}}, None


def _join(tables: Tables) -> tuple[Columns, Columns]:
    pieces = tables["groups"]
    labels, roots = factorize(pieces["node"])
    return _merged(pieces, (labels, len(roots))), return_address(pieces) | {"label": labels}


def _merged(groups: Columns, labeling: Labeling) -> Columns:
    """The summary of each larger group, from those of its parts."""
    labels, count = labeling
    rows = groups.get("rows", np.zeros(len(labels), np.int32))
    merged: Columns = {"rows": np.bincount(labels, rows, count).astype(np.int64)}
    today = labels if rows.all() else np.where(rows > 0, labels, np.int32(-1))
    if "class" in groups:
        merged["class"] = minimum_per_group(groups["class"], today, count, 2**15 - 1).astype(
            np.int16
        )
    if "rank" in groups:
        least = minimum_per_group(groups["rank"], today, count, 2**63 - 1)
        today = np.where(groups["rank"] == per_row(today, least, 0), today, np.int32(-1))
    if "text" in groups:
        own = np.append(np.flatnonzero(today >= 0), 0)
        keyed = own[smallest_per_group(groups["text"][own[:-1]], today[own[:-1]], count)]
    else:
        keyed = first_row_per_group(today, count)
    merged |= {"hash": np.zeros(count, np.uint64)} | taken(
        only(groups, "hash", "rank", "text"), keyed
    )
    if "sides" in groups:
        old = np.where(groups["sides"] > 0, labels, np.int32(-1))
        merged["old_key"] = least_hashes(groups["old_key"], old, count)
    if "old_rows" in groups:
        merged["old_rows"] = np.bincount(labels, groups["old_rows"], count).astype(np.int64)
    return merged | {
        k: bits_per_group(v, *labeling) for k, v in only(groups, "sides", "seen").items()
    }


def least_hashes(hashes: Array, groups: Array, count: int) -> Array:
    sign = np.uint64(2**63)
    return (
        minimum_per_group((hashes ^ sign).view(np.int64), groups, count, 2**63 - 1).view("u8")
        ^ sign
    )


def _answer(values: Columns, links: Columns) -> tuple[Tables, None]:
    return {"groups": taken(values, links["label"]) | return_address(links)}, None
