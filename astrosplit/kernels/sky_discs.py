"""Links discs on the sphere that touch, each with a radius of its own.

The rows are sorted along the HEALPix curve, and are the leaves of a binary tree. Each node knows
the box of its centres and its largest disc, so a huge disc costs only the rows that it covers. Two
nodes are not searched once all their rows are in one group.
"""

from __future__ import annotations

import math

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.components import Labeling, find_root, join_roots, number_components
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.sky_cells import sky_cells
from astrosplit.kernels.sky_grid import ROUNDING_DEG
from astrosplit.kernels.sorting import sort_into_runs
from astrosplit.kernels.threads import bands, in_parallel

_LEAF = 8  # rows
_ROUNDING = math.radians(ROUNDING_DEG)


def disc_groups(ra: Array, dec: Array, radius_deg: Array) -> Labeling:
    """Each row's group (-1 where Dec is NaN), and their number."""
    ra, dec, radius_deg = readonly(ra), readonly(dec), readonly(radius_deg)
    cells = sky_cells(ra, dec, 29).view(np.uint64)
    rows = sort_into_runs(cells).rows[: np.count_nonzero(dec == dec)]
    leaves = 1 << (max(len(rows) - 1, 0) // _LEAF).bit_length()
    discs, parent = np.empty((len(rows), 4)), np.arange(len(rows), dtype=np.int32)
    in_parallel(
        lambda part: _place(ra, dec, radius_deg, rows[part], discs[part]),
        bands(len(rows)),
    )
    # Node n has the children 2n and 2n + 1. Its `owner` is a row in the group of all its rows.
    boxes, owners = np.empty((2 * leaves, 7)), np.full(2 * leaves, -1, np.int32)

    def link(nodes: Array) -> None:
        _link(nodes[0], nodes[-1] + 1, discs, boxes, owners, parent, np.empty((128, 2), np.int64))

    for level in range(leaves.bit_length()) if len(rows) else ():
        nodes = np.arange(leaves >> level, 2 * leaves >> level)
        in_parallel(link, np.array_split(nodes, min(len(nodes), len(bands(len(rows))))))
    count, labels = number_components(parent), np.full(len(dec), -1, np.int32)
    labels[rows] = parent
    return labels, count


@kernel
def _place(ra: Array, dec: Array, radius: Array, rows: Array, discs: Array) -> None:
    for i in range(len(discs)):
        lon, lat = math.radians(ra[rows[i]]), math.radians(dec[rows[i]])
        discs[i, 0], discs[i, 1] = math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon)
        discs[i, 2], discs[i, 3] = math.sin(lat), math.radians(radius[rows[i]])


@step
def _reaches(chord_squared: float, angle: float) -> bool:
    if chord_squared > (angle + _ROUNDING) * (angle + _ROUNDING):  # a chord is shorter than its arc
        return False
    return angle >= math.pi or math.sqrt(chord_squared) <= 2 * math.sin(angle / 2) + _ROUNDING


@step
def _rows_of(leaf: int, boxes: Array, discs: Array) -> tuple[int, int]:
    first = (leaf - len(boxes) // 2) * _LEAF
    return min(first, len(discs)), min(first + _LEAF, len(discs))


@step
def _bound(node: int, discs: Array, boxes: Array) -> None:
    """The least x, y and z of its centres, the greatest x, y and z, and the greatest radius."""
    start, stop = _rows_of(node, boxes, discs)
    for k in range(7):
        sign = 1.0 if k < 3 else -1.0
        least = math.inf
        if node < len(boxes) // 2:
            least = min(sign * boxes[2 * node, k], sign * boxes[2 * node + 1, k])
        else:
            for i in range(start, stop):
                least = min(least, sign * discs[i, k if k < 3 else k - 3])
        boxes[node, k] = sign * least


@step
def _group_of(node: int, discs: Array, boxes: Array, owners: Array, parent: Array) -> int:
    """The root of all the node's rows, or -1 if they are not known to have one."""
    if owners[node] < 0 and node < len(boxes) // 2:
        left, right = np.int64(owners[2 * node]), np.int64(owners[2 * node + 1])
        if min(left, right) >= 0 and find_root(parent, left) == find_root(parent, right):
            owners[node] = left
    elif owners[node] < 0:
        start, stop = _rows_of(node, boxes, discs)
        root = find_root(parent, stop - 1)
        while start < stop and find_root(parent, start) == root:
            start += 1
        owners[node] = root if start == stop else -1
    return find_root(parent, np.int64(owners[node])) if owners[node] >= 0 else -1


@step
def _link_leaves(a: int, b: int, discs: Array, boxes: Array, parent: Array) -> None:
    (a_start, a_stop), (b_start, b_stop) = _rows_of(a, boxes, discs), _rows_of(b, boxes, discs)
    for i in range(a_start, a_stop):
        for j in range(max(b_start, i + 1), b_stop):
            x, y = discs[i, 0] - discs[j, 0], discs[i, 1] - discs[j, 1]
            z = discs[i, 2] - discs[j, 2]
            if _reaches(x * x + y * y + z * z, discs[i, 3] + discs[j, 3]):
                join_roots(parent, find_root(parent, i), find_root(parent, j))


@kernel
def _link(
    first: int, stop: int, discs: Array, boxes: Array, owners: Array, parent: Array, stack: Array
) -> None:
    """Link the rows within each of these nodes, whose children are done."""
    leaves = len(boxes) // 2
    for node in range(first, stop):
        _bound(node, discs, boxes)
        top = 0
        stack[0, 0], stack[0, 1] = (2 * node, 2 * node + 1) if node < leaves else (node, node)
        while top >= 0:
            a, b = stack[top, 0], stack[top, 1]
            top -= 1
            apart, larger = 0.0, 2 * (boxes[a, 6] - boxes[b, 6])
            for k in range(3):
                gap = max(0.0, max(boxes[a, k] - boxes[b, k + 3], boxes[b, k] - boxes[a, k + 3]))
                apart += gap * gap
                larger += boxes[a, k + 3] - boxes[a, k] - boxes[b, k + 3] + boxes[b, k]
            if apart > 5 or not _reaches(apart, boxes[a, 6] + boxes[b, 6]):  # empty, or too far
                continue
            group = _group_of(a, discs, boxes, owners, parent)
            if group >= 0 and group == _group_of(b, discs, boxes, owners, parent):
                continue
            if min(a, b) >= leaves:
                _link_leaves(a, b, discs, boxes, parent)
                continue
            cut_a = b >= leaves or (a < leaves and larger > 0)
            for child in range(2):
                top += 1
                stack[top, 0] = 2 * a + child if cut_a else a
                stack[top, 1] = b if cut_a else 2 * b + child
        if boxes[node, 6] >= 0:
            _group_of(node, discs, boxes, owners, parent)
        else:  # empty, so it follows the last row
            owners[node] = len(discs) - 1
