"""Finds the rows that lie near any of some target rows, without listing pairs of rows."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, Index, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_geometry import (
    FEW_PAIRS,
    bounding_box,
    box_size,
    cut_box,
    haversine,
    least_haversine,
    put_ranges,
    swap_rows,
    within,
)
from astrosplit.kernels.sky_grid import Grid, visit_neighbours
from astrosplit.kernels.threads import bands, in_parallel


def near_targets(grid: Grid, targets: Array) -> Array:
    """A mask of the rows within the grid's radius of a row under the mask `targets`.

    A cell that holds a target is near as a whole. Only the other cells are searched.
    """
    targets, starts, rows = readonly(targets), grid.runs.starts, grid.runs.rows
    near, ends = np.zeros(len(rows), np.bool_), np.empty(len(grid.cells), np.int32)
    in_parallel(
        lambda b: _targets_first(
            starts[b.start :], grid.ra, grid.dec, rows, targets, ends[b], near
        ),
        bands(len(ends)),
    )
    visit_neighbours(
        grid,
        lambda pairs, stack: _search_cells(
            pairs, starts, ends, grid.ra, grid.dec, rows, grid.radius, stack, near
        ),
    )
    return near


@kernel
def _targets_first(
    starts: Array, ra: Array, dec: Array, rows: Array, targets: Array, ends: Array, near: Array
) -> None:
    """Move each cell's targets to its front, and note where they end."""
    for cell in range(len(ends)):
        end: Index = np.int64(starts[cell])
        for i in range(starts[cell], starts[cell + 1]):
            if targets[rows[i]]:
                swap_rows(ra, dec, rows, i, end)
                end += 1
        ends[cell] = end
        if end > starts[cell]:
            for i in range(starts[cell], starts[cell + 1]):
                near[rows[i]] = True


@kernel
def _search_cells(
    pairs: Array,
    starts: Array,
    ends: Array,
    ra: Array,
    dec: Array,
    rows: Array,
    radius: float,
    stack: Array,
    near: Array,
) -> None:
    limit = haversine(min(radius, 180.0))
    for k in range(len(pairs)):
        a, b = pairs[k, 0], pairs[k, 1]
        if ends[a] > starts[a]:
            a, b = b, a
        if ends[a] == starts[a] and ends[b] > starts[b]:
            put_ranges(stack, 0, starts[a], starts[a + 1], starts[b], ends[b])
            _mark(ra, dec, rows, radius, limit, stack, near)


@step
def _mark(
    ra: Array, dec: Array, rows: Array, radius: float, limit: float, stack: Array, near: Array
) -> None:
    """Mark the rows of the first range in `stack[0]` that are near a row of the second.

    Marked rows move to the front and drop out. As in `sky_links`, boxes that are out of reach
    are dropped, and otherwise the larger is cut in two.
    """
    top = 0
    while top >= 0:
        start, stop, first, last = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        top -= 1
        few = (stop - start) * (last - first) <= FEW_PAIRS or last == first + 1
        for i in range(start, stop):
            for j in range(first, last if few else first + 1):
                if near[rows[i]] or within(ra, dec, i, j, radius, limit):
                    near[rows[i]] = True
                    swap_rows(ra, dec, rows, i, start)
                    start += 1
                    break
        if few or start == stop:
            continue
        own, other = bounding_box(ra, dec, start, stop), bounding_box(ra, dec, first, last)
        if box_size(other) == 0 or least_haversine(own, other) > limit:
            continue
        if box_size(own) > box_size(other):
            middle = cut_box(ra, dec, rows, start, stop, own)
            put_ranges(stack, top + 1, start, middle, first, last)
            put_ranges(stack, top + 2, middle, stop, first, last)
        else:
            middle = cut_box(ra, dec, rows, first, last, other)
            put_ranges(stack, top + 1, start, stop, first, middle)
            put_ranges(stack, top + 2, start, stop, middle, last)
        top += 2
