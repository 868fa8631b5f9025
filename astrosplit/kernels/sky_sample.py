"""A repeatable sample of the sky in whole patches, so that neighbours are sampled together."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.mixing import scrambled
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
    """A number below 2**15 for each patch; 2**15 for no position."""
    for i in range(len(lots)):
        known = dec[i] == dec[i]
        east = (ra[i] + 360.0 if ra[i] < 0 else ra[i]) * _PATCHES_PER_DEGREE if known else 0.0
        north = (dec[i] + 90.0) * _PATCHES_PER_DEGREE if known else 0.0
        lot = scrambled(np.uint64(int(north) << 32 | int(east))) >> np.uint64(49)
        lots[i] = lot if known else np.uint64(2**15)
