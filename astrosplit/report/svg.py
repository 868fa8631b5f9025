"""The parts of the page's pictures, as SVG text. Its style sheet sizes their letters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from astrosplit._core.errors import printable
from astrosplit.kernels.arrays import Array

WIDTH = 720
# Okabe and Ito's palette, which suits colour-blind readers.
COLOURS = {"train": "#0072B2", "validation": "#009E73", "test": "#D55E00", "excluded": "#999999"}
GRID, INK = "#cfd4da", "#444b54"


def picture(height: float, title: str, parts: Iterable[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height:.0f}" role="img" '
        f'aria-label="{escape(printable(title))}" font-family="sans-serif" font-size="13" '
        f'fill="{INK}" style="background:#fff">{"".join(parts)}</svg>'
    )


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    """Centred on `y`."""
    words = escape(printable(words))
    return f'<text x="{x:.0f}" y="{y:.0f}" dy=".35em" text-anchor="{anchor}">{words}</text>'


def stroke(path: str, colour: str = GRID, width: float = 1, cap: str = "butt") -> str:
    style = f'stroke="{colour}" stroke-width="{width:.1f}" stroke-linecap="{cap}"'
    return f'<path fill="none" {style} d="{path}"/>'


def ticks(low: float, high: float, steps: Sequence[float] = ()) -> Array:
    """Up to seven round numbers. `steps` are preferred to 1, 2 and 5 times a power of ten."""
    least = (high - low) / 6.5
    power = 10.0 ** math.floor(math.log10(least))
    decimal = next(own * power for own in (1, 2, 5, 10) if own * power >= least)
    step = next((own for own in steps if least <= own <= 2 * least), decimal)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step + 0.0


def axis(places: Iterable[float], labels: Iterable[str], top: float, bottom: float) -> list[str]:
    """An upright line at each place, with its label below."""
    return [
        stroke(f"M{x:.0f} {top:.0f}V{bottom:.0f}") + text(x, bottom + 16, label)
        for x, label in zip(places, labels, strict=True)
    ]
