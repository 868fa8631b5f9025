"""`astrosplit audit`."""

from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Panels, command, switch, value

_PANELS: Panels = {
    "The split to audit": [
        *options.GIVEN_SIDES,
        switch("--future", "Check that all test rows are later than the others."),
    ],
    "What makes one source": options.LINKS,
    "Shared calibrations": options.DEPENDENCIES,
    "Input": [*options.READING, options.SCHEDULER],
    "Output": [
        value("--out -o", "DIR", "A folder for the report and all leaks.", type=Path),
        options.NO_HTML,
        options.QUIET,
        options.JSON,
    ],
}
_EXAMPLES = [
    "audit --train train.fits --test test.csv --id source_id --radius 1arcsec",
    "audit catalogue.parquet --split-column set --future --out audit",
    "audit --train images/train --test images/test --overlap",
]


@command(options.TABLES_WITH_SIDES, panels=_PANELS, examples=_EXAMPLES)
def audit(
    inputs: tuple[str, ...],
    side: list[str],
    fail_on: list[str],
    no_html: bool,
    quiet: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Look for leakage in a split that any tool made. Exits with 1 if it finds a leak."""
    from astrosplit.api import functions
    from astrosplit.cli.console import check_statuses, conclude, session
    from astrosplit.cli.recipe_flags import given_flags, values_by_name

    with session(quiet):
        statuses, sides = check_statuses(fail_on), values_by_name(side, "side")
        report = functions.audit(
            inputs or None, sides=sides, html=not no_html, **given_flags(flags)
        )
    conclude(report, flags["out"], statuses, quiet, as_json)
