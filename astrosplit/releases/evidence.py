"""All by which groups can be recognised: names, positions, tracks and footprints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling, merge_groups, relabeled
from astrosplit.kernels.footprint_links import overlap_groups
from astrosplit.kernels.groupwise import first_row_per_group, look_up
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sky_links import sky_groups
from astrosplit.kernels.sky_tracks import NO_SPAN, Span, Tracks, join_along_tracks, joined_spans
from astrosplit.kernels.sorting import factorize, has_repeats
from astrosplit.kernels.text import Text, concatenate


class Names(NamedTuple):
    """The distinct values of one namespace."""

    groups: Array
    hashes: Array  # without salt
    text: Text


_NO_NAMES = Names(np.zeros(0, np.int32), np.zeros(0, np.uint64), Text.of([]))


class Places(NamedTuple):
    groups: Array = np.zeros(0, np.int32)
    ra: Array = np.zeros(0)
    dec: Array = np.zeros(0)
    sides: Array = np.zeros(0, np.uint8)  # that the rows there ended on


class Outlines(NamedTuple):
    groups: Array = np.zeros(0, np.int32)
    corners: Array = np.zeros((0, 4, 3))


@dataclass(frozen=True)
class Evidence:
    count: int  # of groups
    names: dict[str, Names] = field(default_factory=dict)
    places: Places = field(default_factory=Places)
    outlines: Outlines = field(default_factory=Outlines)
    tracks: Tracks = field(default_factory=Tracks)
    span: Span = NO_SPAN  # of all epochs and times of observation


def link(first: Evidence, second: Evidence, radius_deg: float | None) -> Labeling:
    """The component of each group of `first`, then of `second`. Those of `first` number lowest."""
    groups, links = [], []

    def add(one: Names | Places | Outlines, other: Names | Places | Outlines, by: Labeling) -> None:
        groups.append(np.concatenate([one.groups, other.groups + np.int32(first.count)]))
        links.append(by)

    for space in first.names.keys() & second.names.keys():
        one, other = first.names[space], second.names[space]
        codes, distinct = factorize(np.concatenate([one.hashes, other.hashes]))
        add(one, other, (codes, len(distinct)))
    ra = None
    if radius_deg and len(first.places.ra) and len(second.places.ra):
        ra, dec = (np.concatenate([first.places[i], second.places[i]]) for i in (1, 2))
        add(first.places, second.places, sky_groups(ra, dec, radius_deg))
    if len(first.outlines.groups) and len(second.outlines.groups):
        corners = np.concatenate([first.outlines.corners, second.outlines.corners])
        add(first.outlines, second.outlines, overlap_groups(corners))
    components, count = merge_groups(first.count + second.count, zip(groups, links, strict=True))
    if ra is None or not radius_deg or not len(first.tracks.ra) + len(second.tracks.ra):
        return components, count
    into, span = np.split(components, [first.count]), joined_spans(first.span, second.span)
    placed = _stacked(into, first.places[:1], second.places[:1])[0], count
    tracks = Tracks(*_stacked(into, first.tracks, second.tracks))
    return relabeled(components, join_along_tracks(ra, dec, placed, tracks, span, radius_deg))


def union(several: Sequence[Evidence], components: Labeling) -> Evidence:
    """All of it, with nothing twice. `components` has the new group of each of their groups."""
    into = np.split(components[0], np.cumsum([own.count for own in several[:-1]]))
    names = {}
    for space in dict.fromkeys(space for own in several for space in own.names):
        named = [own.names.get(space, _NO_NAMES) for own in several]
        groups, hashes = _stacked(into, *(own[:2] for own in named))
        names[space] = distinct_names(
            Names(groups, hashes, concatenate([own.text for own in named]))
        )
    outlines = _stacked(into, *(own.outlines for own in several))
    kept = np.unique(outlines[1].reshape(-1, 12), axis=0, return_index=True)[1]
    return Evidence(
        components[1],
        names,
        distinct_places(Places(*_stacked(into, *(own.places for own in several)))),
        Outlines(*(array[kept] for array in outlines)),
        distinct_tracks(Tracks(*_stacked(into, *(own.tracks for own in several)))),
        joined_spans(*(own.span for own in several)),
    )


def _stacked(into: Sequence[Array], *several: Sequence[Array]) -> list[Array]:
    """Sets of arrays as one. The first of each holds groups, which `into` renumbers."""
    groups = [look_up(new, own[0]) for new, own in zip(into, several, strict=True)]
    return list(map(np.concatenate, [groups, *zip(*(own[1:] for own in several), strict=True)]))


def distinct_names(names: Names) -> Names:
    kept = first_of_each(names.hashes)
    return Names(names.groups[kept], names.hashes[kept], names.text[kept])


def distinct_tracks(tracks: Tracks) -> Tracks:
    kept = first_of_each(mixed(*tracks[1:])) if len(tracks.ra) else slice(None)
    return Tracks(*(array[kept] for array in tracks))


def distinct_places(places: Places) -> Places:
    if not has_repeats(mixed(places.ra, places.dec)):
        return places
    kept = first_of_each(
        mixed(places.ra, places.dec, places.groups.astype(np.int64) * 4 + places.sides)
    )
    return Places(*(array[kept] for array in places))


def in_row_order(firsts: Array, rows: int) -> Array:
    """Distinct row numbers, sorted."""
    first = np.zeros(rows, bool)
    first[firsts] = True
    return np.flatnonzero(first)


def first_of_each(keys: Array) -> Array:
    codes, distinct = factorize(keys)
    return in_row_order(first_row_per_group(codes, len(distinct)), len(keys))
