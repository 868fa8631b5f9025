"""Fetches a log of observations from MAST, through astroquery."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from astropy.table import Table
from astropy.units import Unit
from astroquery.mast import conf
from astroquery.mast.discovery_portal import PortalAPI

from astrosplit._core.errors import RequestError, counted
from astrosplit.archives import RETRIES, TIMEOUT_S
from astrosplit.archives.connection import Connection
from astrosplit.archives.failures import CHECK_QUERY, ArchiveError, no_rows, one_line
from astrosplit.archives.selection import Cone, column_list, parse_cone, require_columns
from astrosplit.io.destination import Destination, PathLike

_CONE, _FILTERED, _BOTH = "Mast.Caom.Cone", "Mast.Caom.Filtered", "Mast.Caom.Filtered.Position"
_LOG = "MAST's log"


class _Client(PortalAPI):
    """The layer under astroquery's `Observations`, which has no name resolver or login."""

    TIMEOUT = math.inf  # the connection keeps the time

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.MAST_REQUEST_URL = f"{connection.url}/api/v0/invoke"
        self.COLUMNS_CONFIG_URL = f"{connection.url}/portal/Mashup/Mashup.asmx/columnsconfig"
        self.archive = connection.name

    def service_request_async(self, *arguments: Any, **options: Any) -> list[Any]:
        responses = super().service_request_async(*arguments, **options)
        _require_every_page((response.json() for response in responses), self.archive)
        return responses


def fetch_mast(
    *,
    where: Mapping[str, Any] | None = None,
    ra: Any = None,
    dec: Any = None,
    radius: Any = None,
    columns: str | Iterable[str] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    server: str | None = None,
    timeout: Any = TIMEOUT_S,
    retries: int = RETRIES,
) -> Table:
    """Fetch a log of observations from MAST. Give `where`, a cone, or both.

    Parameters
    ----------
    where : dict, optional
        A value, a list of values or a range for each column, such as
        ``{"instrument_name": "WFC3*", "t_min": "59000..60000"}``.
    ra, dec, radius : float, str or Quantity, optional
        Keep only the rows in this cone, in the ICRS.
    columns : list of str, optional
        The columns to keep. By default, all.
    server : str, optional
        The address of a mirror.
    out, overwrite, timeout, retries
        As for `fetch_tap`.

    Returns
    -------
    astropy.table.Table
        One row for each observation.

    Raises
    ------
    ArchiveError
        If the service fails, or does not give every row.

    Examples
    --------
    >>> import astrosplit as asp
    >>> where = {"obs_collection": ["HST", "JWST"], "t_min": "59000..60000"}
    >>> asp.fetch_mast(where=where, columns=["obsid", "t_min"]).colnames
    ['obsid', 't_min']
    """
    cone, wanted = parse_cone(ra, dec, radius), column_list(columns)
    criteria = {str(column): _values(column, given) for column, given in (where or {}).items()}
    if not (cone or criteria):
        raise RequestError(
            "Nothing says which observations to fetch.",
            ("Give a criterion", "--where obs_collection=HST --where proposal_id=12060"),
            ("or a cone", "--ra 150.1 --dec 2.2 --radius 5arcmin"),
        )
    connection = Connection("MAST", conf.server if server is None else server, timeout, retries)
    destination = Destination(out, overwrite)
    client, service = _Client(connection), _CONE if not criteria else _BOTH if cone else _FILTERED
    with connection.asking(), warnings.catch_warnings(action="ignore"):
        described = connection.post(client.COLUMNS_CONFIG_URL, {"colConfigId": _CONE}).json()
        require_columns(criteria, list(described), _LOG)
        filters = [_filter(client, service, *criterion) for criterion in criteria.items()]
        parameters = _parameters(cone, filters)
        table = client.service_request(service, parameters)
        _describe(table, described)
    if wanted not in ([], ["all"]):
        require_columns(wanted, table.colnames, _LOG)
        table = table[wanted]
    query = json.dumps({"service": service, "params": parameters})
    return destination.keep(connection.stamped(table, query))


def _values(column: str, given: Any) -> list[str]:
    values = [str(value).strip() for value in np.ravel(np.array(given, object))]
    if given is None or not values or not all(values):
        raise RequestError(f"The criterion on {column!r} has no value.", "Give one.")
    if sum("*" in value or "%" in value for value in values) > 1:
        raise RequestError(
            f"The criterion on {column!r} has several wildcards, and MAST takes one.",
            "Spell the other values out, or fetch once for each.",
        )
    return values


def _range(values: list[str]) -> list[float] | None:
    with suppress(ValueError):
        (text,) = values
        low, high = map(float, text.split(".."))
        if -math.inf < low <= high < math.inf:
            return [low, high]
    return None


def _filter(client: _Client, service: str, column: str, values: list[str]) -> dict[str, Any]:
    """astroquery drops a criterion of the wrong kind, or reads it as the other kind."""
    span = _range(values)
    built = client.build_filter_set(_CONE, service, **{column: span or values})
    takes_range = not built or any(isinstance(value, dict) for value in built[0]["values"])
    if takes_range != bool(span):
        form = f"a range, as {column}=LOW..HIGH" if takes_range else f"values, as {column}=A,B"
        raise RequestError(
            f"MAST cannot select {column!r} by {','.join(values)!r}.", f"Give {form}."
        )
    return built[0]


def _parameters(cone: Cone | None, filters: list[dict[str, Any]]) -> dict[str, Any]:
    if cone and not filters:
        return {"ra": cone.ra_deg, "dec": cone.dec_deg, "radius": cone.radius_deg}
    position = {"position": ", ".join(map(str, cone))} if cone else {}
    return {"columns": "*", "filters": filters, **position}


def _require_every_page(pages: Iterable[dict[str, Any]], archive: str) -> None:
    """astroquery stops without a word at a page that is not complete."""
    rows, numbers, totals = 0, [], set()
    for page in pages:
        if page.get("status") != "COMPLETE":
            said = one_line(page.get("msg") or f"the status is {page.get('status')}")
            raise ArchiveError(f"{archive} reported an error: {said}.", CHECK_QUERY)
        rows += len(page["data"])
        if page.get("paging"):
            numbers.append(page["paging"]["page"])
            totals.add(page["paging"]["rowsFiltered"])
    if rows == 0 and not any(totals):
        raise no_rows(archive)
    if totals != {rows} or numbers != list(range(1, len(numbers) + 1)):
        announced = " or ".join(f"{total:,}" for total in sorted(totals)) or "no number"
        raise ArchiveError(
            f"{archive} sent {counted(rows, 'row')} in {counted(len(numbers), 'numbered page')}, "
            f"and announced {announced}, so the table may be incomplete.",
            "Try again, or fetch it in parts with --where; split takes several files as one.",
        )


def _describe(table: Table, described: dict[str, dict[str, Any]]) -> None:
    """MAST gives units and UCDs apart from the rows, and astroquery leaves them there."""
    for name, column in table.columns.items():
        about = described.get(name, {})
        column.description = about.get("vot.description")
        if about.get("vot.ucd"):
            column.meta["ucd"] = about["vot.ucd"]
        if about.get("vot.unit") and column.dtype.kind in "fiu":
            column.unit = Unit(about["vot.unit"], parse_strict="silent")
