"""`astrosplit split`."""

from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Panels, command, switch, value, values

_PANELS: Panels = {
    "New sources": [
        *options.LINKS,
        value("--buffer", "ANGLE", "Exclude rows this near to a more held-out side."),
        value("--cell-order", "N", "HEALPix order of a group's key: 13.", type=int),
        switch("--by-digits", "Place ids by their last two digits."),
        switch("--report-only", "Only count test sources seen before."),
    ],
    "Other times": [
        value("--period", "LENGTH", "Hold out a night, week, month, year or 30d at a time."),
        value("--test-from", "WHEN", "Test from this date or value on."),
        value("--validation-from", "WHEN", "Validate from this date or value on."),
        switch("--future", "Test on the latest share of the rows."),
        switch("--first-seen", "Test on the sources that were first seen after the cut."),
        value("--gap", "LENGTH", "Exclude this span before each cut, or around periods."),
        value("--time-end", "COL", "Exclude rows that end after a cut."),
    ],
    "Other instruments and regimes": [
        values("--instrument --separate separate", "COL", "Hold out whole values."),
        values("--hold-out", "COL=A,B", "Test on these values."),
        values("--validate-on", "COL=C", "Validate on these values."),
        values("--regime", "'COL>=X'", "Test where this holds; also <=."),
    ],
    "Shares": [
        value("--test", "SHARE", "Each rule's test share: 0.2."),
        value("--validation", "SHARE", "Each rule's validation share: 0."),
        value("--salt", "TEXT", "Gives another draw."),
        switch("--balance", "Meet the shares in rows, with whole groups."),
        value("--stratify", "COL", "Balance within each class."),
        value("--bins", "N|EDGES", "Bin the stratified column, as 5 or 0.5,1,2."),
        value("--folds", "K", "Also put development rows in K folds.", type=int),
    ],
    "What stays shared": [
        *options.DEPENDENCIES,
        values("--together", "COL", "Link the rows that share this."),
    ],
    "Input": [*options.READING, options.SCHEDULER],
    "Earlier releases": [
        value("--recipe", "FILE", "Follow a recipe.toml, with no memory.", type=Path),
        value("--previous", "DIR", "Continue this split: its sources keep their sides.", type=Path),
        switch("--append", "Add these rows to the split in --out, or start it."),
        switch("--advance", "Move the cut on. The old test becomes development."),
        switch("--all-new", "Go on although no source is recognised."),
        switch("--fresh-test", "Validate on the old test; test on newcomers."),
        switch("--replace", "Start anew, and keep only the ledger."),
    ],
    "Output": [
        value("--out -o", "DIR", "The folder to write.", type=Path, required=True),
        value("--format", "NAME", "Convert to fits, votable, ecsv, ipac, hdf5, parquet or csv."),
        value("--aligned", "HDU,...", "Other parts of a file to split row for row, or none."),
        switch("--labels-only", "Write no rows, only their sides."),
        switch("--copy", "Copy files instead of linking to them."),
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
    """Split tables or images into train, validation and test. Several rules are crossed."""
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
