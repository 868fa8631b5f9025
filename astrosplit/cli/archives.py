"""`astrosplit resolve` and `astrosplit fetch`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from astrosplit.archives import BATCH_SIZE, RETRIES, TIMEOUT_S
from astrosplit.cli import options as flag
from astrosplit.errors import AstrosplitWarning, RequestError, counted, listing

fetch = typer.Typer(no_args_is_help=True, help="Save a table from VizieR, a TAP service or MAST.")


def _option(metavar: str, text: str, *names: str, panel: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


_SERVICE, _CONE = "The service", "A cone"
Out = Annotated[
    Path, _option("FILE", "A .fits, .vot, .ecsv, .parquet, .h5, .tbl or .csv file.", "--out", "-o")
]
Overwrite = Annotated[bool, _option(" ", "Replace that file if it exists.", "--overwrite")]
Server = Annotated[str | None, _option("URL", "A mirror's address.", panel=_SERVICE)]
Timeout = Annotated[
    str, _option("SECONDS", "For a whole answer, retries included; or as 2h.", panel=_SERVICE)
]
Retries = Annotated[int, _option("N", "How often to repeat a failed request.", panel=_SERVICE)]
Ra = Annotated[str | None, _option("ANGLE", "Degrees, or hours as 10:00:24.", panel=_CONE)]
Dec = Annotated[str | None, _option("ANGLE", "Degrees, or as +02:12:00.", panel=_CONE)]
Radius = Annotated[str | None, _option("ANGLE", "As 5arcmin.", panel=_CONE)]
Columns = Annotated[list[str] | None, _option("A,B", "The columns to save, or all.")]

# VizieR has columns such as <Vmag>, a mean.
_CONSTRAINT = re.compile(r"\s*((?:<[^<>]+>|[^<>=!])+?)\s*(?:=|(?=[<>!]))(.*)", re.DOTALL)
_NAMES_SHOWN = 50


def _examples(*lines: str) -> str:
    return "\n\n".join(["[bold]Examples[/]", *(f"astrosplit {line}" for line in lines)])


RESOLVE_EXAMPLES = _examples(
    "resolve log.csv --id target --out aliases.csv",
    "split log.csv --id target --aliases aliases.csv --out split",
)


@contextmanager
def _asking(quiet: bool) -> Iterator[None]:
    """A session that prints our warnings, and not the clients'."""
    from astrosplit.cli.console import session

    with session(quiet), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AstrosplitWarning)
        yield
    for words in {str(own.message) for own in caught if own.category is AstrosplitWarning}:
        typer.echo(f"warning: {words}", err=True)


def _report(table: Any, out: Path, quiet: bool) -> None:
    from astrosplit.cli.console import say

    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    if not quiet:
        say(f"Saved {size} from {table.meta['SERVER']} to {out}")
        if out.suffix.lower() == ".csv":
            say(f"CSV holds no units, query or date. They are in {out}.json, which split ignores.")


def resolve(
    context: typer.Context,
    inputs: list[str] = flag.INPUTS,
    *,
    id: Annotated[str, _option("COL", "The column of object names.")],
    prefix: Annotated[str, _option("TEXT", "Put this before each name, as TIC or HD.")] = "",
    out: Out = Path("aliases.csv"),
    overwrite: Overwrite = False,
    missing: list[str] | None = flag.MISSING,
    hdu: str | None = flag.HDU,
    batch_size: Annotated[int, _option("N", "Names in one request.", panel=_SERVICE)] = BATCH_SIZE,
    server: Server = None,
    timeout: Timeout = str(TIMEOUT_S),
    retries: Retries = RETRIES,
    quiet: bool = flag.QUIET,
) -> None:
    """Ask SIMBAD which names are one object, and save a table for --aliases."""
    from astrosplit.archives import simbad
    from astrosplit.cli.console import say

    with _asking(quiet):
        keywords = _keywords(context)
        aliases = simbad.resolve(keywords.pop("inputs"), **keywords)
    known = aliases["main_id"] != ""
    if not quiet:
        objects = counted(len(set(aliases["main_id"][known])), "object")
        say(f"SIMBAD knows {known.sum():,} of {counted(len(aliases), 'name')}, as {objects}.")
        say(f"Saved to {out}, for --aliases.")
    if not known.all():
        unresolved = listing(map(repr, aliases["name"][~known].tolist()), _NAMES_SHOWN)
        typer.echo(f"warning: unresolved, and linked to nothing: {unresolved}", err=True)


@fetch.command(
    no_args_is_help=True,
    epilog=_examples(
        "fetch vizier J/ApJ/706/83 --table ysos --where 'Jmag<15' --out ysos.fits",
        "fetch vizier I/355/gaiadr3 --ra 56.75 --dec 24.12 --radius 1deg --out pleiades.vot",
    ),
)
def vizier(
    context: typer.Context,
    catalogue: Annotated[str, Argument(metavar="CATALOGUE", help="As I/355/gaiadr3.")],
    out: Out,
    table: Annotated[str | None, _option("NAME", "Which table, if it has several.")] = None,
    columns: Columns = None,
    where: Annotated[
        list[str] | None, _option("CONSTRAINT", "As 'Gmag<15' or Plx=5..10. Repeatable.")
    ] = None,
    ra: Ra = None,
    dec: Dec = None,
    radius: Radius = None,
    overwrite: Overwrite = False,
    server: Server = None,
    timeout: Timeout = str(TIMEOUT_S),
    retries: Retries = RETRIES,
    quiet: bool = flag.QUIET,
) -> None:
    """Save a table of a VizieR catalogue."""
    from astrosplit.archives.vizier import fetch_vizier

    with _asking(quiet):
        found = fetch_vizier(**_keywords(context, where=_constraints(where or [])))
    _report(found, out, quiet)


@fetch.command(
    no_args_is_help=True,
    epilog=_examples("fetch tap https://example.org/tap 'SELECT * FROM ivoa.obscore' -o log.fits"),
)
def tap(
    context: typer.Context,
    url: Annotated[str, Argument(metavar="URL", help="The service's address.")],
    query: Annotated[str, Argument(metavar="QUERY", help="In ADQL.")],
    out: Out,
    async_job: Annotated[
        bool, _option(" ", "Run it as a job, for more time and rows.", "--async-job", "--async")
    ] = False,
    maxrec: Annotated[
        int | None, _option("N", "Fail on reaching N rows, instead of the service's limit.")
    ] = None,
    overwrite: Overwrite = False,
    timeout: Timeout = str(TIMEOUT_S),
    retries: Retries = RETRIES,
    quiet: bool = flag.QUIET,
) -> None:
    """Save the result of a query to a TAP service."""
    from astrosplit.archives.tap import fetch_tap

    with _asking(quiet):
        found = fetch_tap(**_keywords(context))
    _report(found, out, quiet)


@fetch.command(
    no_args_is_help=True,
    epilog=_examples(
        "fetch mast --where obs_collection=HST --where proposal_id=12060 --out log.fits",
        "fetch mast --ra 53.16 --dec -27.78 --radius 2arcmin --out log.parquet",
    ),
)
def mast(
    context: typer.Context,
    out: Out,
    where: Annotated[
        list[str] | None,
        _option("COL=A,B", "Values, or a range as t_min=59000..60000. Repeatable."),
    ] = None,
    columns: Columns = None,
    ra: Ra = None,
    dec: Dec = None,
    radius: Radius = None,
    overwrite: Overwrite = False,
    server: Server = None,
    timeout: Timeout = str(TIMEOUT_S),
    retries: Retries = RETRIES,
    quiet: bool = flag.QUIET,
) -> None:
    """Save a log of the observations in MAST."""
    from astrosplit.archives.mast import fetch_mast
    from astrosplit.cli.recipe_flags import values_by_name

    with _asking(quiet):
        found = fetch_mast(**_keywords(context, where=values_by_name(where or [], "where")))
    _report(found, out, quiet)


def _keywords(context: typer.Context, **parsed: Any) -> dict[str, Any]:
    """Each flag is a keyword of the same name."""
    return {name: value for name, value in context.params.items() if name != "quiet"} | parsed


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
