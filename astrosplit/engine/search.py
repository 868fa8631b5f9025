"""Recalls only the part of a memory that today's rows touch, so the cost follows those rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from astrosplit.auditing.sharing import keys_used
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.group import TWIN_DEG
from astrosplit.engine.recall import Earlier
from astrosplit.engine.twins import CLOSE_DEG
from astrosplit.kernels.sky_tracks import joined_spans
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables, stacked_tables
from astrosplit.releases.identifiers import NAMES
from astrosplit.releases.index import Index, as_memory
from astrosplit.releases.memory import USES
from astrosplit.rules.input_match import in_other_units
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule

NUMBERS = f"{NAMES}(number)"  # as a name, a group's lasting number follows it through any merge


def indexes_of(earlier: Earlier) -> dict[str, Index]:
    memory = earlier.memory
    stored = memory.segments and not earlier.is_adjusted
    return {n: memory.index(n) if stored else Index.of(earlier.of(n) or ()) for n in memory.parts}


def searched(
    earlier: Earlier, indexes: Mapping[str, Index], rows: Partitions, recipe: Recipe
) -> Earlier:
    found, touched = dict[str, Parts[Tables]](), dict[str, Tables]()
    for rule in recipe.applied:
        if (name := rule.memory_name) and name in indexes:
            for _ in range(1 + bool(rows.pictures)):  # their middles lead to whole pictures
                touched[name] = _touched(
                    indexes[name], rows.aside(), recipe, rule, found.get(name), earlier.asks_only
                )
                part = as_memory(touched[name])
                numbers = part["groups"].pop("number").view(np.uint64)
                part[NUMBERS] = {"group": np.arange(len(numbers), dtype=np.int32), "hash": numbers}
                found[name] = Parts.of([part])
    if USES in indexes and (recipe.purge or not earlier.asks_only):
        keys = stacked_tables([*rows.aside().map("Recalling", keys_used, recipe, None)])
        records = {name: indexes[USES].records_like(name, own) for name, own in keys.items()}
        touched[USES] = {name: own for name, own in records.items() if own}
        found[USES] = Parts.of([as_memory(touched[USES])])
    memory = replace(earlier.memory, parts={}, rows=0)
    return replace(earlier, memory=memory, recalled=found, indexes=indexes, touched=touched)


def _touched(
    index: Index,
    rows: Partitions,
    recipe: Recipe,
    rule: Rule,
    known: Parts[Tables] | None,
    asks_only: bool,
) -> Tables:
    first = rule.linker(rows, recipe, known)
    assert first is not None
    linker = replace(first, span=joined_spans(first.span, index.span))
    probes = stacked_tables([*rows.map("Recalling", lambda own: linker.group(own).identifiers())])
    if rule is recipe.sources and "places" in probes:
        probes |= in_other_units(probes["places"])
    twins = [TWIN_DEG, *[CLOSE_DEG] * (not asks_only)] * linker.checks_twins
    reaches = {*filter(None, [linker.radius_deg, linker.margin_deg, *twins])}
    return index.touched(probes, [*reaches] or [0], linker.span)
