"""Exact friends-of-friends on the sphere, without listing pairs of rows.

All rows of a grid cell are linked, so the graph's nodes are cells. Two neighbouring cells that are
not yet joined need one pair of rows within the radius, and the search stops at the first.
"""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import find_root, join_roots, number_components
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_geometry import (
    FEW_PAIRS,
    bounding_box,
    box_size,
    cut_box,
    haversine,
    least_haversine,
    put_ranges,
    within,
)
from astrosplit.kernels.sky_grid import build_grid, visit_neighbours
from astrosplit.kernels.sorting import spread_over_rows


def sky_groups(ra_deg: Array, dec_deg: Array, radius_deg: float) -> tuple[Array, int]:
    """Each row's group (-1 where Dec is NaN), and the number of groups.

    Rows are in one group when a chain of separations of at most `radius_deg` joins them.
    RA runs from -360 to 360. The numbering depends on neither row order nor thread count.
    """
    grid = build_grid(ra_deg, dec_deg, radius_deg)
    runs = grid.runs
    parent = np.arange(len(runs.keys), dtype=np.int32)

    def link(pairs: Array, stack: Array) -> None:
        _link(pairs, parent, runs.starts, grid.ra, grid.dec, runs.rows, grid.radius, stack)

    visit_neighbours(grid, link)
    count = number_components(parent[: len(grid.cells)])
    parent[len(grid.cells) :] = -1
    return spread_over_rows(runs, parent), count


@kernel
def _link(
    pairs: Array,
    parent: Array,
    starts: Array,
    ra: Array,
    dec: Array,
    rows: Array,
    radius: float,
    stack: Array,
) -> None:
    """Join the cells that touch."""
    limit = haversine(min(radius, 180.0))
    for k in range(len(pairs)):
        a, b = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
        root_a, root_b = find_root(parent, a), find_root(parent, b)
        if root_a != root_b:
            put_ranges(stack, 0, starts[a], starts[a + 1], starts[b], starts[b + 1])
            if _touch(ra, dec, rows, radius, limit, stack):
                join_roots(parent, root_a, root_b)


@step
def _touch(ra: Array, dec: Array, rows: Array, radius: float, limit: float, stack: Array) -> bool:
    """Whether the two ranges of rows in `stack[0]` hold a pair within the radius.

    Ranges whose boxes are out of reach are dropped; otherwise the larger box is cut in two. Cuts
    only reorder rows inside a range, so the ranges that wait on the stack keep their rows.
    """
    top = 0
    while top >= 0:
        a_start, a_stop, b_start, b_stop = (
            stack[top, 0],
            stack[top, 1],
            stack[top, 2],
            stack[top, 3],
        )
        top -= 1
        few = (a_stop - a_start) * (b_stop - b_start) <= FEW_PAIRS
        for i in range(a_start, a_stop if few else a_start + 1):
            for j in range(b_start, b_stop if few else b_start + 1):
                if within(ra, dec, i, j, radius, limit):
                    return True
        if few:
            continue
        a, b = bounding_box(ra, dec, a_start, a_stop), bounding_box(ra, dec, b_start, b_stop)
        if box_size(a) < box_size(b):
            a, b, a_start, a_stop, b_start, b_stop = b, a, b_start, b_stop, a_start, a_stop
        if box_size(a) > 0 and least_haversine(a, b) <= limit:
            middle = cut_box(ra, dec, rows, a_start, a_stop, a)
            put_ranges(stack, top + 1, a_start, middle, b_start, b_stop)
            put_ranges(stack, top + 2, middle, a_stop, b_start, b_stop)
            top += 2
    return False
