"""Answers which side new rows are on, from a memory that is indexed once."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from astrosplit._core.errors import AstrosplitError, MissingColumnError
from astrosplit._core.resources import ROW_BYTES, usable_memory
from astrosplit.api.result import as_labels
from astrosplit.columns.keys import salt_prefix, typed_keys
from astrosplit.columns.motions import motion_fields
from astrosplit.engine.assign import INHERITED
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.group import SIDE_BITS, TWIN_DEG
from astrosplit.engine.run import ask_sides
from astrosplit.engine.scan import ScanOptions
from astrosplit.io.inputs import as_list
from astrosplit.kernels.arrays import readonly
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sky_cells import cell_hashes, sky_cells
from astrosplit.kernels.sky_search import rows_near
from astrosplit.releases.identifiers import NAMES
from astrosplit.releases.index import Index, order_of, searchable
from astrosplit.releases.memory import Memory
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES

_NUMBERS, _IDS = (float, np.float64), (str, int, np.str_, np.int64)
_MOST_SCHEMAS = 64


class Lookup:
    """Nothing in it changes but caches, so threads and forks may share it."""

    def __init__(self, recipe: Recipe, memory: Memory) -> None:
        # An alert has no label yet, and needs none: a newcomer takes its plain hash.
        self._recipe, self._memory = replace(recipe, stratify=None, bins=None), memory
        fits = memory.segments or memory.rows * ROW_BYTES < usable_memory()
        self._indexes = {name: memory.index(name) for name in memory.parts} if fits else None
        index = (self._indexes or {}).get("sources")
        self._shortcut = _Shortcut(recipe, index) if index and _is_plain(recipe, index) else None

    def sides(self, rows: Any) -> Any:
        if isinstance(rows, Mapping) and any(map(np.isscalar, rows.values())):
            if self._shortcut and (side := self._shortcut.side(rows)) is not None:
                return side
            rows = _as_table(rows)
        recipe, options = self._recipe, ScanOptions(remembered_rows=self._memory.rows)
        try:
            scanned = open_inputs(as_list(rows), recipe, options)
        except MissingColumnError:  # nor need it list a file
            scanned = open_inputs(as_list(rows), recipe := replace(recipe, files=None), options)
        made = ask_sides(scanned, recipe, self._memory, self._indexes)
        return made.per_row(made.outcomes, as_labels)


def _as_table(alert: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    """Without its nested records, its arrays and its stamps."""
    plain = (pair for pair in alert.items() if not isinstance(pair[1], Mapping | list | np.ndarray))
    return {name: [own] for name, own in plain if not (isinstance(own, bytes) and len(own) > 255)}


def _is_plain(recipe: Recipe, index: Index) -> bool:
    """Whether ids and a radius alone decide, among sources that do not move."""
    rule = recipe.sources
    if rule is None or len(recipe.applied) > 1 or recipe.acted_on or recipe.buffer_deg:
        return False
    special = rule.aliases, rule.extent, rule.overlap, rule.by_digits, rule.angle_unit
    is_moving = any("tracks" in own for own in index.segments)
    return not (any(special) or is_moving or recipe.missing) and rule.frame in (None, "icrs")


class _Shortcut:
    """One alert, looked up with no table built. In any doubt it leaves the answer to the stages."""

    def __init__(self, recipe: Recipe, index: Index) -> None:
        assert recipe.sources is not None
        self._recipe, self._rule, self._index = recipe, recipe.sources, index
        self._radius, self._shares = self._rule.radius_deg, recipe.shares
        self._reach = readonly(np.array([self._radius or TWIN_DEG]))
        places = (own["places"] for own in index.segments if "places" in own)
        self._places = [(searchable(own, True), own["group"]) for own in places]
        self._labels = [as_labels(np.array([code], np.uint8)) for code in range(len(CODES))]
        self._schemas: dict[tuple[Any, ...], tuple[list[str], list[str]] | None] = {}

    def side(self, alert: Mapping[Any, Any]) -> Any:
        if (schema := tuple(alert)) not in self._schemas:
            if len(self._schemas) > _MOST_SCHEMAS:
                return None
            self._schemas[schema] = self._columns(alert)
        if (columns := self._schemas[schema]) is None:
            return None
        ids, place = ([alert[name] for name in own] for own in columns)
        if not (all(type(v) in _IDS for v in ids) and all(type(v) in _NUMBERS for v in place)):
            return None
        if place and not (0 <= place[0] < 360 and abs(place[1]) <= 90):
            return None
        code = self._code([*map(str, ids)], [readonly(np.array([own])) for own in place])
        return None if code is None else self._labels[code].copy()

    def _columns(self, alert: Mapping[Any, Any]) -> tuple[list[str], list[str]] | None:
        """The keys of its ids and of its position, if the stages read these just as they stand."""
        rule = self._rule
        with suppress(AstrosplitError, KeyError):
            scanned = open_inputs([_as_table(alert)], self._recipe, ScanOptions())
            data = (rows := scanned.partitions(self._recipe, True)).data[0]
            linker, table = rule.linker(rows, self._recipe, None), data.parts[0].table
            ids = [own.name for own in rule.key_fields(table)]
            place = [own.name for own in rule.position_columns.fields(table)] * linker.reads_places
            read = [own[0] for own in linker.positions(data)] if place else []
            is_simple = len(ids) == len(rule.ids) and "+" not in "".join(rule.ids)
            if (
                is_simple
                and not motion_fields(table)
                and all(read)
                and read == [alert[n] for n in place]
            ):
                return (ids, place) if place or not rule.radius else None
        return None

    def _code(self, ids: list[str], place: list[Any]) -> int | None:
        named, near, salt = set[int](), set[int](), salt_prefix(self._recipe.salt)
        texts = []
        for column, given in zip(self._rule.ids, ids, strict=True):
            texts.append(text := typed_keys([given]))
            if not (given.isascii() and text.offsets[-1]) or text.item(0) != given.lower():
                return None
            space, hashes = NAMES + column.lower(), md5_hashes(text)
            order = order_of(space, {"hash": hashes, "text": text})[0]
            for own in (segment[space] for segment in self._index.segments if space in segment):
                rows = slice(*(own["order"].searchsorted(order, end) for end in ("left", "right")))
                if any(other != hashes[0] for other in own["hash"][rows]):  # spelt otherwise
                    return None
                named.update(own["group"][rows].tolist())
        for discs, groups in self._places if place else ():
            near.update(groups[rows_near(discs, 1.0, place[0], place[1], self._reach)].tolist())
        if named or near:
            bits = 0
            for side in self._index.sides(named | near):
                bits |= SIDE_BITS[side]
            is_twin = not self._radius and (not named or bits & (bits - 1))
            return None if is_twin else int(INHERITED[bits])
        if self._radius:
            order = self._rule.cell_order
            hashes = cell_hashes(sky_cells(place[0], place[1], order), order, salt)
        else:
            hashes = md5_hashes(texts[0], salt)
        return int(self._shares.by_hash(hashes)[0])
