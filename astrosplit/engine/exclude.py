"""Stage 5: excludes the rows that lie too near another side, or share a purged dependency with it.

What was trained on cannot be unseen, so against an earlier release it is the newcomer that goes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from astrosplit._core.errors import counted
from astrosplit.auditing.sharing import purged
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import RuleResult
from astrosplit.engine.recall import Earlier
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_grid import build_grid
from astrosplit.parallel.executor import Parts, return_address
from astrosplit.parallel.routing import addressed, band_edges, bands_of, margin_copies
from astrosplit.parallel.tables import Tables, only, stacked_columns, taken
from astrosplit.releases.memory import USES
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import BUFFER, TEST, TRAIN, VALIDATION


def exclude(
    rows: Partitions,
    recipe: Recipe,
    results: Sequence[RuleResult],
    outcomes: Parts[Array],
    earlier: Earlier | None = None,
    checked: bool = True,
) -> Parts[Array]:
    """First against earlier releases, and then among today's rows."""
    margins = [
        (own.placement.groups.linker, own.remembered)
        for own in results
        if own.placement and own.placement.groups.linker.margin_deg
    ]
    if earlier:
        for linker, remembered in margins:
            if remembered:
                outcomes = _apply_margin(rows, linker, outcomes, remembered, earlier.memory.rows)
        for name in recipe.purge if (uses := earlier.of(USES)) else ():
            outcomes = purged(rows, recipe, name, outcomes, uses, checked=False)
    for linker, _ in margins:
        outcomes = _apply_margin(rows, linker, outcomes, None, 0)
    for name in recipe.purge:
        outcomes = purged(rows, recipe, name, outcomes, None, checked)
    return outcomes


def _apply_margin(
    rows: Partitions,
    linker: Linker,
    outcomes: Parts[Array],
    remembered: Parts[Tables] | None,
    more: int,
) -> Parts[Array]:
    """In bands of Dec, each with the rows of its neighbours that can bear on it."""
    executor, shards = rows.executor, rows.executor.shards_for(rows.count + more)
    # A test row may exclude a validation row, which would have excluded a train row.
    reach = 2 * linker.margin_deg * (1 + 1e-5)
    route = partial(_to_bands, edges=band_edges(linker.some_decs, shards, reach), reach=reach)
    sent = rows.data.then(_placed_rows, linker, outcomes)
    if remembered:
        sent += remembered.then(
            lambda own: (
                {"old": only(own["places"], "ra", "dec", "side")} if "places" in own else {},
                0,
            )
        )
    received, unplaced = executor.shuffle("Excluding", sent, route, shards)
    if sum(unplaced) and linker.margin_reason == BUFFER:
        rows.notes.not_checked.append(
            f"The buffer, for {counted(sum(unplaced), 'row')} with no position."
        )
    answers = received.then(
        _exclude_in_band, linker.margin_deg, linker.margin_reason, bool(remembered)
    )
    return executor.answer("Excluding", answers, len(rows))[0].then(lambda own: own["rows"]["code"])


def _placed_rows(data: Dataset, linker: Linker, codes: Array) -> tuple[Tables, int]:
    positions = linker.positions(data.aside())
    return {"rows": positions._asdict() | {"code": codes}}, int(np.isnan(positions.dec).sum())


def _to_bands(tables: Tables, shards: int, sender: int, edges: Array, reach: float) -> Tables:
    routed = {}
    for name, own in tables.items():
        homes = bands_of(edges, own["dec"])
        rows, bands = margin_copies(edges, own["dec"], homes, reach, reach)
        routed[name] = stacked_columns([addressed(own, homes), taken(own, rows) | {"to": bands}])
    return routed


def _exclude_in_band(
    tables: Tables, margin_deg: float, reason: int, from_earlier: bool
) -> tuple[Tables, None]:
    rows, codes = tables["rows"], tables["rows"]["code"].copy()
    if not from_earlier:
        grid = build_grid(rows["ra"], rows["dec"], margin_deg)
        for side in (TEST, VALIDATION):  # an excluded validation row excludes nothing
            if (held_out := codes == side).any():
                codes[near_targets(grid, held_out) & (codes < side)] = reason
    elif "side" in (old := tables.get("old", {})):
        ra, dec = (np.append(rows[axis], old[axis]) for axis in ("ra", "dec"))
        grid = build_grid(ra, dec, margin_deg)
        for side in (TRAIN, VALIDATION, TEST):
            targets = np.append(np.zeros(len(codes), bool), old["side"] == side)
            codes[near_targets(grid, targets)[: len(codes)] & (codes != side) & (codes <= TEST)] = (
                reason
            )
    return {"rows": return_address(rows) | {"code": codes}}, None
