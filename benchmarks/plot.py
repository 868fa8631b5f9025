"""Draws docs/speed.png from the output of `run.py features`, which it reads from standard input."""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

MARKERS = {"1,000 rows": "x", "1 million": "+", "10 million": "o"}

if __name__ == "__main__":
    found = {
        line.split("|")[1].strip(): re.findall(r"MiB, ([\d.]+)x", line)
        for line in sys.stdin
        if "|" in line
    }
    ratios = {name: [*map(float, own)] for name, own in found.items() if len(own) == 6}
    names = sorted(ratios, key=lambda name: ratios[name][-1])
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, first in zip(panels, ("In Python", "As a command"), (0, 3), strict=True):
        for size, (label, marker) in enumerate(MARKERS.items()):
            values = [max(0.05, ratios[name][first + size]) for name in names]
            axes.plot(values, names, marker, label=label)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.axvline(2, color="black", linewidth=0.8, linestyle=":")
        axes.set(xscale="log", title=title, xlabel="Times as fast as the fastest script")
        axes.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 5, 10, 20], map(str, ticks))
        axes.grid(alpha=0.25)
    panels[1].legend(loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs/speed.png", dpi=100)
