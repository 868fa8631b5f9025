"""Excludes the rows that lie near a row of a more held-out side."""

from __future__ import annotations

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_buffer import near_targets
from astrosplit.kernels.sky_grid import Grid
from astrosplit.rules.sides import BUFFER, TEST, VALIDATION


def buffered(outcomes: Array, grid: Grid) -> Array:
    """The grid's radius is the buffer. An excluded validation row excludes nothing."""
    outcomes = outcomes.copy()
    for side in (TEST, VALIDATION):
        if (held_out := outcomes == side).any():
            outcomes[near_targets(grid, held_out) & (outcomes < side)] = BUFFER
    return outcomes
