"""Runs an ADQL query on a TAP service, through pyvo."""

from __future__ import annotations

import io
import warnings
from contextlib import suppress
from typing import Any

from astropy.table import Table
from pyvo.dal import TAPService
from pyvo.io.vosi import parse_capabilities

from astrosplit._core.errors import Remedy, RequestError
from astrosplit.archives import RETRIES, TIMEOUT_S
from astrosplit.archives.connection import Connection, whole_number
from astrosplit.archives.failures import CHECK_QUERY, ArchiveError, NoAnswerError, no_rows, one_line
from astrosplit.archives.votables import Reply, read_reply
from astrosplit.io.destination import Destination, PathLike

# OpenCADC's servers add one to MAXREC in 32 bits, and fail if that overflows.
_MOST_ROWS = 2_000_000_000
_FIRST_POLL_S, _LONGEST_POLL_S, _DELETION_S = 0.1, 15, 10


def fetch_tap(
    url: str,
    query: str,
    *,
    async_job: bool = False,
    maxrec: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    timeout: Any = TIMEOUT_S,
    retries: int = RETRIES,
) -> Table:
    """Run an ADQL query on a TAP service.

    Parameters
    ----------
    url : str
        The address of the service, without ``/sync``.
    query : str
        The ADQL. It is sent unchanged.
    async_job : bool, default False
        Run the query as a job, for which services allow more time and rows.
    maxrec : int, optional
        The row limit to ask for. By default, the highest that the service allows. A result that
        reaches it is an error.
    out : path, optional
        A file to save the table in. Its suffix gives the format.
    overwrite : bool, default False
        Replace that file if it exists.
    timeout : float or str, default 600
        The seconds that the whole answer may take, or a duration such as ``"2h"``.
    retries : int, default 3
        How often to repeat a failed request.

    Returns
    -------
    astropy.table.Table
        Every row of the result.

    Raises
    ------
    ArchiveError
        If the service fails, or does not give every row.

    Examples
    --------
    >>> import astrosplit as asp
    >>> query = "SELECT * FROM gaiadr3.gaia_source WHERE parallax > 200"
    >>> stars = asp.fetch_tap("https://gea.esac.esa.int/tap-server/tap", query, out="near.fits")
    >>> stars.meta["QUERY"] == query
    True
    """
    if not (isinstance(query, str) and query.strip()):
        raise RequestError("There is no query.", "Give ADQL, as 'SELECT * FROM ivoa.obscore'.")
    if maxrec is not None:
        maxrec = whole_number(maxrec, "maxrec", least=1, example=1_000_000)
    connection = Connection("TAP", url, timeout, retries)
    destination = Destination(out, overwrite)
    service, jobs = TAPService(connection.url, session=connection), []
    remedies: list[Remedy] = ["Fetch it in parts with WHERE; split takes several files as one."]
    remedies += [("Or run it as a job", "--async-job")] * (not async_job)
    remedies += ["Or leave out --maxrec."] * (maxrec is not None)
    try:
        with connection.asking():
            limit = min(maxrec or row_limit(connection, service), _MOST_ROWS)
            if async_job:
                jobs.append(service.submit_job(query, maxrec=limit))
                reply = _run_job(connection, jobs[0])
            else:
                reply = run_query(connection, service, query, limit)
    finally:
        for job in jobs:
            with suppress(ArchiveError), connection.asking(_DELETION_S):
                job.delete()
    reply.require_whole(*remedies, limit=limit)
    table = reply.result
    if not len(table):
        raise no_rows(connection.name)
    return destination.keep(connection.stamped(table, query))


def row_limit(connection: Connection, service: TAPService) -> int:
    """The most rows that the service gives. Unless asked for them, it stops much earlier."""
    try:
        stated = connection.get(f"{service.baseurl}/capabilities").content
        with warnings.catch_warnings(action="ignore"):
            capabilities = parse_capabilities(io.BytesIO(stated))
        hard = next(own.outputlimit.hard for own in capabilities if hasattr(own, "outputlimit"))
        return int(hard.content) if hard.unit == "row" and hard.content > 0 else _MOST_ROWS
    except NoAnswerError:
        raise
    except Exception:  # queries may work where the capabilities are absent or unreadable
        return _MOST_ROWS


def run_query(
    connection: Connection, service: TAPService, query: str, limit: int, **uploads: Table
) -> Reply:
    response = service.create_query(query, maxrec=limit, uploads=uploads).submit()
    return read_reply(response.content, connection.name)


def _run_job(connection: Connection, job: Any) -> Reply:
    job.run()
    pause_s = _FIRST_POLL_S
    while (state := job.job).phase not in ("COMPLETED", "ERROR", "ABORTED", "ARCHIVED"):
        connection.pause(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_POLL_S)
    if state.phase != "COMPLETED" or job.result_uri is None:
        message = getattr(state.errorsummary, "message", None)
        said = one_line(getattr(message, "content", None) or "it has no result")
        raise ArchiveError(
            f"The job of {connection.name} ended as {state.phase}: {said}.", CHECK_QUERY
        )
    return read_reply(connection.get(job.result_uri).content, connection.name)
