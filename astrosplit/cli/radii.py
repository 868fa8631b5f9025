"""`astrosplit radii`."""

import sys
from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Panels, command, value, values

_READING = ("hdu", "names", "per_file", "per_row", "from_name")
_PANELS: Panels = {
    "Links": [
        values("--radius", "ANGLE,...", "The radii to try (default: 0.05arcsec to 30arcmin)."),
        *options.MOTION,
    ],
    "Input": [*options.POSITION, *(flag for flag in options.READING if flag.name in _READING)],
    "Output": [value("--plot", "FILE.png", "Also save a plot.", type=Path), options.JSON],
}
_EXAMPLES = [
    "radii detections.fits --plot radii.png",
    "radii gaia.vot 2mass.tbl --radius 0.5arcsec,1arcsec,2arcsec",
]


@command(options.INPUTS, panels=_PANELS, examples=_EXAMPLES)
def radii(inputs: tuple[str, ...], plot: Path | None, as_json: bool, **flags: Any) -> None:
    """Help to choose a cross-match radius. Counts the groups at several radii."""
    from astrosplit.api.radius_scan import plot_path, scan_radii
    from astrosplit.cli.console import say, session
    from astrosplit.cli.recipe_flags import given_flags

    with session(quiet=False):
        picture = plot and plot_path(plot)
        scan = scan_radii(list(inputs), **given_flags(flags))
        if picture:
            scan.plot(picture)
    for warning in scan.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    say(scan.to_dict() if as_json else repr(scan))
