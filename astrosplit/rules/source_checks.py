"""The look at all inputs that comes before sources are linked.

It settles what one partition cannot tell alone: which values are placeholders, whether ids are
spelt in several ways, and which years the data span. It refuses what could part a star's rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import ColumnError, DataError, counted, listing, suggestion
from astrosplit.columns.angles import show_angle
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import Keys, refuse_lookalikes, salt_prefix
from astrosplit.columns.motions import Motions
from astrosplit.columns.names import find_composite, plain
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import extremes, rows_among
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.mixing import mixed
from astrosplit.kernels.sky_geometry import farthest_from_first
from astrosplit.kernels.sky_tracks import Tracks, joined_spans
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.spelling import spelling_styles
from astrosplit.kernels.text import Text
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.reductions import count_distinct
from astrosplit.parallel.routing import by_key
from astrosplit.parallel.tables import Tables, taken
from astrosplit.rules.input_match import EARLIER, check_units
from astrosplit.rules.source_linker import SourceLinker

_WORDS = ["na", "n/a", "null", "none", "unknown", "undefined", "-", "--", "?"]
_REPEATED = [int(digit * length) for digit in "123456789" for length in range(3, 10)]
_NUMBERS = [-1, -9, -99, -(2**15), -(2**31), -(2**63), *(-n for n in _REPEATED), 0, 9999, 999999]
# Each id that may mean "unknown", and those that would show it to be one of a series.
_PLACEHOLDERS = {word: list[str]() for word in _WORDS} | {
    str(n): [str(n + 1)] if n >= 0 else [str(n - 1), *[str(n + 1)] * (n < -1)] for n in _NUMBERS
}
_WATCHED = list({*_PLACEHOLDERS, *(n for own in _PLACEHOLDERS.values() for n in own)})
_PLACEHOLDER_ANGLES = [0.0, -1.0, -9.0]
_MANY_ROWS = 3  # at one such position
_DECS_WANTED = 200_000
_NO_MOTION = ("or ignore proper motions", "--no-motion")


class _Watched(NamedTuple):
    """The rows of one id, and the extremes of their positions and of their other ids."""

    rows: int
    label: str
    lows: Array
    highs: Array


@dataclass
class InputStats:
    """Of one partition."""

    watched: dict[str, dict[str, _Watched]] = field(default_factory=dict)  # by column and id
    styles: dict[str, set[int]] = field(default_factory=dict)
    lookalikes: dict[str, dict[int, str]] = field(default_factory=dict)
    lacking: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # files, their columns
    aliased: Array = field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # the names that rows have
    has_positions: bool = False
    at_placeholders: Counter[float] = field(default_factory=Counter)
    some_decs: Array = field(default_factory=lambda: np.zeros(0))
    highest: dict[str, Array] = field(default_factory=dict)  # RA and Dec, of files with no unit
    motions: Motions = field(default_factory=Motions)
    tracks: int = 0


def surveyed(
    rows: Partitions, linker: SourceLinker, remembered: Parts[Tables] | None
) -> SourceLinker:
    """The linker with all that the inputs show."""
    rule, notes = linker.rule, rows.notes
    stride = max(-(-rows.count // _DECS_WANTED), 5 * len(remembered or ()))
    stats = list(rows.map("Surveying", _survey, linker, stride))
    _check_id_columns(rows, linker, stats)
    old = (
        list(rows.executor.map("Surveying", _survey_memory, remembered, stride))
        if remembered
        else []
    )
    if old and linker.checks_twins and not any(own.has_positions for own in old):
        notes.not_checked.append("Twins of earlier sources: the memory has no positions of them.")
    linker = replace(
        linker,
        unknown_ids={} if rule.trust_id else {n: _unknown_ids(n, stats, notes) for n in rule.ids},
        unknown_positions=_unknown_positions(rows, linker, stats),
        checks_twins=linker.checks_twins and any(own.has_positions for own in stats),
        checks_spellings=not rule.trust_id and _spelt_in_several_ways(rule.ids, [*stats, *old]),
        span=joined_spans(*(own.motions.span for own in [*stats, *old])),
        some_decs=np.concatenate([own.some_decs for own in [*stats, *old]]),
    )
    if linker.aliases:
        if named := len(np.unique(np.concatenate([own.aliased for own in stats]))):
            notes.findings.append(f"The aliases name {counted(named, 'id')}.")
        else:
            notes.warn(f"No alias is a value of {listing(rule.ids)}.")
    _check_motions(linker, stats, notes)
    if linker.links_places or linker.checks_twins:
        highest: dict[str, Array] = {}
        for name, own in (pair for one in [*stats, *old] for pair in one.highest.items()):
            highest[name] = np.fmax(own, highest.get(name, 0))
        check_units(rows, linker, remembered, highest)
    for number in range(len(rule.ids)) if linker.radius_deg else ():
        _warn_of_scattered_id(rows, linker, number)
    return linker


def _survey(data: Dataset, linker: SourceLinker, stride: int) -> InputStats:
    rule, found, positions = linker.rule, InputStats(), None
    data.load(rule.needs)
    ids = linker.ids(data)
    if linker.reads_places:
        positions = linker.stated_positions(data)
    for keys in ids:
        others = [*(positions or [None] * 2), *(own.hashes for own in ids if own is not keys)]
        found.watched[keys.name] = _watched_ids(keys, linker.salt, others)
        found.styles[keys.name.lower()], found.lookalikes[keys.name] = keys.styles, keys.lookalikes
        found.lacking[keys.name] = {
            part.table.name: [own.name for own in part.table.fields]
            for part in data
            if not find_composite(part.table, keys.name)
        }
    if aliases := linker.aliases:
        used = np.concatenate([keys.numbered[1] for keys in linker.ids(data, salted=False)])
        found.aliased = np.flatnonzero(np.isin(aliases.hashes, used))
    _note_limits_of_positions(data, linker)
    if positions:
        ra, dec = positions
        alike = dec[ra == dec]
        found.at_placeholders.update({v: int(np.sum(alike == v)) for v in _PLACEHOLDER_ANGLES})
        found.has_positions, found.some_decs = True, dec[::stride][~np.isnan(dec[::stride])]
        found.motions = linker.motions(data)._replace(tracks=Tracks())
        found.tracks = len(linker.motions(data).tracks.groups)
        for part in (own for own in data if rule.position_columns.assumes_degrees(own)):
            low = not np.abs(ra[part.rows][:1000]).max() > 24  # most files are soon ruled out
            ends = [np.fmax.reduce(np.abs(own[part.rows])) if low else 360 for own in positions]
            found.highest[part.table.name] = np.array(ends)
    return found


def _survey_memory(tables: Tables, stride: int) -> InputStats:
    found = InputStats(has_positions="places" in tables)
    for space, own in tables.items():
        found.styles[space.removeprefix("names ")] = (
            spelling_styles(own["text"]) if "text" in own else set()
        )
    if "span" in tables:
        found.motions = Motions(span=tuple(tables["span"]["span"].tolist()))
    if places := tables.get("places"):
        found.some_decs = places["dec"][::stride].copy()
        found.highest[EARLIER] = np.array(
            [np.abs(extremes(places[k])).max() for k in ("ra", "dec")]
        )
    return found


def _watched_ids(
    keys: Keys, salt: str | None, others: Sequence[Array | None]
) -> dict[str, _Watched]:
    wanted = md5_hashes(Text.of(_WATCHED), salt_prefix(salt))
    texts, found = dict(zip(wanted.tolist(), _WATCHED, strict=True)), {}
    rows = rows_among(keys.hashes, wanted)
    rows = rows[~keys.missing[rows]]
    for hashed in np.unique(keys.hashes[rows]).tolist():
        own = rows[keys.hashes[rows] == hashed]
        cells = np.array(
            [np.full(len(own), np.nan) if c is None else c[own] for c in others], float
        )
        lows, highs = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
        found[texts[hashed]] = _Watched(len(own), keys.label(own[0]), lows, highs)
    return found


def _unknown_ids(name: str, stats: Sequence[InputStats], notes: Notes) -> tuple[str, ...]:
    """An id such as -999 is missing if several rows have it, and it is no part of a series.

    An id such as NA or 0 must also join rows that lie apart, or that differ in another id.
    """
    seen, unknown = {text for own in stats for text in own.watched[name]}, []
    for text in sorted(seen & _PLACEHOLDERS.keys()):
        rows, labels, lows, highs = zip(
            *(own.watched[name][text] for own in stats if text in own.watched[name]), strict=True
        )
        if sum(rows) < 2 or seen.intersection(_PLACEHOLDERS[text]):
            continue
        have = f"{sum(rows):,} rows have the {name} {labels[0]!r}"
        unrelated = (np.fmax.reduce(highs) - np.fmin.reduce(lows) > 1 / 60).any()
        if unrelated or (text not in _WORDS and int(text) < 0):
            unknown.append(text)
            notes.warn(f"{have}, which was taken as missing. If it is an id, give --trust-id.")
        elif text in _WORDS:
            notes.warn(
                f"{have}, and were taken for one source. "
                f"If it means 'unknown', give --missing {labels[0]}"
            )
    return tuple(unknown)


def _unknown_positions(
    rows: Partitions, linker: SourceLinker, stats: Sequence[InputStats]
) -> tuple[float, ...]:
    """(0, 0) and the like are missing if more rows have them than a position has on average."""
    counts, notes = sum((own.at_placeholders for own in stats), Counter[float]()), rows.notes
    if max(counts.values(), default=0) < _MANY_ROWS:
        return ()

    def others(data: Dataset) -> Array:
        ra, dec = linker.positions(data)
        return mixed(ra, dec)[~(np.isnan(dec) | (ra == dec) & np.isin(dec, _PLACEHOLDER_ANGLES))]

    keys = rows.aside().map("Surveying", others)
    usual = keys.then(len).total() / max(1, count_distinct(rows.executor, keys, rows.count))
    unknown = tuple(v for v in _PLACEHOLDER_ANGLES if counts[v] >= _MANY_ROWS and counts[v] > usual)
    for value in unknown:
        notes.warn(
            f"{counts[value]:,} rows lie at exactly ({value:g}, {value:g}), "
            "so their position was taken as missing."
        )
    return unknown


def _spelt_in_several_ways(ids: Sequence[str], stats: Sequence[InputStats]) -> bool:
    styles = (set().union(*(own.styles.get(name.lower(), ()) for own in stats)) for name in ids)
    return any(len(own) > 1 and "+" not in name for name, own in zip(ids, styles, strict=True))


def _check_id_columns(rows: Partitions, linker: SourceLinker, stats: Sequence[InputStats]) -> None:
    rule, notes = linker.rule, rows.notes
    for number, name in enumerate(rule.ids):
        lookalikes = {k: v for own in stats for k, v in own.lookalikes[name].items()}
        if lookalikes and len(rows) > 1:
            rows.map("Surveying", _refuse_lookalikes, linker, number, lookalikes)
        lacking = {k: v for own in stats for k, v in own.lacking[name].items()}
        if not lacking or not any(own.styles[name.lower()] for own in stats):
            continue
        bridged = rule.aliases and len(rule.ids) > 1  # aliases are there to join such columns
        if rule.partial_id or rule.trust_id or bridged:
            notes.not_checked.append(f"The {name} of {listing(lacking, 3)}, which has none.")
            continue
        file, columns = next(iter(lacking.items()))
        alike = [c for c in columns if plain(c) and (plain(c) in plain(name) or "id" in plain(c))]
        close = suggestion(name, columns).partition("'")[2].removesuffix("'?")
        likely = next(iter([close] if close else alike), "COLUMN")
        raise ColumnError(
            f"Other inputs have a column {name!r}, and {file} has none. It has: "
            f"{listing(columns, 40)}. No id would join its rows to theirs.",
            ("If the column has another name there", f"--id '{name}|{likely}'"),
            ("If that input has no such id", "--partial-id"),
        )
    if rule.trust_id and rule.ids and not rule.report_only:
        waived = (
            "spellings and placeholders" if rule.radius else "twins, spellings and placeholders"
        )
        notes.not_checked.append(
            f"Whether one star has several ids ({waived}): the ids were trusted."
        )
    elif linker.checks_twins and not any(own.has_positions for own in stats):
        notes.not_checked.append("Whether one star has several ids: no positions were found.")


def _refuse_lookalikes(
    data: Dataset, linker: SourceLinker, number: int, lookalikes: Mapping[int, str]
) -> None:
    refuse_lookalikes(linker.ids(data)[number], lookalikes)


def _check_motions(linker: SourceLinker, stats: Sequence[InputStats], notes: Notes) -> None:
    (first, last), untracked = linker.span, dict[str, float]()
    for name, speed in (pair for own in stats for pair in own.motions.untracked.items()):
        untracked[name] = max(speed, untracked.get(name, 0))
    reach = max(untracked.values(), default=0) * (last - first)
    if not linker.guesses_epochs and reach > (linker.radius_deg or np.inf):
        raise DataError(
            f"The data span {last - first:.3g} years, in which a star of {listing(untracked, 3)} "
            f"moves by up to {show_angle(reach)}. Without the epoch of its position, "
            "it cannot be matched with its other rows.",
            ("Give the year of the positions, or a column of years", "--epoch 2016.0"),
            _NO_MOTION,
        )
    if not linker.radius_deg:
        return
    if untracked:
        notes.not_checked.append(
            f"Proper motions in {listing(untracked, 3)} that have no epoch. Give --epoch YEAR."
        )
    if (tracks := sum(own.tracks for own in stats)) and last > first:
        notes.findings.append(
            f"Proper motions carry {counted(tracks, 'row')} from {first:.2f} to {last:.2f}."
        )
    if tracks and (undated := sum((Counter(own.motions.undated) for own in stats), Counter[str]())):
        notes.warn(
            f"No epoch or time is known for {counted(undated.total(), 'row')} of "
            f"{listing(undated, 3)}, so a fast star there may not meet its track. "
            "Give --epoch YEAR."
        )


def _note_limits_of_positions(data: Dataset, linker: SourceLinker) -> None:
    for part in data if linker.links_places else ():
        if not (pairs := linker.rule.position_columns.candidates(part.table)):
            data.notes.warn(f"No position was found in {part.table.name}: only ids link its rows.")
            continue
        stored = part.column(pairs[0].ra[0]).values
        if getattr(stored, "dtype", None) == np.float32 and (linker.radius_deg or 0) < 0.3 / 3600:
            data.notes.warn(
                f"{pairs[0].ra[0].name!r} is stored as float32, in steps of up to 0.11 arcsec: "
                "too coarse for this radius."
            )


def _warn_of_scattered_id(rows: Partitions, linker: SourceLinker, number: int) -> None:
    executor, limit = rows.executor, max(10 * (linker.radius_deg or 0), 1 / 60)

    def placed_ids(data: Dataset) -> tuple[Tables, None]:
        keys = linker.ids(data)[number]
        own = {"key": keys.hashes} | linker.positions(data)._asdict()
        own = taken(own, ~keys.missing) if data.partial else own | {"code": keys.numbered[0]}
        return {"ids": own}, None

    def scattered(tables: Tables) -> tuple[float, int, int]:
        """The greatest reach, the hash of its id, and the number of ids that reach too far."""
        ids = tables["ids"]
        codes = factorize(ids["key"])[0] if "code" not in ids else ids["code"]
        reach = farthest_from_first(ids["ra"], ids["dec"], codes, codes.max(initial=0) + 1, limit)
        count = int(np.count_nonzero(reach > limit))
        return reach.max(), count and int(ids["key"][(codes == reach.argmax()).argmax()]), count

    def label(data: Dataset) -> str:
        keys = linker.ids(data)[number]
        return next((keys.label(row) for row in np.flatnonzero(keys.hashes == worst)[:1]), "")

    shards = executor.shards_for(rows.count) if len(rows) > 1 else 1
    received, _ = executor.shuffle("Surveying", rows.data.then(placed_ids), by_key, shards)
    found = list(executor.map("Surveying", scattered, received))
    reach, worst, _ = max(found)
    if count := sum(own[2] for own in found):
        name = linker.rule.ids[number]
        rows.notes.warn(
            f"Rows of {name} {next(filter(None, rows.map('Surveying', label)))!r} lie "
            f"{show_angle(reach)} apart, and were kept together ({counted(count, 'id')} in all so "
            "scattered). If an id restarts in each file or field, make it a composite; if it means "
            "'unknown', give it to --missing."
        )
