"""A repeatable sample of the sky in whole patches, so that neighbours are sampled together."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.mixing import scrambled
from astrosplit.kernels.threads import bands, in_parallel

LOTS = 2**15
_PATCHES_PER_DEGREE = 60.0
_FEWEST_LOTS = 100


def sample_sky(ra: Array, dec: Array, wanted: int) -> Array:
    """About `wanted` rows that have a position; more if those would fill only a few patches."""
    lots = draw_lots(ra, dec)
    return np.flatnonzero(lots <= last_lot(histogram(lots, LOTS), wanted))


def draw_lots(ra: Array, dec: Array) -> Array:
    """The lot of each row's patch; LOTS if it has no position."""
    ra, dec, lots = readonly(ra), readonly(dec), np.empty(len(ra), np.uint16)
    in_parallel(lambda part: _draw_lots(ra[part], dec[part], lots[part]), bands(len(ra)))
    return lots


def last_lot(rows: Array, wanted: int) -> int:
    """The lot that completes the sample, given the rows of each."""
    enough = (np.cumsum(rows) >= wanted) & (np.cumsum(rows > 0) >= _FEWEST_LOTS)
    return int(enough.argmax()) if enough.any() else LOTS - 1


@kernel
def _draw_lots(ra: Array, dec: Array, lots: Array) -> None:
    for i in range(len(lots)):
        known = dec[i] == dec[i]
        east = (ra[i] + 360.0 if ra[i] < 0 else ra[i]) * _PATCHES_PER_DEGREE if known else 0.0
        north = (dec[i] + 90.0) * _PATCHES_PER_DEGREE if known else 0.0
        lot = scrambled(np.uint64(int(north) << 32 | int(east))) >> np.uint64(49)
        lots[i] = lot if known else np.uint64(LOTS)
