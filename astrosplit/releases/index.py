"""One rule's memory, sorted so that a few rows find what they touch without reading the rest.

It is a list of segments, the latest last. A segment has the tables of `identifiers.py`, each sorted
by its column `order`. Here `group` is a number that lasts, and a later record in `groups` replaces
an earlier one. The table `merges` gives the `group` that each `old` number has become, and `rows`
has the `row` and `side` of the rows that each group has in the folder.

The memory of dependencies has no groups. Its tables are records, as `groups` is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.groupwise import bits_per_group, first_row_per_group, look_up
from astrosplit.kernels.sky_search import Sorted, rows_near, sky_order
from astrosplit.kernels.sky_tracks import NO_SPAN, Span
from astrosplit.kernels.sorting import factorize, sort_into_runs
from astrosplit.kernels.spelling import loose_spellings
from astrosplit.kernels.text import offsets_of
from astrosplit.kernels.threads import at_once
from astrosplit.parallel.tables import (
    Columns,
    Tables,
    length,
    only,
    stacked_columns,
    stacked_tables,
    taken,
)
from astrosplit.releases.identifiers import NAMES, distinct, names_in

ON_THE_SKY = ("places", "tracks", "outlines")
_NO_SIZES, _NO_SKIPS = readonly(np.zeros(0)), readonly(np.zeros(0, np.int32))
_SAMPLE = 256  # places, by which a wrong unit is noticed


@dataclass(frozen=True)
class Index:
    segments: Sequence[Tables] = ()

    @classmethod
    def of(cls, parts: Iterable[Tables]) -> Index:
        """From the parts of a memory that was stored whole."""
        whole = stacked_tables([numbered(part) for part in parts])
        return cls([segment_of(whole)] if whole else [])

    @property
    def span(self) -> Span:
        spans = [own["span"]["span"] for own in self.segments if "span" in own]
        return (float(spans[-1][0]), float(spans[-1][-1])) if spans else NO_SPAN

    def whole(self) -> Tables:
        """All segments as one."""
        if len(self.segments) == 1:
            return self.segments[0]
        tables = stacked_tables(self.segments)
        for name, own in tables.items() if "merges" in tables else ():
            if name == "groups":
                tables[name] = taken(own, self.current(own["group"]) == own["group"])
            elif "group" in own:
                own["group"] = self.current(own["group"])
        return segment_of(
            tables | ({"span": {"span": np.array(self.span)}} if "span" in tables else {})
        )

    def touched(self, probes: Tables, reaches: Sequence[float], span: Span) -> Tables:
        """The part of the memory that bears on some new groups, which have these identifiers.

        Of the places of one group that lie within a reach of a new place, one or a few will do.
        """
        years = float(np.nan_to_num(span[1] - span[0]))

        def named() -> list[Tables]:
            return [{k: self.find(k, order_of(k, own))} for k, own in names_in(probes).items()]

        def placed() -> list[Tables]:
            found = []
            for kind, own in only(probes, *ON_THE_SKY, "tried").items():
                ra, dec, size = _discs(kind, own)
                are_points = kind == "places" and size is None
                rows = sort_into_runs(sky_order(ra, dec).view(np.uint64)).rows  # for the cache
                ra, dec = look_up(ra, rows), look_up(dec, rows)
                size = np.zeros(len(ra)) if size is None else size[rows]
                size = size * years if kind == "tracks" else size
                for reach in reaches:
                    found += self.near(ra, dec, size + reach, years, are_points)
            return found

        found = [own for some in at_once(named, placed) for own in some]
        for places in [own["places"] for own in self.segments if "places" in own][:1]:
            found.append(
                {
                    "places": taken(
                        places, np.arange(0, length(places), length(places) // _SAMPLE + 1)
                    )
                }
            )
        tables = {name: own for name, own in stacked_tables(found).items() if length(own)}
        numbers = [self.current(own["group"]) for own in tables.values()]
        for own, current in zip(tables.values(), numbers, strict=True):
            own["group"] = current
        groups = self.records("groups", _unique(np.concatenate([np.zeros(0, np.int64), *numbers])))
        return tables | {"groups": groups, "span": {"span": np.array(self.span)}}

    def near(
        self, ra: Array, dec: Array, reach: Array, years: float, one_each: bool
    ) -> list[Tables]:
        """The places, tracks and outlines within reach of some points."""
        found, probes = [], (readonly(ra), readonly(dec), readonly(reach))
        for segment in self.segments:
            for kind, own in only(segment, *ON_THE_SKY).items():
                rows = rows_near(
                    searchable(own, one_each), years if kind == "tracks" else 1.0, *probes
                )
                found.append({kind: taken(own, _unique(rows))})
        return found

    def find(self, table: str, orders: Array) -> Columns:
        """All rows of a table that have one of these values of `order`, from the earliest."""
        orders, found = _unique(orders), []
        for own in (segment[table] for segment in self.segments if table in segment):
            starts = own["order"].searchsorted(orders)
            starts = starts[own["order"].take(starts, mode="clip") == orders]
            counts, wanted = np.ones(len(starts), np.int64), own["order"][starts]
            more = np.flatnonzero(own["order"].take(starts + 1, mode="clip") == wanted)
            counts[more] = own["order"].searchsorted(wanted[more], "right") - starts[more]
            rows = np.repeat(starts - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
            found.append(taken(own, rows))
        return stacked_columns(found)

    def records(self, table: str, orders: Array) -> Columns:
        """The latest record of each, in order."""
        found = self.find(table, orders)
        return found and _latest(found)

    def records_like(self, table: str, keys: Columns) -> Columns:
        return self.records(table, order_of(table, keys))

    def current(self, numbers: Array) -> Array:
        """The number that each of these groups has now."""
        for merges in (own["merges"] for own in self.segments if "merges" in own):
            at = merges["old"].searchsorted(numbers).clip(max=length(merges) - 1)
            numbers = np.where(merges["old"][at] == numbers, merges["group"][at], numbers)
        return numbers

    def sides(self, numbers: Iterable[int]) -> Iterator[int]:
        """Of a few groups. For those it is quicker than `records`."""
        for number in self.current(np.array([*numbers])):
            for own in (
                segment["groups"] for segment in self.segments[::-1] if "groups" in segment
            ):
                at = own["order"].searchsorted(number)
                if at < len(own["order"]) and own["order"][at] == number:
                    yield own["side"][at]
                    break

    def rows_of(self, numbers: Array) -> Columns:
        """The folder's rows of these groups, also from before they merged."""
        for merges in (own["merges"] for own in self.segments[::-1] if "merges" in own):
            numbers = np.append(numbers, merges["old"][np.isin(merges["group"], numbers)])
        return self.find("rows", numbers)


def segment_of(tables: Tables) -> Tables:
    """Sorts tables whose groups have lasting numbers, and drops what is there twice."""
    segment = only(tables, "span")
    for name, own in tables.items():
        if name == "span" or not length(own):
            continue
        if name == "groups" or "key" in own:
            segment[name] = _latest(own | {"order": order_of(name, own)})
            continue
        own = own if name in ("rows", "merges") else distinct(own)
        if name in ON_THE_SKY:
            ra, dec, size = _discs(name, own)
            own = own | {"ra": ra, "dec": dec} | ({} if size is None else {"size": size})
        own = own | {"order": order_of(name, own)}
        own = segment[name] = taken(own, sort_into_runs(own["order"].view(np.uint64)).rows)
        if name == "places":  # where the next run of one group and side starts
            marks = own["group"] * 4 + own.get("side", 0)
            ends = np.append(np.flatnonzero(marks[1:] != marks[:-1]) + 1, len(marks))
            own["skip"] = np.repeat(ends.astype(np.int32), np.diff(ends, prepend=0))
    return segment


def as_memory(tables: Tables) -> Tables:
    """A segment, or what `touched` gives, as a part of a memory that was stored whole."""
    if "groups" not in tables:
        return {name: only(own, "key", "bits") for name, own in tables.items()}
    numbers = tables["groups"].get("group", np.zeros(0, np.int64))
    empty = {"side": np.zeros(0, np.uint8), "key": np.zeros(0, np.uint64)}
    part = {"groups": empty | only(tables["groups"], "side", "key", "rows", "seen")}
    part["groups"]["number"] = numbers
    for name, own in tables.items():
        if name.startswith(NAMES) or name in ON_THE_SKY:
            added = ("order", "size", "skip", *("ra", "dec") * (name == "outlines"))
            part[name] = {k: values for k, values in own.items() if k not in added}
            codes, present = factorize(own["group"].view(np.uint64))
            part[name]["group"] = look_up(
                numbers.searchsorted(present.view(np.int64)).astype(np.int32), codes
            )
    return part | only(tables, "span")


def order_of(name: str, own: Columns) -> Array:
    """What a table is sorted by, from 0 to 2**63. All spellings of an id have the same."""
    if name in ON_THE_SKY:
        return sky_order(own["ra"], own["dec"], own.get("size"))
    if not name.startswith(NAMES):
        return own["old" if name == "merges" else "group"]
    keys = own["key" if "key" in own else "hash"]
    if "text" in own and not name.startswith(f"{NAMES}shared "):
        whole, stem, _ = loose_spellings(own["text"])
        keys = np.where(stem, stem, whole)
    return (keys >> np.uint64(1)).view(np.int64)


def searchable(own: Columns, one_each: bool) -> Sorted:
    """A table on the sky, as `rows_near` takes it."""
    order, ra, dec = (readonly(own[name]) for name in ("order", "ra", "dec"))
    skips = own.get("skip", _NO_SKIPS) if one_each else _NO_SKIPS
    return order, ra, dec, readonly(own.get("size", _NO_SIZES)), readonly(skips)


def _discs(kind: str, own: Columns) -> tuple[Array, Array, Array | None]:
    """The centre and size of each row. A track's size is its speed."""
    if kind == "tracks":
        return own["ra"], own["dec"], np.hypot(own["east"], own["north"])
    if kind != "outlines":
        return own["ra"], own["dec"], own.get("extent")
    x, y, z = (centres := own["corners"].sum(axis=1)).T
    centres = centres / np.linalg.norm(centres, axis=1, keepdims=True)
    chords = np.linalg.norm(own["corners"] - centres[:, None], axis=2).max(axis=1)
    angles = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), 2 * np.arcsin(chords / 2)
    return np.degrees(angles[0]), np.degrees(angles[1]), np.degrees(angles[2])


def numbered(part: Tables) -> Tables:
    """A part of a memory that is stored whole, with each `group` as its number among all parts."""
    if "side" not in part.get("groups", {}):  # of dependencies, where a key may be there twice
        united = {}
        for name, own in names_in(part).items():
            codes, keys = factorize(own["key"])
            united[name] = {"key": keys, "bits": bits_per_group(own["bits"], codes, len(keys))}
        return united
    groups = dict(part["groups"])
    numbers = groups.pop("number", np.arange(length(groups))).astype(np.int64)
    tables = {
        k: own | {"group": look_up(numbers, own["group"])} if "group" in own else own
        for k, own in part.items()
    }
    return tables | {"groups": groups | {"group": numbers}}


def _unique(values: Array) -> Array:
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def _latest(own: Columns) -> Columns:
    if (own["order"][1:] > own["order"][:-1]).all():
        return own
    codes, orders = factorize(own["order"][::-1].astype(np.uint64))
    return taken(own, len(codes) - 1 - first_row_per_group(codes, len(orders)))
