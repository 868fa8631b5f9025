"""`astrosplit resolve` and `astrosplit fetch`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from astrosplit._core.errors import RequestError, counted, listing, needing_extra, printable
from astrosplit.archives import BATCH_SIZE, RETRIES, TIMEOUT_S
from astrosplit.cli import options
from astrosplit.cli.declaring import Argument, command, switch, value, values

_SUFFIXES = "A .fits, .vot, .ecsv, .parquet, .h5, .tbl or .csv file."
_OVERWRITE = switch("--overwrite", "Replace that file if it exists.")
_OUTPUT = [
    value("--out -o", "FILE", _SUFFIXES, type=Path, required=True),
    _OVERWRITE,
    options.QUIET,
]
_PATIENCE = [
    value(
        "--timeout",
        "SECONDS",
        "Time limit, with retries. 2h works too.",
        default=str(TIMEOUT_S),
        show_default=True,
    ),
    value(
        "--retries",
        "N",
        "How often to repeat a failed request.",
        default=RETRIES,
        show_default=True,
    ),
]
_SERVICE = [value("--server", "URL", "A mirror's address."), *_PATIENCE]
_CONE = [
    value("--ra", "ANGLE", "Its centre: degrees, or hours as 10:00:24."),
    value("--dec", "ANGLE", "Its centre: degrees, or as +02:12:00."),
    value("--radius", "ANGLE", "Its radius, such as 5arcmin."),
]
_COLUMNS = values("--columns", "A,B", "The columns to save, or all.")

# VizieR has columns such as <Vmag>, a mean.
_CONSTRAINT = re.compile(r"\s*((?:<[^<>]+>|[^<>=!])+?)\s*(?:=|(?=[<>!]))(.*)", re.DOTALL)
_NAMES_SHOWN = 50


@command(
    options.INPUTS,
    panels={
        "The names": [
            value("--id", "COL", "The column of object names.", required=True),
            value("--prefix", "TEXT", "Put this before each name, as TIC or HD.", default=""),
            *options.TABLE,
        ],
        "The service": [
            value(
                "--batch-size", "N", "Names in one request.", default=BATCH_SIZE, show_default=True
            ),
            *_SERVICE,
        ],
        "Output": [
            value(
                "--out -o", "FILE", _SUFFIXES, type=Path, default="aliases.csv", show_default=True
            ),
            _OVERWRITE,
            options.QUIET,
        ],
    },
    examples=[
        "resolve log.csv --id target --out aliases.csv",
        "split log.csv --id target --aliases aliases.csv --out split",
    ],
)
def resolve(inputs: tuple[str, ...], quiet: bool, **flags: Any) -> None:
    """Ask SIMBAD which names are one object, and save a table for --aliases."""
    with needing_extra("archives", "resolve"):
        from astrosplit.archives import simbad
    from astrosplit.cli.console import say

    with _asking(quiet):
        aliases = simbad.resolve(inputs, **flags)
    known = aliases["main_id"] != ""
    if not quiet:
        objects = counted(len(set(aliases["main_id"][known])), "object")
        say(f"SIMBAD knows {known.sum():,} of {counted(len(aliases), 'name')}, as {objects}.")
        say(f"Saved to {printable(flags['out'])}, for --aliases.")
    if not known.all():
        unresolved = listing(map(repr, aliases["name"][~known].tolist()), _NAMES_SHOWN)
        click.echo(f"warning: unresolved, and linked to nothing: {unresolved}", err=True)


@command(
    Argument("catalogue", "CATALOGUE", "Its designation, such as I/355/gaiadr3."),
    panels={
        "The rows": [
            value("--table", "NAME", "Which table, if it has several."),
            values("--where", "CONSTRAINT", "Such as 'Gmag<15' or Plx=5..10."),
            _COLUMNS,
        ],
        "A cone": _CONE,
        "The service": _SERVICE,
        "Output": _OUTPUT,
    },
    examples=[
        "fetch vizier J/ApJ/706/83 --table ysos --where 'Jmag<15' --out ysos.fits",
        "fetch vizier I/355/gaiadr3 --ra 56.75 --dec 24.12 --radius 1deg --out pleiades.vot",
    ],
)
def vizier(where: list[str], quiet: bool, **flags: Any) -> None:
    """Save a table of a VizieR catalogue."""
    with needing_extra("archives", "fetch"):
        from astrosplit.archives.vizier import fetch_vizier

    with _asking(quiet):
        found = fetch_vizier(where=_constraints(where), **flags)
    _report(found, flags["out"], quiet)


@command(
    Argument("url", "URL", "The service's address."),
    Argument("query", "QUERY", "The query, in ADQL."),
    panels={
        "The service": [
            switch("--async-job --async", "Run it as a job, for more time and rows."),
            value(
                "--maxrec",
                "N",
                "The row limit (default: the service's). Reaching it is an error.",
                type=int,
            ),
            *_PATIENCE,
        ],
        "Output": _OUTPUT,
    },
    examples=["fetch tap https://example.org/tap 'SELECT * FROM ivoa.obscore' -o log.fits"],
)
def tap(quiet: bool, **flags: Any) -> None:
    """Save the result of a query to a TAP service."""
    with needing_extra("archives", "fetch"):
        from astrosplit.archives.tap import fetch_tap

    with _asking(quiet):
        found = fetch_tap(**flags)
    _report(found, flags["out"], quiet)


@command(
    panels={
        "The rows": [
            values("--where", "COL=A,B", "Values, or a range as t_min=59000..60000."),
            _COLUMNS,
        ],
        "A cone": _CONE,
        "The service": _SERVICE,
        "Output": _OUTPUT,
    },
    examples=[
        "fetch mast --where obs_collection=HST --where proposal_id=12060 --out log.fits",
        "fetch mast --ra 53.16 --dec -27.78 --radius 2arcmin --out log.parquet",
    ],
)
def mast(where: list[str], quiet: bool, **flags: Any) -> None:
    """Save a log of the observations in MAST."""
    with needing_extra("archives", "fetch"):
        from astrosplit.archives.mast import fetch_mast
    from astrosplit.cli.recipe_flags import values_by_name

    with _asking(quiet):
        found = fetch_mast(where=values_by_name(where, "where"), **flags)
    _report(found, flags["out"], quiet)


fetch = click.Group(
    "fetch", [vizier, tap, mast], help="Save a table from VizieR, a TAP service or MAST."
)


@contextmanager
def _asking(quiet: bool) -> Iterator[None]:
    """A session without the clients' warnings: all that matters among them becomes an error."""
    from astrosplit.cli.console import session

    with session(quiet), warnings.catch_warnings(record=True):
        yield


def _report(table: Any, out: Path, quiet: bool) -> None:
    from astrosplit.cli.console import say

    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    if not quiet:
        shown = printable(out)
        say(f"Saved {size} from {table.meta['SERVER']} to {shown}")
        if out.suffix.lower() == ".csv":
            say(
                f"CSV holds no units, query or date. They are in {shown}.json, which split ignores."
            )


def _constraints(flags: list[str]) -> dict[str, str]:
    constraints: dict[str, str] = {}
    for text in flags:
        match = _CONSTRAINT.fullmatch(text)
        if match is None:
            raise RequestError(
                f"{text!r} is not a column and its constraint.",
                "Write --where 'Gmag<15', or --where Plx=5..10.",
            )
        if match[1] in constraints:
            raise RequestError(
                f"{match[1]!r} has two constraints, and VizieR takes one.",
                f"Write a range, as --where {match[1]}=5..10.",
            )
        constraints[match[1]] = match[2]
    return constraints
