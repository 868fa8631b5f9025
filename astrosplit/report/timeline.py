"""The picture of each side's rows along a time or another ordered column."""

from __future__ import annotations

import numpy as np

from astrosplit.auditing.coverage import Sample
from astrosplit.columns.clock import FIRST_MJD, LAST_MJD, MJD_OF_1970
from astrosplit.kernels.arrays import Array
from astrosplit.report import svg
from astrosplit.rules.sides import SIDES

_BARS, _ROW, _MARGIN = 120, 64, 60
_EPOCH = np.datetime64(0, "s")


def timeline(sample: Sample) -> str | None:
    """A row of bars for each side."""
    if not sample.orders or not (known := np.abs(sample.orders[0][1]) < 1e300).any():
        return None
    name, values, dated = sample.orders[0]
    values, sides = values[known], sample.sides[known]
    margin = max(np.ptp(values) / 100, 1e-4 if dated else np.abs(values).max() * 1e-7, 1e-9)
    low, high, present = values.min() - margin, values.max() + margin, np.unique(sides)
    if dated and FIRST_MJD <= low < high <= LAST_MJD:
        places, labels = _dates(low, high)
    else:
        places = svg.ticks(low, high)
        labels = [f"{place:.10g}" for place in places]
    every = -(-sum(map(len, labels)) // 42)  # as many as fit on a narrow screen
    width, bottom = svg.WIDTH - 2 * _MARGIN, _ROW * len(present)
    across = _MARGIN + width * (places[::every] - low) / (high - low)
    parts, bar = svg.axis(across, labels[::every], 0, bottom + 4), width / _BARS
    counts = [np.histogram(values[sides == side], _BARS, (low, high))[0] for side in present]
    for level, (side, own) in enumerate(zip(present, counts, strict=True), start=1):
        heights, base = np.maximum(0.65 * _ROW * own / np.max(counts), 3), level * _ROW
        bars = (f"M{_MARGIN + bar * (i + 0.5)} {base}v-{heights[i]:.0f}" for i in own.nonzero()[0])
        parts += [
            svg.stroke(f"M0 {base}H{svg.WIDTH}"),
            svg.stroke("".join(bars), svg.COLOURS[SIDES[side]], bar - 0.6),
            svg.text(0, base - _ROW + 13, SIDES[side], "start"),
        ]
    return svg.picture(bottom + 36, f"The rows of each side along {name}", parts)


def _dates(low: float, high: float) -> tuple[Array, list[str]]:
    """The starts of years, months or shorter units between two MJDs: as MJD, and in words."""
    ends = _EPOCH + ((np.array([low, high]) - MJD_OF_1970) * 86_400).astype("m8[s]")
    for unit in "YMDhms":
        first, last = ends.astype(f"M8[{unit}]")
        if (count := (last - first).astype(int)) >= 3:
            break
    dates = first + np.arange(1, count + 1, -(-count // 7))
    if unit in "hm":
        dates = dates.astype("M8[m]")
    labels = [date.rpartition("T")[2] for date in dates.astype(str)]
    return (dates - _EPOCH).astype(float) / 86_400 + MJD_OF_1970, labels
