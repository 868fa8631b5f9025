"""Appends to a ledger without reading it again, so that the cost does not grow with its length.

`.astrosplit/index.sqlite` holds the tally so far, and a row for each model. It is only a cache:
it is made again whenever it is damaged, or the ledger is not the file that it was made from.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from astrosplit import __version__
from astrosplit.io.inputs import OWN_FOLDER
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import (
    LEDGER_NAME,
    PAGE_NAME,
    append_entry,
    news_from_elsewhere,
    replay,
)
from astrosplit.output.recipe_file import read_recipe
from astrosplit.report.history import History, Tally
from astrosplit.report.ledger_section import LATEST_EVENTS, with_history

_TALLY = ""  # its key, which is no JSON and so no model's


class OpenLedger:
    """The tally, which has only the latest events, and the models by name."""

    def __init__(self, folder: Path, index: sqlite3.Connection) -> None:
        self._folder, self._index, self.models = folder, index, _Models(index)
        index.execute("PRAGMA synchronous = OFF")
        index.execute("CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT)")
        stored = _fetch(index, _TALLY)
        if stored and stored["stamp"] == self._stamp():
            self.tally = Tally(**stored["tally"])
        else:
            index.execute("DELETE FROM facts")
            self.tally = replay(folder, self.models)

    def append(self, event: str, **content: Any) -> History:
        """Also brings the report page up to date."""
        folder, tally, digest = self._folder, self.tally, read_recipe(self._folder).digest
        news, doubts = news_from_elsewhere(folder, tally)
        for own in [*news, {"event": event, **content}]:
            tally.apply(append_entry(folder, digest, **own), self.models)
        del tally.events[:-LATEST_EVENTS], tally.evaluations[:-1]
        history = tally.history(*doubts)
        with suppress(OSError):  # the entry stands even if the page cannot follow
            page, draft = folder / PAGE_NAME, folder / OWN_FOLDER / PAGE_NAME
            text = with_history(page.read_text("utf-8"), history)
            draft.write_text(text, "utf-8", "replace")
            os.replace(draft, page)
        return history

    def save(self) -> None:
        facts: dict[str, Any] = {json.dumps(name): own for name, own in self.models.items()}
        facts[_TALLY] = {"stamp": self._stamp(), "tally": vars(self.tally)}
        rows = [(key, json.dumps(own)) for key, own in facts.items()]
        with suppress(sqlite3.Error):  # the old stamp then shows that it is stale
            self._index.executemany("REPLACE INTO facts VALUES (?, ?)", rows)
            self._index.commit()

    def _stamp(self) -> list[Any] | None:
        with suppress(FileNotFoundError):
            status = (self._folder / LEDGER_NAME).stat()
            return [__version__, status.st_ino, status.st_size, status.st_mtime_ns]
        return None


@contextmanager
def open_ledger(folder: Path) -> Iterator[OpenLedger]:
    """Holds the folder's lock."""
    path = (folder / OWN_FOLDER / "index.sqlite").absolute()
    with refusing(folder / LEDGER_NAME), OutputFolder(folder).locked():
        try:  # SQLite's own locks fail on some network disks
            index = sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)
            ledger = OpenLedger(folder, index)
        except (sqlite3.Error, ValueError, LookupError, TypeError):
            path.unlink(missing_ok=True)
            ledger = OpenLedger(folder, index := sqlite3.connect(":memory:"))
        with closing(index):
            yield ledger
            ledger.save()


class _Models(dict[str, dict[str, Any]]):
    """Holds those that were asked for."""

    def __init__(self, index: sqlite3.Connection) -> None:
        self._index = index

    def __missing__(self, name: str) -> dict[str, Any]:
        return self.setdefault(name, _fetch(self._index, json.dumps(name)) or {})


def _fetch(index: sqlite3.Connection, key: str) -> Any:
    row = index.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
    return row and json.loads(row[0])
