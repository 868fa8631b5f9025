"""Quick fingerprints of numbers, by the SplitMix64 mixer. They never decide a side."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel, step
from astrosplit.kernels.threads import bands, in_parallel


def mixed(*columns: Array) -> Array:
    """A 64-bit key for each row of 8-byte numbers."""
    keys = np.zeros(len(columns[0]), np.uint64)
    words = [readonly(column).view(np.uint64) for column in columns]
    in_parallel(lambda part: [_mix(own[part], keys[part]) for own in words], bands(len(keys)))
    return keys


@step
def scrambled(bits: np.uint64) -> np.uint64:
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _mix(column: Array, keys: Array) -> None:
    for i in range(len(keys)):
        keys[i] = scrambled(keys[i] ^ column[i])
