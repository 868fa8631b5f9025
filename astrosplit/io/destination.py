"""The file that a table is saved in: checked before the work, and written whole or not at all."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy.io import fits
from astropy.table import Table

from astrosplit._core.errors import OutputError
from astrosplit.io.column_notes import notes_of
from astrosplit.io.saving import format_of, save_table

PathLike = str | os.PathLike[str]


class Destination:
    """With no `out`, nothing is saved. A CSV file's metadata goes in a `companion` beside it."""

    def __init__(
        self,
        out: PathLike | None,
        overwrite: bool,
        *,
        inputs: Sequence[Any] = (),
        companion: bool = True,
    ) -> None:
        self.paths = [] if out is None else [Path(out).expanduser()]
        self.format = format_of(self.paths[0]) if self.paths else ""
        if self.format == "csv" and companion:
            self.paths.append(Path(f"{self.paths[0]}.json"))
        self._overwrite = overwrite
        self._inputs = [item for item in inputs if isinstance(item, Path)]
        self._require_free()

    def keep(self, table: Table) -> Table:
        if not self.paths:
            return table
        target = self.paths[0]
        try:
            with tempfile.TemporaryDirectory(prefix=".astrosplit-", dir=target.parent) as folder:
                drafts = [Path(folder, path.name) for path in self.paths]
                save_table(_for_header(table, self.format), drafts[0], self.format)
                for draft in drafts[1:]:
                    draft.write_text(json.dumps(_metadata(table), indent=2) + "\n")
                self._require_free()  # a long fetch leaves time for a file to appear
                for draft in reversed(drafts):
                    draft.replace(target.with_name(draft.name))
        except OSError as error:
            raise OutputError(
                f"{target} cannot be written: {error.strerror or error}.",
                "Check the folder's permissions, and the free disk space.",
            ) from error
        return table

    def _require_free(self) -> None:
        for path in self.paths:
            if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                raise OutputError(
                    f"{path.parent} is no folder that can be written to.",
                    "Make it, or choose another --out.",
                )
            if path.exists() and (not path.is_file() or any(map(path.samefile, self._inputs))):
                raise OutputError(f"{path} is an input, or not a file.", "Choose another --out.")
            if os.path.lexists(path) and not self._overwrite:
                raise OutputError(
                    f"{path} exists.", "Choose another --out,", ("or replace it", "--overwrite")
                )


def _for_header(table: Table, format: str) -> Table:
    """Headers drop or fold line breaks, which end ADQL's comments, so they are escaped."""
    escaped = {key: text.encode("unicode_escape").decode() for key, text in table.meta.items()}
    for key, text in escaped.items():
        if format == "fits" and not _survives_in_card(text):
            escaped[key] = text.replace("'", r"\x27")
    return Table(table, meta=escaped, copy=False)


def _survives_in_card(text: str) -> bool:
    """astropy takes a quote before a slash for the end of a value."""
    try:
        return bool(fits.Card.fromstring(fits.Card("QUERY", text).image).value == text.rstrip())
    except fits.VerifyError:
        return False


def _metadata(table: Table) -> dict[str, Any]:
    columns = {}
    for name, own in table.columns.items():
        about = {"unit": own.unit, **notes_of(own), "description": own.description}
        columns[name] = {key: str(value) for key, value in about.items() if value is not None}
    return {**table.meta, "columns": columns}
