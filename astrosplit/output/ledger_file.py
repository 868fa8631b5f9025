"""Reads and appends to ledger.jsonl."""

from __future__ import annotations

import datetime
import json
import os
from pathlib import Path
from typing import Any

from astrosplit._core.errors import FileError
from astrosplit.report.history import Entry, History, derive

LEDGER_FORMAT = 1
LEDGER_NAME = "ledger.jsonl"


def read_entries(folder: Path) -> tuple[list[Entry], list[str]]:
    """The entries that can be read, and a sentence for each line that cannot."""
    path, entries, problems = folder / LEDGER_NAME, [], []
    if not path.exists():
        raise FileError(
            f"The ledger {path} is missing, so what the test was used for is unknown.",
            "Restore it from a backup, or put an empty file there to go on without its history.",
        )
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            entry = json.loads(line)
            if (version := entry["format"]) == LEDGER_FORMAT:
                derive([entry])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            problems += [
                f"Line {number} of the ledger is torn or damaged, and was skipped."
            ] * bool(line.strip())
            continue
        if version != LEDGER_FORMAT:
            raise FileError(
                f"Line {number} of {path} has format {version!r}; only {LEDGER_FORMAT} is known.",
                "Upgrade astrosplit.",
            )
        entries.append(entry)
    return entries, problems


def read_history(folder: Path) -> History:
    return derive(*read_entries(folder))


def append_entry(folder: Path, digest: str | None, event: str, **content: Any) -> Entry:
    """The caller holds the folder's lock. If the write fails, the ledger is as it was."""
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    entry = {"format": LEDGER_FORMAT, "time": time, "digest": digest, "event": event, **content}
    line = json.dumps(entry, allow_nan=False).encode() + b"\n"
    with (folder / LEDGER_NAME).open("a+b", buffering=0) as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - 1))
        if size and stream.read(1) != b"\n":  # leave a torn line on its own
            line = b"\n" + line
        try:
            while line:
                line = line[stream.write(line) :]
        except OSError:
            stream.truncate(size)
            raise
    return entry
