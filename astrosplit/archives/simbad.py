"""Asks SIMBAD which names are one object, through astroquery."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Table
from astroquery.simbad import SimbadClass, conf
from pyvo.dal import TAPService

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import DataError, counted
from astrosplit._core.progress import task
from astrosplit.archives import BATCH_SIZE, RETRIES, TIMEOUT_S
from astrosplit.archives.connection import Connection, whole_number
from astrosplit.archives.failures import ArchiveError
from astrosplit.archives.tap import row_limit, run_query
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.key_text import key_text
from astrosplit.columns.keys import read_keys
from astrosplit.columns.names import require_field
from astrosplit.io.destination import Destination, PathLike
from astrosplit.io.inputs import expand
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.text import Text

_FORMULA = re.compile(r"\s*([=@]|[+-](?![\d. ]*$))")
_SMALLER_BATCHES = "Try again, or lower --batch-size."


class _Client(SimbadClass):
    def __init__(self, connection: Connection) -> None:
        super().__init__(ROW_LIMIT=-1)
        self._connection, self.last_query = connection, ""
        self.columns_in_output = [c for c in super().columns_in_output if c.name == "main_id"]

    @cached_property
    def tap(self) -> TAPService:
        url = self._connection.url.removesuffix("/sim-tap").removesuffix("/simbad")
        return TAPService(f"{url}/simbad/sim-tap", session=self._connection)

    @cached_property
    def hardlimit(self) -> int:
        return row_limit(self._connection, self.tap)

    def query_tap(self, query: str, *, maxrec: int, script_infos: Table, **_: Any) -> Table:
        """Unlike astroquery's, this notices an overflow."""
        self.last_query = query
        reply = run_query(self._connection, self.tap, query, maxrec, script_infos=script_infos)
        reply.require_whole(_SMALLER_BATCHES)
        table = reply.result
        answered = set(table["object_number_id"].tolist()) if len(table) else set()
        if answered != set(script_infos["object_number_id"].tolist()):
            raise ArchiveError(
                f"{reply.archive} was asked about {counted(len(script_infos), 'name')}, "
                f"and did not answer for each: it sent {counted(len(table), 'row')}.",
                _SMALLER_BATCHES,
            )
        return table

    def main_ids(self, names: Sequence[str]) -> dict[str, str]:
        """For the names that mean exactly one object. They are uploaded, and never in the ADQL."""
        table = self.query_objects(names)
        objects: dict[str, set[str]] = {}
        for number, main_id in zip(
            table["object_number_id"].tolist(), table["main_id"].tolist(), strict=True
        ):
            if main_id and main_id.strip():
                objects.setdefault(names[number - 1], set()).add(main_id.strip())
        return {name: found.pop() for name, found in objects.items() if len(found) == 1}


def resolve(
    table: Any,
    id: str,
    *,
    prefix: str = "",
    missing: Any = (),
    hdu: str | int | None = None,
    batch_size: int = BATCH_SIZE,
    out: PathLike | None = None,
    overwrite: bool = False,
    server: str | None = None,
    timeout: Any = TIMEOUT_S,
    retries: int = RETRIES,
) -> Table:
    """Ask SIMBAD which names are the same object. Give the result to `Sources` as ``aliases``.

    Parameters
    ----------
    table : path or table
        Anything that `split` takes.
    id : str
        The column of names.
    prefix : str, optional
        Text to put before each name, such as ``"TIC"`` for bare numbers.
    missing, hdu
        As for `split`.
    batch_size : int, default 10000
        The number of names in one request. Each request gets the whole `timeout`.
    server : str, optional
        The address of a mirror.
    out, overwrite, timeout, retries
        As for `fetch_tap`.

    Returns
    -------
    astropy.table.Table
        Each distinct ``name`` and its ``main_id``. That is blank if the name means no object,
        or several.

    Raises
    ------
    ArchiveError
        If the service fails, or does not give every row.

    Examples
    --------
    >>> import astrosplit as asp
    >>> asp.resolve({"target": ["M31", "NGC 224"]}, id="target")["main_id"].tolist()
    ['M  31', 'M  31']
    """
    size = whole_number(batch_size, "batch-size", least=1, example=BATCH_SIZE)
    connection = Connection("SIMBAD", conf.server if server is None else server, timeout, retries)
    items = expand(table)
    destination = Destination(out, overwrite, inputs=items, companion=False)
    names = _stored_names(items, id, missing, hdu)
    spelt = {name: " ".join(f"{prefix} {name}".split()) for name in names}
    questions = _sendable(spelt.values())
    client = _Client(connection)
    found: dict[str, str] = {}
    with task("Resolving", len(questions)) as advance:
        for start in range(0, len(questions), size):
            batch = questions[start : start + size]
            with connection.asking():
                found |= client.main_ids(batch)
            advance(len(batch))
    main_ids = [found.get(spelt[name], "") for name in names]
    aliases = Table({"name": np.array(names, str), "main_id": np.array(main_ids, str)})
    connection.stamped(aliases, client.last_query)
    destination.keep(_without_formulas(aliases) if destination.format == "csv" else aliases)
    return aliases


def _without_formulas(aliases: Table) -> Table:
    """An apostrophe stops a spreadsheet from running a name. Unresolved, it links nothing."""
    rows = zip(aliases["name"].tolist(), aliases["main_id"].tolist(), strict=True)
    names = [f"'{name}" if not main_id and _FORMULA.match(name) else name for name, main_id in rows]
    return Table({"name": names, "main_id": aliases["main_id"]})


def _sendable(names: Iterable[str]) -> list[str]:
    """XML cannot hold control characters, and no name in SIMBAD has them."""
    return [name for name in dict.fromkeys(names) if name.isprintable()]


def _stored_names(items: list[Any], column: str, missing: Any, hdu: str | int | None) -> list[str]:
    """In order of appearance. Cells are missing or refused as they are for a split by that id."""
    data = Dataset(
        items,
        lambda table: [require_field(table, column)],
        [str(value) for value in as_tuple(missing)],
        None if hdu is None else str(hdu),
    )
    absent, names = read_keys(data, column, None, "id").missing, []
    for part in data:
        cells = part.column(require_field(part.table, column))[np.flatnonzero(~absent[part.rows])]
        text = cells.values if isinstance(cells.values, Text) else key_text(cells).text
        first_rows = np.sort(np.unique(md5_hashes(text), return_index=True)[1])
        names += [name.strip("\0 ") for name in text[first_rows].tolist()]
    if not names:
        raise DataError(f"Every cell of {column!r} is empty.", "Name the column of object names.")
    return list(dict.fromkeys(names))
