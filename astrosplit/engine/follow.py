"""Gives sides to the rows that follow others: those of companions, and those with a blank loan."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from astrosplit._core.errors import DataError, counted, listing
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import Placement
from astrosplit.engine.group import group_rows
from astrosplit.engine.scan import Follower, Scan, ScanOptions, scan
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, look_up
from astrosplit.kernels.mixing import mixed
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Tables, length
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import (
    CROSSED,
    EXCLUDED,
    NO_KEY,
    SPANS_CUT,
    TEST,
    TRAIN,
    UNMATCHED,
    VALIDATION,
    sides_of,
)
from astrosplit.rules.source_linker import SourceLinker
from astrosplit.rules.sources import Sources
from astrosplit.rules.together import Sharing

if TYPE_CHECKING:
    from astrosplit.engine.assignment import Assignment

# From the sides of a source's other rows, as bits, to the code of a row that follows them.
_FOLLOWING = np.array([CROSSED, TRAIN, VALIDATION, SPANS_CUT, TEST, *[SPANS_CUT] * 3], np.uint8)


def follow_sources(
    scanned: Scan, rows: Partitions, sources: Placement | None, outcomes: Parts[Array]
) -> Parts[Array]:
    """Among the inputs. Rows that only a companion has are excluded."""
    main_rows, blanks = scanned.main_rows, any(own.values is None for own in scanned.reader.loans)
    if sources is None or not (blanks or main_rows < rows.count):
        return outcomes

    def follow(data: Dataset, codes: Array, sides: Array, matched: Array) -> Array:
        blank = [getattr(part.table, "follows_id", False) for part in data.parts]
        follows = np.repeat(blank, np.diff(data.starts)) & (codes == NO_KEY) & (sides > 0)
        codes = np.where(follows, look_up(_FOLLOWING, sides & 7), codes)
        is_known = (role(data) == TRAIN) | (matched & 1 << TRAIN > 0)
        return np.where(is_known, codes, np.uint8(UNMATCHED))

    def role(data: Dataset) -> Array:
        """TRAIN stands for the main input."""
        return (np.arange(data.rows) + data.first_row >= main_rows).view(np.uint8)

    roles = rows.data.then(role)
    bits = (sources.overlap(own).bits for own in (outcomes, roles))
    return rows.executor.map("Following", follow, rows.data, outcomes, *bits)


def follow_main(made: Assignment) -> list[Array]:
    """For each row of each companion, a bit for each side that it goes to; 0 if it matches none."""
    followers, notes, found = made.scan.followers, made.rows.notes, []
    by_id = iter(_by_id(made, [own for own in followers if own.by_id and own.input is None]))
    for own in followers:
        if own.input is not None:
            rows = slice(*made.rows.file_starts[own.input : own.input + 2])
            bits = np.uint8(1) << made.sides()[rows]
        elif own.by_id:
            bits = next(by_id)
        else:
            bits = np.uint8(1) << made.sides()[own.rows]
            bits = np.append(bits, np.uint8(0))[own.pointers.owners] if own.pointers else bits
        if unmatched := np.count_nonzero(bits == 0):
            notes.warn(
                f"No row of the main input matches {counted(unmatched, 'row')} of "
                f"{own.table.name}. They are excluded as unmatched."
            )
        found.append(np.where(bits & 7, bits & 7, bits))
    return found


def _by_id(made: Assignment, followers: Sequence[Follower]) -> list[Array]:
    """The main input's ids stand as a memory, so that aliases and other spellings meet too."""
    if not (followers and (main := made.recipe.sources)):
        return []
    rule = Sources(
        main.ids, aliases=main.aliases, trust_id=main.trust_id, partial_id=True, report_only=True
    )
    recipe = Recipe((rule,), test=0.5, missing=made.recipe.missing, per_file=False)
    named = SourceLinker(rule, Sharing({}, recipe.report), noun="source", salt=None)
    main_rows = made.scan.main_rows

    def known(data: Dataset, codes: Array) -> Tables:
        own = named.group(data.aside())
        labels = np.where(np.arange(data.rows) + data.first_row < main_rows, own.labels, -1)
        seen = codes_per_group(sides_of(codes), labels, len(own.hashes))
        return own.names() | {"groups": {"side": seen * 0, "key": own.hashes, "seen": seen}}

    def order(data: Dataset, start: int, stop: int) -> int:
        """A checksum of the ids in their order."""
        at = np.arange(data.rows) + data.first_row - start
        prints = mixed(at, *(own.hashes for own in named.ids(data.aside())))
        return int(prints[(at >= 0) & (at < stop - start)].sum())

    def checksum(rows: Partitions, start: int, stop: int) -> int:
        return int(rows.executor.map("Following", order, rows.data, start, stop).total() % 2**64)

    remembered = made.rows.executor.map("Following", known, made.rows.data, made.outcomes)
    scanned = scan([own.item for own in followers], recipe, ScanOptions(remembered_rows=main_rows))
    with closing(executor := scanned.rows.executor):
        rows = scanned.partitions(recipe, True)
        groups = group_rows(rows, rule.linker(rows, recipe, remembered), remembered, main_rows)
        placed = Placement(
            rows, groups, groups.wholes.then(lambda own: np.zeros(length(own), "u1"))
        )
        bits = np.concatenate([*executor.map("Following", np.asarray, placed.of_rows("seen", 0))])
        if not bits.any():
            raise DataError(
                f"No {listing(rule.ids)} of {listing(rows.files, 3)} is in the main input.",
                ("If the id has another name there", "--id 'COLUMN|OTHER_NAME'"),
                ("If it has other values", "--aliases FILE"),
            )
        found = np.split(bits, rows.file_starts[1:-1])
        for i in np.flatnonzero(np.diff(rows.file_starts) == main_rows):
            # The same ids in the same order are the same rows, which a cut may part.
            if checksum(rows, *rows.file_starts[i : i + 2]) == checksum(made.rows, 0, main_rows):
                found[i] = np.uint8(1) << made.sides()[:main_rows]
    return found


def on_side(bits: Array, side: int) -> Array:
    return (bits & 1 << side > 0) | ((bits == 0) & (side == EXCLUDED))
