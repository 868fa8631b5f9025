"""The page's pictures. They draw a bounded sample, so their cost does not grow with the rows."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from astrosplit._core.errors import printable
from astrosplit.auditing.coverage import Sample
from astrosplit.columns.clock import MJD_OF_1970
from astrosplit.rules.sides import EXCLUDED, SIDES, TEST, TRAIN, VALIDATION

# Okabe and Ito's palette. Marker shapes tell the sides apart too.
COLOURS = {"train": "#0072B2", "validation": "#009E73", "test": "#D55E00", "excluded": "#999999"}
_MARKERS = {"train": "o", "validation": "s", "test": "x", "excluded": "."}


def sky_map(sample: Sample) -> str | None:
    if sample.positions is None or np.isnan(sample.positions.dec).all():
        return None
    known = ~np.isnan(sample.positions.dec)
    ra, dec, sides = (
        sample.positions.ra[known] % 360,
        sample.positions.dec[known],
        sample.sides[known],
    )
    # Cut the circle in its widest gap, so that a field on RA 0 stays whole.
    ordered = np.sort(ra)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if gaps.max() > 30:
        ra = np.where(ra <= ordered[gaps.argmax()], ra, ra - 360)

    figure, axes = _figure(3.9)
    size = float(np.clip(150 / len(np.unique(dec.round(3))) ** 0.5, 1.6, 7))
    for side in (EXCLUDED, TRAIN, VALIDATION, TEST):
        if (own := sides == side).any():
            name = SIDES[side]
            style = {
                "color": COLOURS[name],
                "markersize": size,
                "markeredgewidth": max(0.7, size / 4),
            }
            axes.plot(ra[own], dec[own], _MARKERS[name], label=name, alpha=0.8, **style)
    axes.invert_xaxis()
    axes.xaxis.set_major_locator(MaxNLocator(9, steps=[1, 1.5, 2, 3, 6, 10]))
    axes.ticklabel_format(useOffset=False)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value % 360:.8g}"))
    axes.set(xlabel="RA (deg)", ylabel="Dec (deg)")
    figure.legend(loc="outside upper right", ncols=4, frameon=False, markerscale=7 / size)
    return _embedded(figure)


def timeline(sample: Sample) -> str | None:
    """A row of bars for each side."""
    if not sample.orders or not np.isfinite(sample.orders[0][1]).any():
        return None
    name, values, dated = sample.orders[0]
    known = np.isfinite(values) & (np.abs(values) < 1e300)
    values, sides = values[known], sample.sides[known]
    if dated:
        values = values - MJD_OF_1970 + date2num(np.datetime64("1970-01-01"))
    margin = max(np.ptp(values) / 100, np.abs(values).max() * 1e-7, 1e-9)
    edges, present = (
        np.linspace(values.min() - margin, values.max() + margin, 121),
        np.unique(sides),
    )

    figure, axes = _figure(0.9 + 0.65 * len(present))
    counts = [np.histogram(values[sides == side], edges)[0] for side in present]
    for level, (side, own) in enumerate(zip(present, counts, strict=True)):
        heights = np.where(own > 0, np.maximum(0.85 * own / np.max(counts), 0.05), 0)
        axes.stairs(heights - level, edges, baseline=-level, fill=True, color=COLOURS[SIDES[side]])
        axes.axhline(-level, color="#cccccc", linewidth=0.6)
    axes.set_yticks(0.4 - np.arange(len(present)), [SIDES[side] for side in present])
    axes.tick_params(axis="y", length=0)
    if dated and np.abs(edges).max() < 300_000:  # the years that it can label
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8))
    label = printable(name) if name.isascii() else ""  # the font lacks most other letters
    axes.set_xlabel("date (UTC)" if dated else label, parse_math=False)
    return _embedded(figure)


def _figure(height: float) -> tuple[Figure, Any]:
    figure = Figure((9, height), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _embedded(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
