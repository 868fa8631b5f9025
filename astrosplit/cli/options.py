"""The flags that several commands take."""

from pathlib import Path

from astrosplit.cli.declaring import Argument, switch, value, values

INPUTS = Argument(
    "inputs",
    "INPUT...",
    "Tables or images: files, folders, patterns or URLs.",
    nargs=-1,
    required=True,
)
FOLDER = Argument("folder", "DIR", "An output folder.", type=Path)
TABLES_WITH_SIDES = Argument(
    "inputs", "[INPUT...]", "Tables to read with --split-column.", nargs=-1
)

GIVEN_SIDES = [
    values("--train", "PATH", "The train side: a file, folder or pattern."),
    values("--validation", "PATH", "The validation side."),
    values("--test", "PATH", "The test side."),
    value("--split-column", "COL", "The column of INPUT that gives each row's side."),
    values("--side", "SIDE=A,B", "What that column's values mean, as test=1."),
]
MOTION = [
    value("--epoch", "YEAR|COL", "The year of the positions, for proper motions."),
    switch("--no-motion", "Ignore proper motions."),
]
LINKS = [
    values("--id", "COL", "Rows with the same id are one source. A+B joins two columns."),
    value("--radius", "ANGLE", "Rows this close are one source. Try 1arcsec."),
    values("--extent", "COL|ANGLE", "Give rows a size. Those that touch are one source."),
    value("--extent-unit", "ANGLE", "The unit of that column: arcsec, 2arcmin, ..."),
    values("--aliases", "FILE", "A table of pairs of ids that name one source."),
    switch("--overlap", "Images that overlap on the sky are one source."),
    *MOTION,
    switch("--trust-id", "Do not check ids against positions or other spellings."),
    switch("--partial-id", "Allow inputs that lack an id column."),
]

DEPENDENCIES = [
    values("--shared", "COL", "Report whether the sides share its values."),
    values("--lineage", "PATH", "What each calibration was built from: a table, or master frames."),
    value("--obs-id", "COL", "Names each row in the lineage (default: file name)."),
    values("--calibrations", "FILE", "More keywords to recognise, in TOML."),
    values("--purge", "COL", "Exclude rows that share a value with the test."),
    values("--fail-on", "STATUS", "Exit 1 if a calibration is shared, universal or unknown."),
    values("--cover", "COL", "Report test values outside the training range."),
    value("--classes", "COL", "Count these classes on each side."),
]

TABLE = [
    values("--missing", "VALUE", "A value that means unknown."),
    value("--hdu --table", "NAME", "The table to read, by name or number."),
]
POSITION = [
    value("--ra", "COL", "The RA column, or its parts as H+M+S."),
    value("--dec", "COL", "The Dec column."),
    value("--angle-unit", "UNIT", "Their unit: deg, rad or hours; or FILE=UNIT."),
    value("--frame", "FRAME", "Their frame: icrs, galactic, ecliptic, fk4 or fk5."),
]
READING = [
    *POSITION,
    value("--time", "COL", "The time column."),
    value("--time-format", "FORMAT", "mjd, jd, bkjd, btjd, jd-2450000, %d/%m/%Y, ..."),
    value("--time-scale", "SCALE", "utc, tai, tt, tdb, tcb or tcg."),
    value("--longitude", "DEG", "The observatory's longitude, east positive, for nights."),
    *TABLE,
    value("--names", "COL,...", "The columns of a table that has no header."),
    switch("--per-file", "Make each FITS file one row, as images are."),
    switch("--per-row", "Split the rows inside light curves and spectra."),
    value("--from-name", "PATTERN", "Read columns from each path, as '{kind}/{ra}_{dec}_{}.png'."),
    values("--files", "COL", "A column that lists each row's file."),
    values("--with companions", "FILE", "A table or array to split along with the rows."),
    switch("--no-pixels", "Do not look for copies of pictures."),
]

SCHEDULER = value("--scheduler", "local|ADDRESS", "Work in partitions, on a Dask cluster.")
OUT = value("--out -o", "DIR", "The folder to write.", type=Path, required=True)
LABELS_ONLY = switch("--labels-only", "Write no rows, only their sides.")
COPY = switch("--copy", "Copy files instead of linking to them.")
NO_HTML = switch("--no-html", "Write no report page.")
QUIET = switch("--quiet", "Print only warnings, leaks and errors.")
JSON = switch("--json as_json", "Print JSON.")
