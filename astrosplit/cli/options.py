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
    "inputs", "[INPUT...]", "Tables that have a column of sides.", nargs=-1
)

GIVEN_SIDES = [
    values("--train", "PATH", "The train side: a file, folder or pattern."),
    values("--validation", "PATH", "The validation side."),
    values("--test", "PATH", "The test side."),
    value("--split-column", "COL", "The column of sides in INPUT."),
    values("--side", "SIDE=A,B", "What that column's values mean, as test=1."),
]
MOTION = [
    value("--epoch", "YEAR|COL", "The positions' epoch, for proper motions."),
    switch("--no-motion", "Ignore proper motions."),
]
LINKS = [
    values("--id", "COL", "Link rows of equal id. A+B is a composite."),
    value("--radius", "ANGLE", "Link rows at most this far apart, as 1arcsec."),
    values("--extent", "COL|ANGLE", "Make rows discs, and link those that touch."),
    value("--extent-unit", "ANGLE", "That column's unit, as arcsec or 2arcmin."),
    values("--aliases", "FILE", "Link the two ids on each line of a table."),
    switch("--overlap", "Link images whose footprints overlap."),
    *MOTION,
    switch("--trust-id", "Take ids as they are, and do not check them."),
    switch("--partial-id", "Allow inputs that lack an id column."),
]

DEPENDENCIES = [
    values("--shared", "COL", "Report this as a dependency too."),
    values("--lineage", "PATH", "A table of product and input, or master frames."),
    value("--obs-id", "COL", "What names a row in the lineage: its file's name."),
    values("--calibrations", "FILE", "More keywords to recognise, in TOML."),
    values("--purge", "COL", "Exclude development rows that share this."),
    values("--fail-on", "STATUS", "Exit 1 on shared, universal or unknown."),
    values("--cover", "COL", "Report extrapolation in this column."),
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
    value("--longitude", "DEG", "The site's, east positive: days start at its noon."),
    *TABLE,
    value("--names", "COL,...", "The columns of a table that has no header."),
    switch("--per-file", "Make each FITS file one row, as images are."),
    switch("--per-row", "Take the rows inside light curves and spectra."),
    value("--from-name", "PATTERN", "Columns from each path, as '{kind}/{ra}_{dec}_{}.png'."),
    values("--files", "COL", "A column that lists each row's file."),
    values("--with companions", "FILE", "A table or array that follows the rows."),
    switch("--no-pixels", "Do not look for copies of pictures."),
]

SCHEDULER = value("--scheduler", "local|ADDRESS", "Work in partitions, on a Dask cluster.")
NO_HTML = switch("--no-html", "Write no report page.")
QUIET = switch("--quiet", "Print only warnings, leaks and errors.")
JSON = switch("--json as_json", "Print JSON.")
