"""A repeatable sample of the sky in whole patches, so that neighbours are sampled together."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.threads import bands, in_parallel

_PATCHES_PER_DEGREE = 60.0
_FEWEST_PATCHES = 200


def sample_sky(ra: Array, dec: Array, wanted: int) -> Array:
    """About `wanted` rows that have a position; more if those would fill only a few patches."""
    ra, dec = readonly(ra), readonly(dec)
    lots = np.empty(len(ra), np.uint16)
    in_parallel(lambda part: _draw_lots(ra[part], dec[part], lots[part]), bands(len(ra)))
    last = max(wanted * 2**15 // len(ra), _FEWEST_PATCHES)
    while True:
        rows = np.flatnonzero(lots < min(last, 2**15))
        if last >= 2**15 or np.count_nonzero(np.bincount(lots[rows])) >= _FEWEST_PATCHES // 2:
            return rows
        last *= 4


@kernel
def _draw_lots(ra: Array, dec: Array, lots: Array) -> None:
    """A number below 2**15 for each patch, by the SplitMix64 mixer; 2**15 for no position."""
    for i in range(len(lots)):
        known = dec[i] == dec[i]
        east = (ra[i] + 360.0 if ra[i] < 0 else ra[i]) * _PATCHES_PER_DEGREE if known else 0.0
        north = (dec[i] + 90.0) * _PATCHES_PER_DEGREE if known else 0.0
        mixed = np.uint64(int(north) << 32 | int(east)) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        lots[i] = mixed >> np.uint64(49) if known else np.uint64(2**15)
