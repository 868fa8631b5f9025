"""`astrosplit split`."""

from pathlib import Path

import typer

from astrosplit.cli import options as flag

EXAMPLES = "\n\n".join(
    [
        "[bold]Examples[/]",
        "astrosplit split detections.fits --radius 1arcsec --out split",
        "astrosplit split 'night_*.parquet' --id objectId --validation 0.1 --out split",
        "astrosplit split epochs.csv --id star --test-from 2023-09-13 --gap 30d --out split",
        "astrosplit split images/ --overlap --lineage masters/ --out split",
        "astrosplit split log.csv --hold-out instrument=WFC3 --out split",
    ]
)


def split(
    context: typer.Context,
    inputs: list[str] = flag.INPUTS,
    id: list[str] | None = flag.ID,
    radius: str | None = flag.RADIUS,
    aliases: list[str] | None = flag.ALIASES,
    epoch: str | None = flag.EPOCH,
    no_motion: bool = flag.NO_MOTION,
    overlap: bool = flag.OVERLAP,
    buffer: str | None = flag.BUFFER,
    cell_order: int | None = flag.CELL_ORDER,
    trust_id: bool = flag.TRUST_ID,
    by_digits: bool = flag.BY_DIGITS,
    report_only: bool = flag.REPORT_ONLY,
    period: str | None = flag.PERIOD,
    test_from: str | None = flag.TEST_FROM,
    validation_from: str | None = flag.VALIDATION_FROM,
    future: bool = flag.FUTURE,
    gap: str | None = flag.GAP,
    time_end: str | None = flag.TIME_END,
    separate: list[str] | None = flag.SEPARATE,
    hold_out: list[str] | None = flag.HOLD_OUT,
    validate_on: list[str] | None = flag.VALIDATE_ON,
    regime: list[str] | None = flag.REGIME,
    test: str | None = flag.TEST,
    validation: str | None = flag.VALIDATION,
    salt: str | None = flag.SALT,
    balance: bool = flag.BALANCE,
    stratify: str | None = flag.STRATIFY,
    bins: str | None = flag.BINS,
    folds: int | None = flag.FOLDS,
    shared: list[str] | None = flag.SHARED,
    lineage: list[str] | None = flag.LINEAGE,
    obs_id: str | None = flag.OBS_ID,
    calibrations: list[str] | None = flag.CALIBRATIONS,
    purge: list[str] | None = flag.PURGE,
    together: list[str] | None = flag.TOGETHER,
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
    recipe: Path | None = flag.RECIPE,
    previous: Path | None = flag.PREVIOUS,
    all_new: bool = flag.ALL_NEW,
    fresh_test: bool = flag.FRESH_TEST,
    replace: bool = flag.REPLACE,
    out: Path = flag.OUT,
    format: str | None = flag.FORMAT,
    aligned: str | None = flag.ALIGNED,
    labels_only: bool = flag.LABELS_ONLY,
    copy: bool = flag.COPY,
    no_html: bool = flag.NO_HTML,
    quiet: bool = flag.QUIET,
) -> None:
    """Split tables or images into train, validation and test. Several rules are crossed."""
    from astrosplit.api import Earlier, split_into
    from astrosplit.cli.console import check_statuses, conclude, session
    from astrosplit.cli.recipe_flags import recipe_from

    with session(quiet):
        statuses, given = check_statuses(fail_on), recipe_from(context.params)
        writing = {
            "labels_only": labels_only,
            "aligned": aligned,
            "copy": copy,
            "format": format,
            "html": not no_html,
        }
        report = split_into(
            out, inputs, given, Earlier(recipe, previous, all_new, fresh_test, replace), **writing
        )
    conclude(report, out, statuses, quiet)
