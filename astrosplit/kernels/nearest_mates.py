"""The nearest row of the same group, among other rows."""

from __future__ import annotations

import math

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.sky_geometry import haversine, separation_haversine

_MOST_STEPS = 1_000  # to the north, and to the south


def nearest_mates(groups: Array, ra: Array, dec: Array, asks: Array) -> tuple[Array, Array]:
    """For each row that `asks`: a row of its group that does not, or -1, and their angle or NaN."""
    height = np.nan_to_num((dec + 90) * 2**23, nan=2**31).astype(np.int64)
    keys, asking = groups.astype(np.int64) << 32 | height, np.flatnonzero(asks)
    others = (others := np.flatnonzero(~asks))[keys[others].argsort(kind="stable")]
    mates, least = np.searchsorted(keys[others], keys[asking]), np.full(len(asking), 2.0)
    _search(readonly(groups, np.int32), readonly(ra), readonly(dec), asking, others, mates, least)
    return mates, 2 * np.degrees(np.arcsin(np.sqrt(np.where(least < 2, least.clip(0, 1), np.nan))))


@kernel
def _search(
    groups: Array, ra: Array, dec: Array, asking: Array, others: Array, mates: Array, least: Array
) -> None:
    """`others` ascend by group and Dec. `mates` comes with each row's place among them."""
    for i in range(len(asking)):
        row, place = asking[i], mates[i]
        mates[i] = -1
        for way in (-1, 1):
            start = place + min(way, 0)
            for at in range(start, start + way * _MOST_STEPS, way):
                if at < 0 or at >= len(others) or groups[others[at]] != groups[row]:
                    break
                other = others[at]
                if mates[i] < 0:
                    mates[i] = other
                rise = dec[other] - dec[row]
                if math.isnan(rise) or haversine(rise) >= least[i]:
                    break
                apart = separation_haversine(ra[row], dec[row], ra[other], dec[other])
                if apart < least[i]:
                    mates[i], least[i] = other, apart
