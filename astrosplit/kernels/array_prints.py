"""Fingerprints of runs of numbers, such as the pixels of each row's image."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array, readonly
from astrosplit.kernels.jit import kernel
from astrosplit.kernels.mixing import scrambled


def run_prints(values: Array, offsets: Array) -> Array:
    """One for each `values[offsets[i]:offsets[i + 1]]`. A NaN keeps its place, and adds nothing."""
    numbers, prints = readonly(values, np.float64), np.empty(len(offsets) - 1, np.uint64)
    _sum_runs(numbers, numbers.view(np.uint64), readonly(offsets, np.int64), prints)
    return prints


@kernel
def _sum_runs(numbers: Array, bits: Array, offsets: Array, prints: Array) -> None:
    for i in range(len(prints)):
        total = np.uint64(0)
        for place in range(offsets[i + 1] - offsets[i]):
            at = np.uint64(offsets[i] + place)
            word = bits[at] if numbers[at] != 0 else np.uint64(0)  # -0.0 is 0.0
            if numbers[at] == numbers[at]:
                total += scrambled(word ^ scrambled(np.uint64(place)))
        prints[i] = total
