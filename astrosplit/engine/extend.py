"""What an appended batch adds to the index, and which earlier rows it turns into conflicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from astrosplit.auditing.sharing import keys_used
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.search import NUMBERS
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import bits_per_group, codes_per_group, look_up, minimum_per_group
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import offsets_of
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Columns, Tables, length, only, stacked_tables, taken
from astrosplit.releases.index import Index, numbered, segment_of
from astrosplit.releases.memory import USES
from astrosplit.rules.sides import EXCLUDED, TEST, sides_of

_NONE = 2**62
_ON_A_SIDE = 2**EXCLUDED - 1


class Extension(NamedTuple):
    """A group is `on` the sides, as bits, where the folder has rows of it."""

    segments: dict[str, Tables]
    groups: Array  # the lasting number of each row's group
    next_number: int
    conflicts: Columns  # earlier rows, as in the table `rows`, that must leave their side
    before: Columns  # `on` and `seen`, of the earlier groups that the batch touches
    after: Columns  # and of what they and the new groups have become
    late_leaks: int  # earlier test rows whose source the batch puts in development


def extension_of(
    made: Assignment, memory: Mapping[str, Parts[Tables]], first_number: int, first_row: int
) -> Extension:
    """`memory` is what the batch would leave if the groups that it touches were all there are."""
    touched, indexes = (made.earlier.touched, made.earlier.indexes) if made.earlier else ({}, {})
    groups, sides = np.concatenate([*made.groups]), sides_of(np.concatenate([*made.outcomes]))
    found = Extension({}, groups + np.int64(first_number), 0, {}, {}, {}, 0)
    used = int(groups.max()) + 1
    for result in made.results:
        name, placement = result.rule.memory_name or "", result.placement
        if placement is None or name not in memory:
            if placement and placement is made.placement:  # values, whose hashes are stable
                hashes = placement.wholes.then(lambda own: (own["hash"] >> 2).view(np.int64))
                found = found._replace(groups=np.concatenate([*placement.spread(hashes, -1)]))
            continue
        tables = stacked_tables([*map(numbered, memory[name])])
        links = tables.pop(NUMBERS, dict.fromkeys(("group", "hash"), np.zeros(0, np.int64)))
        old, count = (
            links["hash"].view(np.int64),
            int(tables["groups"]["group"].max(initial=-1)) + 1,
        )
        lasting = minimum_per_group(old, links["group"], count, _NONE)
        lasting = np.where(lasting == _NONE, first_number + np.arange(count), lasting)
        used, wholes = max(used, count), tables["groups"]["group"]
        if placement is made.placement:
            labels = np.where(groups < placement.counts.total, groups, -1).astype(np.int32)
            of_rows = np.where(labels < 0, found.groups, look_up(np.append(lasting, 0), labels))
            earlier = touched.get(name, {}).get("groups") or {"group": old}
            earlier = taken(earlier, earlier["group"].searchsorted(old))
            earlier.setdefault("on", np.zeros(len(old), np.uint8))
            after = {"on": codes_per_group(sides, labels, count)}
            after["on"] |= bits_per_group(earlier["on"], links["group"], count)
            lost = np.zeros(count, bool)
            lost[wholes] = (tables["groups"]["side"] > TEST) & (not result.rule.report_only)
            after["on"][lost & (after["on"] > 0)] = 1 << EXCLUDED
            if "seen" in tables["groups"]:
                after["seen"] = bits_per_group(tables["groups"]["seen"], wholes, count)
            index, had = indexes.get(name, Index()), earlier["on"] & _ON_A_SIDE > 0
            torn = (
                is_torn(after)[links["group"]] & ~is_torn(earlier) & (earlier["on"] & 1 << TEST > 0)
            )
            found = found._replace(
                groups=of_rows,
                conflicts=index.rows_of(old[lost[links["group"]] & had]),
                before=only(earlier, "on", "seen"),
                after=after,
                late_leaks=int(np.sum(index.rows_of(old[torn]).get("side", 0) == TEST)),
            )
            tables["groups"]["on"] = look_up(after["on"], wholes)
            tables["rows"] = listed_rows(groups, sides, made.rows.file_starts, first_row)
            tables["rows"] = taken(tables["rows"], tables["rows"]["group"] < placement.counts.total)
        tables["merges"] = {"old": old, "group": links["group"]}
        for own in (own for own in tables.values() if "group" in own):
            own["group"] = look_up(lasting, own["group"])
        tables["merges"] = taken(tables["merges"], old != tables["merges"]["group"])
        found.segments[name] = segment_of(tables)
    if USES in memory:
        found.segments[USES] = _uses(made, memory[USES], touched.get(USES, {}))
    return found._replace(next_number=first_number + used)


def is_torn(groups: Columns) -> Array:
    """Whether each has test rows in the folder, and was in development there or before."""
    return (groups["on"] & 1 << TEST > 0) & ((groups["on"] | groups.get("seen", 0)) & 0b11 > 0)


def listed_rows(groups: Array, sides: Array, file_starts: Array, first_row: int) -> Columns:
    """The rows that are on a side, each with its `place` in the file that holds it there."""
    places = np.zeros(len(sides), np.int64)
    for side in range(EXCLUDED):
        before = offsets_of(mask := sides == side)
        places += (before[:-1] - np.repeat(before[file_starts[:-1]], np.diff(file_starts))) * mask
    rows = np.arange(first_row, first_row + len(sides))
    listed = {"group": groups.astype(np.int64), "row": rows, "side": sides, "place": places}
    return taken(listed, sides < EXCLUDED)


def _uses(made: Assignment, uses: Parts[Tables], earlier: Tables) -> Tables:
    """With the number of `tests`: the test rows that have each value."""
    today = made.rows.aside().map("Remembering", keys_used, made.recipe, made.outcomes)
    tables = {}
    for name, own in stacked_tables([*uses, *today, earlier]).items():
        codes, keys = factorize(own["key"])
        tests = np.bincount(codes, own.get("tests", codes * 0), len(keys)).astype(np.int64)
        bits = bits_per_group(own.get("bits", codes * 0).astype(np.uint16), codes, len(keys))
        tables[name] = taken({"key": keys, "bits": bits, "tests": tests}, bits > 0)
    return segment_of({name: own for name, own in tables.items() if length(own)})
