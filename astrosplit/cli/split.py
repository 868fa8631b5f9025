"""`astrosplit split`."""

from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Panels, command, switch, value, values

_PANELS: Panels = {
    "New sources": [
        *options.LINKS,
        value("--buffer", "ANGLE", "Exclude rows this near to test or validation rows."),
        value("--cell-order", "N", "HEALPix order of the hashed sky cell (default: 13).", type=int),
        switch("--by-digits", "Choose the side by the id's last two digits."),
        switch("--report-only", "Only count the sources that are on both sides."),
    ],
    "Other times": [
        value("--period", "LENGTH", "Test on whole periods: night, week, month, year, 30d."),
        value("--test-from", "WHEN", "Test from this date or value on."),
        value("--validation-from", "WHEN", "Validate from this date or value on."),
        switch("--future", "Test on the latest share of the rows."),
        switch("--first-seen", "Test on the sources that were first seen after the cut."),
        value("--gap", "LENGTH", "Exclude this span before each cut, or around periods."),
        value("--time-end", "COL", "The end times. Exclude rows that span a cut."),
    ],
    "Other instruments and regimes": [
        values("--instrument --separate separate", "COL", "Test on other values of this column."),
        values("--hold-out", "COL=A,B", "Test on these values."),
        values("--validate-on", "COL=C", "Validate on these values."),
        values("--regime", "'COL>=X'", "Test on rows that meet this; also <=."),
    ],
    "Shares": [
        value("--test", "SHARE", "The fraction to test on (default: 0.2)."),
        value("--validation", "SHARE", "The fraction to validate on (default: 0)."),
        value("--salt", "TEXT", "Gives a different split, as a random seed does."),
        switch("--balance", "Get as near to these fractions as whole groups allow."),
        value("--stratify", "COL", "Balance within each class."),
        value("--bins", "N|EDGES", "Bin the stratified column, as 5 or 0.5,1,2."),
        value("--folds", "K", "Also put train and validation rows in K folds.", type=int),
    ],
    "Shared calibrations": [
        *options.DEPENDENCIES,
        values("--together", "COL", "Keep rows with the same value on one side."),
    ],
    "Input": [*options.READING, options.SCHEDULER],
    "Earlier releases": [
        value("--recipe", "FILE", "Use the rules and options of a recipe.toml.", type=Path),
        value("--previous", "DIR", "Continue this split: its sources keep their sides.", type=Path),
        switch("--append", "Add these rows to the split in --out, or start it."),
        switch("--advance", "Move the cut on. The old test becomes development."),
        switch("--all-new", "Confirm that no earlier source is in these data."),
        switch("--fresh-test", "Validate on the old test, and test on new sources."),
        switch("--replace", "Forget the earlier sides. Keep only the ledger."),
    ],
    "Output": [
        options.OUT,
        value("--format", "NAME", "Convert to fits, votable, ecsv, ipac, hdf5, parquet or csv."),
        value("--aligned", "HDU,...", "Other parts of a file to split row for row, or none."),
        options.LABELS_ONLY,
        options.COPY,
        options.NO_HTML,
        options.QUIET,
        options.JSON,
    ],
}
_EXAMPLES = [
    "split detections.fits --radius 1arcsec --out split",
    "split 'night_*.parquet' --id objectId --validation 0.1 --out split",
    "split epochs.csv --id star --test-from 2023-09-13 --gap 30d --out split",
    "split images/ --overlap --lineage masters/ --out split",
    "split cutouts/ --from-name '{kind}/{ra}_{dec}.png' --radius 1arcmin --out split",
    "split objects.csv --with light_curves.csv --with stamps.npy --id object --out split",
    "split night_0042.parquet --id objectId --append --out split",
    "split log.csv --hold-out instrument=WFC3 --out split",
]


@command(options.INPUTS, panels=_PANELS, examples=_EXAMPLES)
def split(inputs: tuple[str, ...], out: Path, quiet: bool, **flags: Any) -> None:
    """Split tables or images into train, validation and test. Give at least one rule.

    The rule says what to test on: new sources, other times, or other instruments. With several
    rules, a row goes to a side only if every rule puts it there.
    """
    from astrosplit.api.functions import split_into
    from astrosplit.cli.console import check_statuses, conclude, session
    from astrosplit.cli.recipe_flags import recipe_from
    from astrosplit.engine.run import ReleaseOptions

    with session(quiet):
        statuses, given = check_statuses(flags["fail_on"]), recipe_from(flags)
        earlier = ReleaseOptions(*(flags[name] for name in ReleaseOptions._fields))
        writing = {name: flags[name] for name in ("labels_only", "aligned", "copy", "format")}
        report = split_into(
            out,
            list(inputs),
            given,
            earlier,
            flags["scheduler"],
            flags["companions"],
            html=not flags["no_html"],
            **writing,
        )
    conclude(report, out, statuses, quiet, flags["as_json"])
