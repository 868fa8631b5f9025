"""Fetches one table of a VizieR catalogue, through astroquery."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from astropy.coordinates import Angle, SkyCoord
from astropy.table import Table
from astroquery.vizier import VizierClass, conf

from astrosplit._core.errors import RequestError, listing
from astrosplit.archives import RETRIES, TIMEOUT_S
from astrosplit.archives.connection import Connection
from astrosplit.archives.failures import ArchiveError, no_rows
from astrosplit.archives.selection import Cone, column_list, parse_cone, require_columns
from astrosplit.archives.votables import Reply, read_reply
from astrosplit.io.destination import Destination, PathLike

_DESIGNATION = re.compile(r"[A-Za-z]+(/[\w+.-]+)+", re.ASCII)
_COMPUTED = re.compile(r"_\w+", re.ASCII)  # such as _r and _RAJ2000, which VizieR adds on request
_USUAL_COLUMNS, _ALL_COLUMNS, _ALL_ROWS = "*", "**", -1


def fetch_vizier(
    catalogue: str,
    *,
    table: str | None = None,
    columns: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | None = None,
    ra: Any = None,
    dec: Any = None,
    radius: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    server: str | None = None,
    timeout: Any = TIMEOUT_S,
    retries: int = RETRIES,
) -> Table:
    """Fetch one table of a VizieR catalogue.

    Parameters
    ----------
    catalogue : str
        Its designation, such as ``"I/355/gaiadr3"`` or ``"I/355"``.
    table : str, optional
        Which table, if the catalogue has several.
    columns : str or list of str, optional
        Their names, or ``"all"``. The default is VizieR's own choice, which ``"*"`` stands for.
    where : dict, optional
        A constraint for each column, in VizieR's notation: ``{"Gmag": "<15", "Plx": "5..10"}``.
    ra, dec, radius : float, str or Quantity, optional
        Keep only the rows in this cone, in the ICRS.
    server : str, optional
        The address of a mirror.
    out, overwrite, timeout, retries
        As for `fetch_tap`.

    Returns
    -------
    astropy.table.Table
        Every row that matches.

    Raises
    ------
    ArchiveError
        If the service fails, or does not give every row.

    Examples
    --------
    >>> import astrosplit as asp
    >>> stars = asp.fetch_vizier("I/355/gaiadr3", where={"Plx": ">50"})
    >>> result = asp.split(stars, asp.Sources(id="Source"))
    """
    wanted = "/".join(str(part).strip(" /") for part in (catalogue, table) if part is not None)
    if table is not None and "/" in str(table).strip("/"):
        wanted = str(table).strip(" /")
    if not _DESIGNATION.fullmatch(wanted):
        raise RequestError(
            f"{wanted!r} is not the designation of a VizieR catalogue.",
            "Give one such as I/355/gaiadr3 or J/ApJ/706/83.",
        )
    cone, constraints = parse_cone(ra, dec, radius), _constraints(where or {})
    columns = [_ALL_COLUMNS if name == "all" else name for name in column_list(columns)]
    connection = Connection("VizieR", conf.server if server is None else server, timeout, retries)
    destination = Destination(out, overwrite)
    with connection.asking():
        # VizieR ignores columns that it does not know, so one row of each table is seen first.
        preview, _ = _ask(connection, VizierClass(columns=[_ALL_COLUMNS], row_limit=1), wanted)
        name = _only_table(preview, wanted)
        named = [c for c in columns if c not in (_USUAL_COLUMNS, _ALL_COLUMNS)]
        stored = [c for c in named if not _COMPUTED.fullmatch(c)]
        require_columns([*stored, *constraints], preview.tables[name].colnames, name)
        client = VizierClass(
            columns=columns or [_USUAL_COLUMNS], column_filters=constraints, row_limit=_ALL_ROWS
        )
        reply, query = _ask(connection, client, name, cone)
    reply.require_whole("Fetch it in parts with --where; split takes several files as one.")
    found = reply.tables.get(name, Table())
    if not len(found):
        raise no_rows(connection.name)
    require_columns(named, found.colnames, "VizieR's reply")
    return destination.keep(connection.stamped(found, query))


def _ask(
    connection: Connection, client: VizierClass, name: str, cone: Cone | None = None
) -> tuple[Reply, str]:
    """The reply, and the request's text, which astroquery writes."""
    if cone is None:
        query = client.get_catalogs_async(name, get_query_payload=True)
    else:
        centre, radius = SkyCoord(*cone[:2], unit="deg"), Angle(cone.radius_deg, "deg")
        query = client.query_region_async(
            centre, radius=radius, catalog=name, frame="icrs", get_query_payload=True
        )
    response = connection.post(f"{connection.url}/viz-bin/votable", query.encode())
    return read_reply(response.content, connection.name), query


def _constraints(where: Mapping[str, Any]) -> dict[str, str]:
    """A request is unquoted lines of `name=value`, so what could start another is refused."""
    constraints = {str(column): str(value).strip() for column, value in where.items()}
    for column, value in constraints.items():
        if not (value and value.isprintable()) or "&" in value or value.startswith("<<"):
            raise RequestError(
                f"{value!r} cannot be sent to VizieR as a constraint on {column!r}.",
                "Write one such as <15, 5..10 or A,B, on one line and without &.",
            )
    return constraints


def _only_table(preview: Reply, wanted: str) -> str:
    """VizieR may answer a designation that it does not know with some other catalogue."""
    filled = [name for name, table in preview.tables.items() if len(table)]
    own = [name for name in filled if f"{name}/".lower().startswith(f"{wanted}/".lower())]
    if len(own) > 1:
        names = [name[len(wanted) + 1 :] for name in own]
        raise RequestError(
            f"{wanted} has {len(own)} tables: {listing(names, 60)}.",
            ("Choose one", f"--table {names[0]}"),
        )
    if not own:
        preview.require_no_error()
        instead = f" It answered with {listing(filled)}." if filled else ""
        raise ArchiveError(
            f"{preview.archive} has no table {wanted}.{instead}", "Check the designation."
        )
    return own[0]
