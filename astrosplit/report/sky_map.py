"""The picture of the rows on the sky: the whole sky, or the field that holds them all.

Both projections keep areas, with north up and east to the left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from astrosplit.auditing.coverage import Sample
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_geometry import unit_vectors
from astrosplit.report import svg
from astrosplit.rules.sides import EXCLUDED, SIDES, TEST, TRAIN, VALIDATION

_WIDEST_FIELD_DEG = 70  # from its centre
_LEAST_SPAN = np.radians(20 / 3600)
_MARGIN, _LOWEST, _HIGHEST = 56, 130, 480  # in pixels
_STEPS_DEG = (15, 30, 60)


class _View(NamedTuple):
    name: str
    height: float
    place: Callable[[Any, Any], Array]  # RA and Dec as x + iy, in pixels
    outline: str
    ra_range: tuple[float, float]
    dec_range: tuple[float, float]


def sky_map(sample: Sample) -> tuple[str, str] | None:
    """The picture, and what it shows."""
    if sample.positions is None or not (known := ~np.isnan(sample.positions.dec)).any():
        return None
    ra, dec, sides = sample.positions.ra[known], sample.positions.dec[known], sample.sides[known]
    view = _field(ra, dec) or _whole_sky(180 * (np.cos(np.radians(ra)).mean() < -0.1))
    pixels = view.place(ra, dec).round()
    room = (np.ptp(pixels.real) + 20) * (np.ptp(pixels.imag) + 20) / len(np.unique(pixels))
    size = float(np.clip(0.4 * room**0.5, 1.6, 9))
    lines, labels = zip(*_grid(view), strict=True)
    parts = [svg.stroke("".join(lines)), svg.stroke(view.outline, svg.INK)]
    for side in (EXCLUDED, TRAIN, VALIDATION, TEST):
        if len(own := np.unique(pixels[sides == side])):
            parts.append(_marks(own, side, size))
    return svg.picture(view.height, view.name, [*parts, *labels]), view.name


def _whole_sky(centre: float) -> _View:
    """Hammer's projection. The caller puts the cut, opposite this RA, where there are few rows."""
    radius = svg.WIDTH / 4 - 3

    def place(ra: Any, dec: Any) -> Array:
        x, y, z = unit_vectors(((ra - centre + 180) % 360 - 180) / 2, dec)
        return svg.WIDTH * (0.5 + 0.25j) - radius * (2 * y + 1j * z) / np.sqrt(1 + x)

    arc = f"a{2 * radius} {radius} 0 0 0"
    outline = f"M6 {svg.WIDTH / 4}{arc} {4 * radius} 0{arc} {-4 * radius} 0"
    name = "The whole sky, in Hammer's projection"
    return _View(name, svg.WIDTH / 2, place, outline, (centre - 179, centre + 179), (-90, 90))


def _field(ra: Array, dec: Array) -> _View | None:
    """Lambert's azimuthal projection about the middle of the rows, if they lie near enough."""
    points = unit_vectors(ra, dec)
    x, y, z = points.min(axis=1) + points.max(axis=1)
    ra_0, dec_0 = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    # Toward the centre, the east and the north.
    basis = unit_vectors(ra_0 + np.array([0, 90, 0]), np.array([dec_0, 0, dec_0 + 90])).T
    if (basis[0] @ points).min() < np.cos(np.radians(_WIDEST_FIELD_DEG)):
        return None

    def plane(points: Array) -> Array:
        toward, east, north = basis @ points
        return -(east + 1j * north) * np.sqrt(2 / np.maximum(1 + toward, 1e-9))

    flat = plane(points)
    low, high = complex(flat.real.min(), flat.imag.min()), complex(flat.real.max(), flat.imag.max())
    wide, tall = (max(own, _LEAST_SPAN) for own in ((high - low).real, (high - low).imag))
    scale = min((svg.WIDTH - 3 * _MARGIN) / wide, (_HIGHEST - _MARGIN) / tall, svg.WIDTH / 3e-4)
    height = round(max(scale * tall + _MARGIN, _LOWEST))
    corner = (low + high) / 2 - complex(svg.WIDTH, height) / 2 / scale

    # The sky that the frame takes in.
    seen = np.add.outer(np.linspace(0, svg.WIDTH, 61), np.linspace(0, height, 61) * 1j).ravel()
    seen = corner + seen / scale
    seen = seen[np.abs(seen) < 2]
    offset = -seen * np.sqrt(1 - np.abs(seen) ** 2 / 4)
    x, y, z = basis.T @ [1 - np.abs(seen) ** 2 / 2, offset.real, offset.imag]
    ras = ra_0 + (np.degrees(np.arctan2(y, x)) - ra_0 + 180) % 360 - 180
    decs = np.degrees(np.arctan2(z, np.hypot(x, y)))
    ra_range, dec_range = (ras.min(), ras.max()), (decs.min(), decs.max())
    if np.ptp(ras) > 300:  # it holds a pole
        ra_range, dec_range = (0, 359.9), (decs.min(), 90) if dec_0 > 0 else (-90, decs.max())
    return _View(
        "The field, in Lambert's equal-area projection",
        height,
        lambda ra, dec: (plane(unit_vectors(ra, dec)) - corner) * scale,
        f"M0 0H{svg.WIDTH}V{height}H0Z",
        ra_range,
        dec_range,
    )


def _grid(view: _View) -> Iterator[tuple[str, str]]:
    """Each line of Dec and of RA that can be seen, and its label if there is room for one."""
    along, taken = np.linspace(0, 1, 121), list[complex]()
    (west, east), (south, north) = view.ra_range, view.dec_range
    has_pole = max(north, -south) == 90
    parallels = [own for own in svg.ticks(south, north, _STEPS_DEG) if abs(own) < 90]
    lines = [(west + (east - west) * along, own + 0 * along, True) for own in parallels]
    meridians = svg.ticks(west, east, _STEPS_DEG)
    lines += [(own + 0 * along, south + (north - south) * along, False) for own in meridians]
    for ra, dec, is_parallel in lines:
        pixels, label = view.place(ra, dec), ""
        words = f"{dec[0]:+.9g}°" if is_parallel else f"{ra[0] % 360:.9g}°"
        half = 6 * len(words) + 4  # of its width, in the largest letters
        inside = np.abs(pixels.real - svg.WIDTH / 2) < svg.WIDTH / 2 - half
        inside &= np.abs(pixels.imag - view.height / 2) < view.height / 2 - 11
        if is_parallel:  # at the left end, and clear of the labels of RA
            order = pixels.real
            inside &= has_pole | (pixels.real < 2 * _MARGIN)
        else:  # at the foot, or else as far from a pole as can be
            order = np.abs(dec) if has_pole else -pixels.imag
        if inside.any():
            at = pixels[inside][order[inside].argmin()]
            if all(abs((at - own).real) > 2 * half or abs((at - own).imag) > 22 for own in taken):
                taken.append(at)
                label = svg.text(at.real, at.imag, words)
        yield "M" + " ".join(f"{own.real:.1f} {own.imag:.1f}" for own in pixels[::3]), label


def _marks(pixels: Array, side: int, size: float) -> str:
    """Dots; but squares for validation and crosses for the test, if large enough to tell."""
    arm, mark, width = round(size / 2), "h0", size
    if side == TEST and size > 4:
        mark = f"m-{arm}-{arm} {2 * arm} {2 * arm}m0-{2 * arm}-{2 * arm} {2 * arm}m{arm}-{arm}"
        width = size / 4
    moves = np.diff(pixels, prepend=0)
    steps = zip(moves.real.astype(int).tolist(), moves.imag.astype(int).tolist(), strict=True)
    path = "".join(f"m{x} {y}{mark}" for x, y in steps)
    cap = "square" if side == VALIDATION else "round"
    return svg.stroke(path, svg.COLOURS[SIDES[side]], width * (0.85 if cap == "square" else 1), cap)
