"""`astrosplit split`."""

from pathlib import Path
from typing import Annotated, Any

import typer

EXAMPLES = "\n\n".join(
    [
        "[bold]Examples[/]",
        "astrosplit split detections.fits --radius 1arcsec --out split",
        "astrosplit split 'night_*.parquet' --id objectId --validation 0.1 --out split",
        "astrosplit split epochs.csv --id star --test-from 2023-09-13 --gap 30d --out split",
        "astrosplit split log.csv --hold-out instrument=WFC3 --out split",
    ]
)


def _option(kind: Any, panel: str, metavar: str | None, text: str, *names: str) -> Any:
    option = typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )
    return Annotated[kind, option]


def _value(panel: str, metavar: str, text: str, *names: str) -> Any:
    return _option(str | None, panel, metavar, text, *names)


def _values(panel: str, metavar: str, text: str, *names: str) -> Any:
    return _option(list[str] | None, panel, metavar, f"{text} Repeatable.", *names)


def _switch(panel: str, name: str, text: str) -> Any:
    return _option(bool, panel, None, text, name)


SOURCES, TIME, OTHERS = "New sources", "Other times", "Other instruments and regimes"
SHARES, INPUT, OUTPUT = "Shares", "Input", "Output"


def split(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="FITS, Parquet or CSV files, folders or patterns."),
    ],
    out: _option(Path, OUTPUT, "DIR", "The folder to write.", "--out", "-o"),
    id: _values(SOURCES, "COL", "Link rows of equal id. A+B is a composite.") = None,
    radius: _value(SOURCES, "ANGLE", "Link rows at most this far apart, as 1arcsec.") = None,
    buffer: _value(SOURCES, "ANGLE", "Exclude rows this near to a more held-out side.") = None,
    cell_order: _option(int | None, SOURCES, "N", "HEALPix order of a group's key: 13.") = None,
    trust_id: _switch(SOURCES, "--trust-id", "Do not check ids against positions.") = False,
    by_digits: _switch(SOURCES, "--by-digits", "Place ids by their last two digits.") = False,
    report_only: _switch(SOURCES, "--report-only", "Only count test sources seen before.") = False,
    period: _value(TIME, "LENGTH", "Hold out a night, week, month, year or 30d at a time.") = None,
    test_from: _value(TIME, "WHEN", "Test from this date or value on.") = None,
    validation_from: _value(TIME, "WHEN", "Validate from this date or value on.") = None,
    future: _switch(TIME, "--future", "Test on the latest share of the rows.") = False,
    gap: _value(TIME, "LENGTH", "Exclude this span before each cut, as 30d.") = None,
    time_end: _value(TIME, "COL", "Exclude rows that end after a cut.") = None,
    longitude: _value(TIME, "DEG", "The site's, east positive: days start at its noon.") = None,
    separate: _values(OTHERS, "COL", "Hold out whole values.", "--instrument", "--separate") = None,
    hold_out: _values(OTHERS, "COL=A,B", "Test on these values.") = None,
    validate_on: _values(OTHERS, "COL=C", "Validate on these values.") = None,
    regime: _values(OTHERS, "'COL>=X'", "Test where this holds; also <=.") = None,
    test: _value(SHARES, "SHARE", "Each rule's test share: 0.2.") = None,
    validation: _value(SHARES, "SHARE", "Each rule's validation share: 0.") = None,
    salt: _value(SHARES, "TEXT", "Gives another draw.") = None,
    balance: _switch(SHARES, "--balance", "Fill the shares in rows, in hash order.") = False,
    stratify: _value(SHARES, "COL", "Balance within each class.") = None,
    bins: _value(SHARES, "N|EDGES", "Bin the stratified column, as 5 or 0.5,1,2.") = None,
    folds: _option(int | None, SHARES, "K", "Also put development rows in K folds.") = None,
    ra: _value(INPUT, "COL", "The RA column, if its name is unusual.") = None,
    dec: _value(INPUT, "COL", "The Dec column.") = None,
    angle_unit: _value(INPUT, "UNIT", "Their unit: deg, rad or hours.") = None,
    time: _value(INPUT, "COL", "The time column.") = None,
    time_format: _value(INPUT, "FORMAT", "mjd, jd, bkjd, btjd, jd-2450000, %d/%m/%Y, ...") = None,
    time_scale: _value(INPUT, "SCALE", "utc, tai, tt, tdb, tcb or tcg.") = None,
    missing: _values(INPUT, "VALUE", "A value that means unknown.") = None,
    hdu: _value(INPUT, "NAME", "The table to split in a FITS file.") = None,
    recipe: _option(Path | None, INPUT, "FILE", "Follow an earlier recipe.toml.") = None,
    aligned: _value(OUTPUT, "HDU,...", "FITS HDUs to split row for row, or none.") = None,
    labels_only: _switch(OUTPUT, "--labels-only", "Write no rows, only their sides.") = False,
    replace: _switch(OUTPUT, "--replace", "Discard an earlier split in DIR.") = False,
    no_html: _switch(OUTPUT, "--no-html", "Write no report page.") = False,
    quiet: _switch(OUTPUT, "--quiet", "Print only warnings and errors.") = False,
) -> None:
    """Split tables into train, validation and test. Several rules are crossed."""
    from rich.console import Console

    from astrosplit.cli.console import session
    from astrosplit.report.terminal import literal, show

    with session(quiet):
        from astrosplit.api import split_into
        from astrosplit.cli.rule_flags import rules_from
        from astrosplit.rules.recipe import Recipe

        rules = rules_from(context.params)
        given = Recipe(
            rules,
            test,
            validation,
            salt,
            missing,
            balance or None,
            stratify,
            bins,
            buffer,
            folds,
            hdu,
        )
        report = split_into(
            out, inputs, given, recipe, labels_only=labels_only, aligned=aligned, replace=replace
        )
    console = Console(stderr=quiet)
    if quiet:
        for warning in report.warnings:
            console.print(literal(f"warning: {warning}", "yellow"), soft_wrap=True)
    else:
        show(report, console)
        console.print(literal(f"Written to {out}", "bold"), soft_wrap=True)
