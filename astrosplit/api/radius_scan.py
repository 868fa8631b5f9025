"""How the groups on the sky change with the linking radius."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from astrosplit._core.arguments import as_values
from astrosplit._core.errors import (
    AstrosplitWarning,
    DataError,
    OutputError,
    RequestError,
    counted,
    needing_extra,
    printable,
)
from astrosplit._core.progress import task
from astrosplit._core.resources import ROW_BYTES, usable_memory
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.angles import amount_text, show_angle
from astrosplit.columns.partitions import Partitions
from astrosplit.io.inputs import expand
from astrosplit.kernels.arrays import MAX_ROWS
from astrosplit.kernels.components import Labeling
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sources import Sources, parse_radius

LADDER = [f"{size}arcsec" for size in (0.05, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 30)]
# For radio, X-ray and gamma-ray positions. These are tried until one group has most of the rows.
FURTHER = [f"{size}arcmin" for size in (0.75, 1, 2, 3, 5, 10, 20, 30)]

PLATEAU_WIDTH = 3  # the least ratio of its last radius to its first
PLATEAU_LOSS = 0.02  # the greatest share of its groups that merge along it
# A count is also flat before anything links, and after everything has.
_MOST_SINGLE, _MOST_IN_LARGEST = 0.9, 0.5


@dataclass(frozen=True)
class Step:
    """The groups at one radius. Shares are of the rows that have a position."""

    radius_arcsec: float
    groups: int
    largest_share: float
    single_share: float


class Plateau(NamedTuple):
    first: Step
    last: Step


@dataclass(frozen=True, repr=False)
class RadiusScan:
    """What `radii` returns. It prints as a table.

    Attributes
    ----------
    steps : list
        One for each radius, in rising order. Each has ``radius_arcsec``, the number of ``groups``,
        and the shares of the rows that are in the largest group (``largest_share``) and that are
        alone (``single_share``).
    rows, rows_without_position : int
        All rows, and those that could not be used.
    columns : dict
        The columns that were read.
    warnings : list of str
        Doubts about the positions.

    Examples
    --------
    >>> import astrosplit as asp
    >>> table = {"ra": [10, 10, 20, 20], "dec": [0, 0.0001, 0, 0.0001]}
    >>> scan = asp.radii(table, ["0.1arcsec", "1arcsec", "5arcsec"])
    >>> first, last = scan.plateaus[0]
    >>> first.radius_arcsec, last.radius_arcsec, last.groups
    (1.0, 5.0, 2)
    """

    rows: int
    rows_without_position: int
    columns: dict[str, list[str]]
    steps: list[Step]
    warnings: list[str]

    @property
    def plateaus(self) -> list[Plateau]:
        """The first and last step of each range in which the number of groups hardly changes."""
        return list(_find_plateaus(self.steps))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``astrosplit radii --json`` prints."""
        plateaus = [
            {"from_arcsec": first.radius_arcsec, "to_arcsec": last.radius_arcsec}
            for first, last in self.plateaus
        ]
        return asdict(self) | {"plateaus": plateaus}

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Save the groups and the shares against the radius, as a PNG file."""
        file = plot_path(path)
        from astrosplit.report.radius_plot import draw_radii

        figure = draw_radii(self.to_dict())
        try:
            figure.savefig(file)
        except OSError as error:
            raise OutputError(
                f"{file} cannot be written: {error.strerror}.",
                "Check its permissions, and the free disk space.",
            ) from error

    def __repr__(self) -> str:
        lines = [f"{role}: {'; '.join(names)}" for role, names in self.columns.items()]
        lines.append(counted(self.rows, "row"))
        if self.rows_without_position:
            lines[-1] += f", of which {self.rows_without_position:,} without a position"
        lines += ["", f"{'radius':>12} {'groups':>13} {'rows in largest':>16} {'rows alone':>11}"]
        lines += [
            f"{_radius(step):>12} {step.groups:>13,} "
            f"{step.largest_share:>16.1%} {step.single_share:>11.1%}"
            for step in self.steps
        ]
        for first, last in self.plateaus:
            counts = " to ".join(dict.fromkeys(f"{step.groups:,}" for step in (first, last)))
            lines.append(f"Plateau from {_radius(first)} to {_radius(last)}: {counts} groups.")
        if not self.plateaus:
            lines.append("No plateau among these radii.")
        return "\n".join(map(printable, lines))


def radii(
    table: Any,
    radius: Any = None,
    *,
    ra: str | None = None,
    dec: str | None = None,
    angle_unit: str | None = None,
    frame: str | None = None,
    epoch: Any = None,
    motion: bool = True,
    hdu: str | int | None = None,
    per_file: bool | None = None,
    names: Any = None,
    from_name: str | None = None,
) -> RadiusScan:
    """Count the groups at several radii, to help you choose one for `Sources`.

    Parameters
    ----------
    table : path or table
        Anything that `split` takes. Its positions must fit in memory.
    radius : list of str, or Quantity, optional
        The radii to try. By default, 13 from 0.05 to 30 arcsec, and then up to 8 more as far as
        30 arcmin, until one group holds most of the rows.
    ra, dec, angle_unit, frame, epoch, motion
        How to read the positions, as for `Sources`.
    hdu, per_file, names, from_name
        How to read the files, as for `split`.

    Returns
    -------
    RadiusScan

    Examples
    --------
    >>> import astrosplit as asp
    >>> scan = asp.radii({"ra": [10, 10, 20], "dec": [0, 0.0005, 0]}, ["1arcsec", "2arcsec"])
    >>> [step.groups for step in scan.steps]
    [3, 2]
    """
    reading = {"ra": ra, "dec": dec, "angle_unit": angle_unit, "frame": frame, "epoch": epoch}
    scan = scan_radii(table, radius, hdu, per_file, names, from_name, motion=motion, **reading)
    for message in scan.warnings:
        warnings.warn(message, AstrosplitWarning, stacklevel=2)
    return scan


def scan_radii(
    table: Any,
    radius: Any = None,
    hdu: str | int | None = None,
    per_file: bool | None = None,
    names: Any = None,
    from_name: str | None = None,
    **reading: Any,
) -> RadiusScan:
    """`reading` are the keywords of `Sources` that say how to read positions."""
    ladder = _ladder_deg(LADDER + FURTHER if radius is None else radius)
    sources = Sources(radius=f"{ladder[0]!r}deg", **reading)
    report = ReportOptions(names=names)
    recipe = Recipe((sources,), hdu=hdu, per_file=per_file, report=report, from_name=from_name)
    items = expand(table, kinds=recipe.file_kinds)
    data = recipe.read(items, most_rows=min(usable_memory() // ROW_BYTES, MAX_ROWS))
    rows = Partitions.of(data)
    linker = sources.linker(rows, recipe, None, guess=True)
    unplaced = int(np.isnan(linker.positions(data).dec).sum())
    if unplaced == data.rows:
        raise DataError("No row has a position.", "Name other columns with --ra and --dec.")
    steps = []
    with task("Linking", len(ladder)) as advance:
        for radius_deg in ladder:
            steps.append(_step(radius_deg, linker.on_the_sky(data, radius_deg)))
            advance(1)
            is_done = radius is None and len(steps) >= len(LADDER)
            if is_done and steps[-1].largest_share > _MOST_IN_LARGEST:
                break
    return RadiusScan(data.rows, unplaced, rows.notes.columns, steps, rows.notes.warnings)


def plot_path(given: str | os.PathLike[str]) -> Path:
    """Insisting on the suffix also keeps a slip from overwriting a table."""
    path = Path(given).expanduser()
    if path.suffix.lower() != ".png":
        raise RequestError(f"The plot is a PNG file, and {path} is not.", "End its name in .png.")
    with needing_extra("plot", "This plot"):
        import matplotlib  # noqa: F401
    if not path.parent.is_dir():
        raise OutputError(f"There is no folder {path.parent}.", "Make it, or name another.")
    return path


def _ladder_deg(given: Any) -> list[float]:
    texts = [text for own in as_values(given) for text in amount_text(own).split(",")]
    parsed = [parse_radius(text.strip(), "radius") for text in texts if text.strip()]
    if not parsed:
        raise RequestError("No radius is named.", ("Give some", "--radius 1arcsec,2arcsec"))
    return sorted({_arcsec(radius_deg): radius_deg for radius_deg in parsed}.values())


def _arcsec(degrees: float) -> float:
    """Without the rounding error of the conversion, so that 1arcmin is 60arcsec."""
    return float(f"{degrees * 3600:.12g}")


def _radius(step: Step) -> str:
    return show_angle(step.radius_arcsec / 3600)


def _step(radius_deg: float, labeling: Labeling) -> Step:
    labels, count = labeling
    sizes = np.bincount(labels[labels >= 0])
    rows = int(sizes.sum())
    return Step(_arcsec(radius_deg), count, int(sizes.max()) / rows, int((sizes == 1).sum()) / rows)


def _find_plateaus(steps: Sequence[Step]) -> Iterator[Plateau]:
    left = [s for s in steps if s.single_share <= _MOST_SINGLE]
    left = [s for s in left if s.largest_share <= _MOST_IN_LARGEST]
    while left:
        # Groups only merge as the radius grows, so these are the next few steps.
        level = [s for s in left if s.groups >= (1 - PLATEAU_LOSS) * left[0].groups]
        wide = round(level[-1].radius_arcsec / level[0].radius_arcsec, 9) >= PLATEAU_WIDTH
        if wide:
            yield Plateau(level[0], level[-1])
        left = left[len(level) if wide else 1 :]
