"""The picture of groups against the linking radius."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from astrosplit.report.svg import COLOURS


def draw_radii(scan: Mapping[str, Any]) -> Figure:
    """`scan` is what `RadiusScan.to_dict` gives."""
    series = {name: [step[name] for step in scan["steps"]] for name in scan["steps"][0]}
    radii = series["radius_arcsec"]
    figure = Figure((7, 5.5), dpi=110, layout="constrained")
    counts, shares = figure.subplots(2, sharex=True)

    counts.loglog(radii, series["groups"], "o-", color="black")
    counts.set_ylabel("groups")
    shares.plot(radii, series["single_share"], "o-", color=COLOURS["train"], label="alone")
    shares.plot(
        radii, series["largest_share"], "s-", color=COLOURS["test"], label="in the largest group"
    )
    shares.set(xlabel="radius (arcsec)", ylabel="rows", ylim=(-0.04, 1.04))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    for axis in (counts.yaxis, shares.xaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,)))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter(NullFormatter())
    for number, plateau in enumerate(scan["plateaus"]):
        span = plateau["from_arcsec"], plateau["to_arcsec"]
        counts.axvspan(*span, color=COLOURS["validation"], alpha=0.15)
        shares.axvspan(
            *span, color=COLOURS["validation"], alpha=0.15, label=None if number else "plateau"
        )
    for axes in (counts, shares):
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
