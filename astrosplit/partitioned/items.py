"""Sends the evidence of identity to the shard where it can meet its like.

An item is a row, or rows that are alike; a name from the aliases; or something remembered. Its
home is its band of Dec if it has a position that links, and else follows from its first name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from astrosplit.columns.aliases import Aliases
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import read_keys
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group, histogram, look_up
from astrosplit.kernels.sky_tracks import Span, Tracks
from astrosplit.kernels.sorting import factorize_together
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.output.memory_file import read_part
from astrosplit.output.succession import Succession
from astrosplit.partitioned.classes import ClassPlan
from astrosplit.partitioned.job import Job, bands_of, margin_copies, shards_of
from astrosplit.partitioned.shelf import Columns, Exchange, length, stacked_columns, taken
from astrosplit.releases.evidence import in_row_order
from astrosplit.releases.gathering import memory_name
from astrosplit.releases.remembered import Memory, Remembered
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.periods import Periods
from astrosplit.rules.sources import Sources

# The column `kind`. A track is remembered apart from its place, and a copy lies in a margin.
TODAY, ALIAS, REMEMBERED, PLACE, TRACK, COPY = range(6)
MOTION = ("east", "north", "epoch")

GroupedRule = Sources | Periods | Categories | Holdout


@dataclass(frozen=True)
class Linking:
    """How one rule's groups are found."""

    rule: GroupedRule
    shards: int
    placed: bool  # whether items carry positions, to link or only to be remembered
    edges: Array  # of the bands
    span: Span
    moving: bool  # whether any item has a track
    aliases: Aliases | None
    classes: ClassPlan | None
    succession: Succession | None
    remembered: list[Path]  # the parts of its memory

    @property
    def radius_deg(self) -> float | None:
        return self.rule.radius_deg if isinstance(self.rule, Sources) else None

    @property
    def cell_order(self) -> int:
        return self.rule.cell_order if isinstance(self.rule, Sources) else 0

    @property
    def spaces(self) -> list[str]:
        """As the memory calls them. Space `j` has the columns `name.j` and `text.j`."""
        if isinstance(self.rule, Sources):
            return [name.lower() for name in self.rule.ids]
        return ["period" if isinstance(self.rule, Periods) else "value"]

    @property
    def has_one_name(self) -> bool:
        """Whether each group is one name, so that it has one home and a key of its own."""
        return len(self.spaces) == 1 and not (self.radius_deg or self.aliases or self.remembered)

    def exchange(self, job: Job, name: str = "items") -> Exchange:
        return job.exchange(name, self.shards, len(self.remembered))


def remembered_part(linking: Linking, part: int) -> tuple[Remembered, Array]:
    assert linking.succession is not None and not isinstance(linking.rule, Holdout)  # noqa: PT018
    name = memory_name(linking.rule)
    stored, numbers = read_part(linking.remembered[part], name)
    return linking.succession.adjusted(Memory({name: stored})).rules[name], numbers


def send_items(job: Job, linking: Linking, sender: int) -> Notes:
    """The senders are the partitions, and then the parts of the memory."""
    if sender < len(job.plan):
        data = job.plan.read(sender)
        items, slots = _todays_items(linking, data)
        homes, notes = _homes(linking, items), data.notes
        job.shelf.put("slots", sender, (slots, homes))
        if linking.aliases:
            mates = _alias_items(linking.aliases, items, len(linking.spaces))
            items, homes = stacked_columns([items, mates]), np.append(homes, _homes(linking, mates))
    else:
        items, homes = _remembered_items(linking, *remembered_part(linking, sender - len(job.plan)))
        notes = Notes()
    if linking.radius_deg and "dec" in items:
        items, homes = _with_margins(linking, items, homes, sender)
    linking.exchange(job).send(sender, items, homes)
    return notes


def _names(rule: GroupedRule, data: Dataset) -> Iterator[tuple[Array, Callable[[Array], Text]]]:
    """For each space, every row's unsalted hash or 0, and a way to the text of ascending rows."""
    if isinstance(rule, Periods):
        periods = rule.group(data, None)
        texts, labels = periods.key_texts or Text.of([]), periods.labels
        yield (
            look_up(np.append(periods.positions, np.uint64(0)), labels),
            lambda r: texts[labels[r]],
        )
        return
    for name in rule.ids if isinstance(rule, Sources) else [rule.column]:
        keys = read_keys(data, name, None, "id" if isinstance(rule, Sources) else "category")
        yield np.where(keys.missing, np.uint64(0), keys.positions), keys.text


def _todays_items(linking: Linking, data: Dataset) -> tuple[Columns, Array]:
    """The items, and each row's slot among them: -1 if it has no key."""
    rule, names = linking.rule, list(_names(linking.rule, data))
    columns: Columns = {f"name.{j}": hashes for j, (hashes, _) in enumerate(names)}
    keyed = np.any([np.zeros(data.rows, bool), *(hashes != 0 for hashes, _ in names)], axis=0)
    if linking.classes:
        columns["class"] = linking.classes.codes(data)
    if isinstance(rule, Sources) and linking.placed:
        columns["ra"], columns["dec"] = rule.read_positions(data)
        keyed |= ~np.isnan(columns["dec"]) & (rule.radius is not None)
        if len((tracks := rule.read_tracks(data)).groups):
            for name in MOTION:
                columns[name] = np.zeros(data.rows)
                columns[name][tracks.groups] = getattr(tracks, name)
    rows, slots = np.flatnonzero(keyed), np.cumsum(keyed, dtype=np.int32) * keyed - 1
    if not linking.placed and _often_repeated(list(columns.values())):
        alike, count = factorize_together(list(columns.values()), ~keyed)
        firsts = first_row_per_group(alike, count)
        rows = in_row_order(firsts, data.rows)
        slots = look_up(np.append(np.searchsorted(rows, firsts), -1).astype(np.int32), alike)
        columns["repeats"] = np.zeros(data.rows, np.int32)
        columns["repeats"][rows] = histogram(slots, len(rows)) - 1

    items = columns if len(rows) == data.rows else taken(columns, rows)
    for j, (_, text_of) in enumerate(names):
        named = items[f"name.{j}"] != 0
        text, lengths = text_of(rows[named]), np.zeros(len(rows), np.int64)
        lengths[named] = np.diff(text.offsets)
        items[f"text.{j}"] = Text(text.content, offsets_of(lengths))
    return items | {"slot": np.arange(len(rows), dtype=np.int32), "kind": _kind(TODAY, rows)}, slots


def _often_repeated(columns: list[Array]) -> bool:
    """Whether it pays to send alike rows as one item, judged from rows in a few stretches."""
    starts = np.linspace(0, len(columns[0]), 8, endpoint=False).astype(int)
    rows = np.unique((starts[:, None] + np.arange(2048)).clip(max=len(columns[0]) - 1))
    return factorize_together([own[rows] for own in columns])[1] < 0.9 * len(rows)


def rows_of(items: Columns) -> Array:
    """How many of today's rows each item stands for."""
    return (items["kind"] == TODAY) + items.get("repeats", np.int32(0))


def _alias_items(aliases: Aliases, items: Columns, spaces: int) -> Columns:
    """All names of the objects that these items name, each in every space."""
    touched = np.concatenate([aliases.objects_of(items[f"name.{j}"]) for j in range(spaces)])
    own = np.flatnonzero(np.isin(aliases.objects, touched))
    mates: Columns = {
        "kind": _kind(ALIAS, own),
        "object": aliases.objects[own].astype(np.uint64) + 1,
    }
    for j in range(spaces):
        mates |= {f"name.{j}": aliases.hashes[own], f"text.{j}": aliases.text[own]}
    return mates


def _remembered_items(linking: Linking, own: Remembered, numbers: Array) -> tuple[Columns, Array]:
    """The column `old` joins the items of one group. Its names go where its first item does."""
    evidence, places = own.evidence, own.evidence.places
    kinds: list[tuple[int, Array, Columns]] = [
        (PLACE, places.groups, {"ra": places.ra, "dec": places.dec, "ended": places.sides}),
        (
            TRACK,
            evidence.tracks.groups,
            {n: getattr(evidence.tracks, n) for n in Tracks._fields[1:]},
        ),
    ]
    for j, space in enumerate(linking.spaces):
        for groups, hashes, text in [evidence.names[space]] if space in evidence.names else ():
            named = (REMEMBERED, groups, {f"name.{j}": hashes, f"text.{j}": text})
            kinds.insert(len(kinds) if linking.radius_deg else j, named)
    items = stacked_columns(
        [
            more | {"kind": _kind(kind, groups), "group": groups}
            for kind, groups, more in kinds
            if len(groups)
        ]
    )
    if not items:
        return {}, np.zeros(0, np.int64)
    groups, homes = items.pop("group"), _homes(linking, items)
    firsts = first_row_per_group(groups, evidence.count)
    by_position = ~np.isnan(items["dec"]) if linking.radius_deg and "dec" in items else False
    items["old"] = numbers[groups].astype(np.uint64) + 1
    items["old_side"], items["old_key"] = own.sides[groups], own.keys[groups]
    items["old_rows"] = np.where(firsts[groups] == np.arange(len(groups)), own.rows[groups], 0)
    return items, np.where(by_position, homes, homes[firsts[groups]])


def _homes(linking: Linking, items: Columns) -> Array:
    homes, unplaced = np.zeros(length(items), np.int32), np.arange(length(items))
    if linking.radius_deg and "dec" in items:
        homes, unplaced = (
            bands_of(linking.edges, items["dec"]),
            np.flatnonzero(np.isnan(items["dec"])),
        )
    for j in reversed(range(len(linking.spaces))):
        names = items.get(f"name.{j}", np.zeros(length(items), np.uint64))[unplaced]
        homes[unplaced[names != 0]] = shards_of(names[names != 0], linking.shards)
    return homes


def _with_margins(
    linking: Linking, items: Columns, homes: Array, sender: int
) -> tuple[Columns, Array]:
    """Of two rows that link across an edge, the southern is copied north. A track goes wherever
    it reaches. The column `seam` joins an item to its copies."""
    reach, below = (linking.radius_deg or 0) * (1 + 1e-5) + 1e-12, np.zeros(1)
    if "east" in items and linking.span[1] > linking.span[0]:
        years = np.maximum(linking.span[1] - items["epoch"], items["epoch"] - linking.span[0])
        moved = np.hypot(items["east"], items["north"]) * years
        below = np.where(moved > 0, moved + reach, 0)
    rows, bands = margin_copies(linking.edges, items["dec"], homes, below, np.maximum(below, reach))
    if not len(rows):
        return items, homes
    items["seam"] = np.zeros(length(items), np.uint64)
    items["seam"][rows] = (sender << 32) + rows + 1
    linked = {name: items[name] for name in ("ra", "dec", "seam", *MOTION) if name in items}
    copies = taken(linked, rows) | {"kind": _kind(COPY, rows)}
    return stacked_columns([items, copies]), np.append(homes, bands)


def _kind(kind: int, like: Array) -> Array:
    return np.full(len(like), kind, np.uint8)
