"""`astrosplit audit`."""

from pathlib import Path

import typer

from astrosplit.cli import options as flag

EXAMPLES = "\n\n".join(
    [
        "[bold]Examples[/]",
        "astrosplit audit --train train.fits --test test.csv --id source_id --radius 1arcsec",
        "astrosplit audit catalogue.parquet --split-column set --future --out audit",
        "astrosplit audit --train images/train --test images/test --overlap",
    ]
)


def audit(
    context: typer.Context,
    inputs: list[str] | None = flag.TABLES,
    train: list[str] | None = flag.TRAIN_FILES,
    validation: list[str] | None = flag.VALIDATION_FILES,
    test: list[str] | None = flag.TEST_FILES,
    split_column: str | None = flag.SPLIT_COLUMN,
    side: list[str] | None = flag.SIDE,
    future: bool = flag.CLAIMS_FUTURE,
    id: list[str] | None = flag.ID,
    radius: str | None = flag.RADIUS,
    aliases: list[str] | None = flag.ALIASES,
    epoch: str | None = flag.EPOCH,
    no_motion: bool = flag.NO_MOTION,
    overlap: bool = flag.OVERLAP,
    trust_id: bool = flag.TRUST_ID,
    shared: list[str] | None = flag.SHARED,
    lineage: list[str] | None = flag.LINEAGE,
    obs_id: str | None = flag.OBS_ID,
    calibrations: list[str] | None = flag.CALIBRATIONS,
    purge: list[str] | None = flag.PURGE,
    fail_on: list[str] | None = flag.FAIL_ON,
    cover: list[str] | None = flag.COVER,
    classes: str | None = flag.CLASSES,
    ra: str | None = flag.RA,
    dec: str | None = flag.DEC,
    angle_unit: str | None = flag.ANGLE_UNIT,
    frame: str | None = flag.FRAME,
    time: str | None = flag.TIME,
    time_format: str | None = flag.TIME_FORMAT,
    time_scale: str | None = flag.TIME_SCALE,
    longitude: str | None = flag.LONGITUDE,
    missing: list[str] | None = flag.MISSING,
    hdu: str | None = flag.HDU,
    per_file: bool = flag.PER_FILE,
    per_row: bool = flag.PER_ROW,
    out: Path | None = flag.OPTIONAL_OUT,
    no_html: bool = flag.NO_HTML,
    quiet: bool = flag.QUIET,
) -> None:
    """Check a split that anything made. Exits 1 if it leaks."""
    from astrosplit import api
    from astrosplit.cli.console import check_statuses, conclude, session
    from astrosplit.cli.recipe_flags import given_flags, reading_of, values_by_name

    with session(quiet):
        statuses, given = check_statuses(fail_on), given_flags(context.params)
        for name in ("inputs", "side", "fail_on", "per_row", "no_html", "quiet"):
            given.pop(name, None)
        given |= {
            "sides": values_by_name(side or [], "side"),
            "per_file": reading_of(context.params),
        }
        report = api.audit(inputs or None, html=not no_html, **given)
    conclude(report, out, statuses, quiet)
