"""Every flag, once, with its help and its panel."""

from typing import Any

import typer


def _value(panel: str, metavar: str, text: str, *names: str, default: Any = None) -> Any:
    return typer.Option(
        default, *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


def _values(panel: str, metavar: str, text: str, *names: str) -> Any:
    return _value(panel, metavar, f"{text} Repeatable.", *names)


def _switch(panel: str, name: str, text: str) -> Any:
    return typer.Option(False, name, help=text, metavar=" ", rich_help_panel=panel)


_SOURCES, _TIME, _OTHERS = "New sources", "Other times", "Other instruments and regimes"
_SHARES, _SHARED, _INPUT, _OUTPUT = "Shares", "What stays shared", "Input", "Output"
_SIDES = "The split to audit"

INPUTS = typer.Argument(metavar="INPUT...", help="Tables or images: files, folders or patterns.")
TABLES = typer.Argument(None, metavar="[INPUT...]", help="Tables that have a column of sides.")

TRAIN_FILES = _values(_SIDES, "PATH", "The train side: a file, folder or pattern.")
VALIDATION_FILES = _values(_SIDES, "PATH", "The validation side.")
TEST_FILES = _values(_SIDES, "PATH", "The test side.")
SPLIT_COLUMN = _value(_SIDES, "COL", "The column of sides in INPUT.")
SIDE = _values(_SIDES, "SIDE=A,B", "What that column's values mean, as test=1.")
CLAIMS_FUTURE = _switch(_SIDES, "--future", "The test claims to be later than development.")

ID = _values(_SOURCES, "COL", "Link rows of equal id. A+B is a composite.")
RADIUS = _value(_SOURCES, "ANGLE", "Link rows at most this far apart, as 1arcsec.")
ALIASES = _values(_SOURCES, "FILE", "Link the two ids on each line of a table.")
EPOCH = _value(_SOURCES, "YEAR|COL", "The positions' epoch, for proper motions.")
NO_MOTION = _switch(_SOURCES, "--no-motion", "Ignore proper motions.")
OVERLAP = _switch(_SOURCES, "--overlap", "Link images whose footprints overlap.")
BUFFER = _value(_SOURCES, "ANGLE", "Exclude rows this near to a more held-out side.")
CELL_ORDER = _value(_SOURCES, "N", "HEALPix order of a group's key: 13.")
TRUST_ID = _switch(_SOURCES, "--trust-id", "Do not check ids against positions.")
BY_DIGITS = _switch(_SOURCES, "--by-digits", "Place ids by their last two digits.")
REPORT_ONLY = _switch(_SOURCES, "--report-only", "Only count test sources seen before.")

PERIOD = _value(_TIME, "LENGTH", "Hold out a night, week, month, year or 30d at a time.")
TEST_FROM = _value(_TIME, "WHEN", "Test from this date or value on.")
VALIDATION_FROM = _value(_TIME, "WHEN", "Validate from this date or value on.")
FUTURE = _switch(_TIME, "--future", "Test on the latest share of the rows.")
GAP = _value(_TIME, "LENGTH", "Exclude this span before each cut, as 30d.")
TIME_END = _value(_TIME, "COL", "Exclude rows that end after a cut.")

SEPARATE = _values(_OTHERS, "COL", "Hold out whole values.", "--instrument", "--separate")
HOLD_OUT = _values(_OTHERS, "COL=A,B", "Test on these values.")
VALIDATE_ON = _values(_OTHERS, "COL=C", "Validate on these values.")
REGIME = _values(_OTHERS, "'COL>=X'", "Test where this holds; also <=.")

TEST = _value(_SHARES, "SHARE", "Each rule's test share: 0.2.")
VALIDATION = _value(_SHARES, "SHARE", "Each rule's validation share: 0.")
SALT = _value(_SHARES, "TEXT", "Gives another draw.")
BALANCE = _switch(_SHARES, "--balance", "Fill the shares in rows, in hash order.")
STRATIFY = _value(_SHARES, "COL", "Balance within each class.")
BINS = _value(_SHARES, "N|EDGES", "Bin the stratified column, as 5 or 0.5,1,2.")
FOLDS = _value(_SHARES, "K", "Also put development rows in K folds.")

SHARED = _values(_SHARED, "COL", "Report this as a dependency too.")
LINEAGE = _values(_SHARED, "PATH", "A table of product and input, or master frames.")
OBS_ID = _value(_SHARED, "COL", "What names a row in the lineage: its file's name.")
CALIBRATIONS = _values(_SHARED, "FILE", "More keywords to recognise, in TOML.")
PURGE = _values(_SHARED, "COL", "Exclude development rows that share this.")
TOGETHER = _values(_SHARED, "COL", "Link the rows that share this.")
FAIL_ON = _values(_SHARED, "STATUS", "Exit 1 on shared, universal or unknown.")
COVER = _values(_SHARED, "COL", "Report extrapolation in this column.")
CLASSES = _value(_SHARED, "COL", "Count these classes on each side.")

RA = _value(_INPUT, "COL", "The RA column, or its parts as H+M+S.")
DEC = _value(_INPUT, "COL", "The Dec column.")
ANGLE_UNIT = _value(_INPUT, "UNIT", "Their unit: deg, rad or hours.")
FRAME = _value(_INPUT, "FRAME", "Their frame: icrs, galactic, ecliptic, fk4 or fk5.")
TIME = _value(_INPUT, "COL", "The time column.")
TIME_FORMAT = _value(_INPUT, "FORMAT", "mjd, jd, bkjd, btjd, jd-2450000, %d/%m/%Y, ...")
TIME_SCALE = _value(_INPUT, "SCALE", "utc, tai, tt, tdb, tcb or tcg.")
LONGITUDE = _value(_INPUT, "DEG", "The site's, east positive: days start at its noon.")
MISSING = _values(_INPUT, "VALUE", "A value that means unknown.")
HDU = _value(_INPUT, "NAME", "The table to read, by name or number.", "--hdu", "--table")
PER_FILE = _switch(_INPUT, "--per-file", "Make each FITS file one row, as images are.")
PER_ROW = _switch(_INPUT, "--per-row", "Take the rows inside light curves and spectra.")

_EARLIER = "Earlier releases"
RECIPE = _value(_EARLIER, "FILE", "Follow a recipe.toml, with no memory.")
PREVIOUS = _value(_EARLIER, "DIR", "Continue this split: its sources keep their sides.")
ALL_NEW = _switch(_EARLIER, "--all-new", "Go on although no source is recognised.")
FRESH_TEST = _switch(_EARLIER, "--fresh-test", "Validate on the old test; test on newcomers.")
REPLACE = _switch(_EARLIER, "--replace", "Start anew, and keep only the ledger.")

FOLDER = typer.Argument(metavar="DIR", help="An output folder.")
JSON = typer.Option(False, "--json", help="Print JSON.")

OUT = _value(_OUTPUT, "DIR", "The folder to write.", "--out", "-o", default=...)
OPTIONAL_OUT = _value(_OUTPUT, "DIR", "A folder for the report and all leaks.", "--out", "-o")
ALIGNED = _value(_OUTPUT, "HDU,...", "Other parts to split row for row, or none.")
FORMAT = _value(_OUTPUT, "NAME", "Convert to fits, votable, ecsv, ipac, hdf5, parquet or csv.")
LABELS_ONLY = _switch(_OUTPUT, "--labels-only", "Write no rows, only their sides.")
COPY = _switch(_OUTPUT, "--copy", "Copy whole files instead of linking to them.")
NO_HTML = _switch(_OUTPUT, "--no-html", "Write no report page.")
QUIET = _switch(_OUTPUT, "--quiet", "Print only warnings, leaks and errors.")
