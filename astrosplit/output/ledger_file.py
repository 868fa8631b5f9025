"""Reads and appends to ledger.jsonl, and follows the ledgers of the folders that it came from."""

from __future__ import annotations

import datetime
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from astrosplit._core.errors import AstrosplitError, FileError
from astrosplit.report.history import Entry, History, Models, Tally

LEDGER_FORMAT = 1
LEDGER_NAME, REPORT_NAME, PAGE_NAME = "ledger.jsonl", "report.json", "report.html"
_MARK_BYTES = 256


def read_entries(folder: Path) -> list[Entry]:
    """A line that cannot be read gives an entry of the event `damaged`."""
    path = folder / LEDGER_NAME
    if not path.exists():
        raise FileError(
            f"The ledger {path} is missing, so what the test was used for is unknown.",
            "Restore it from a backup, or put an empty file there to go on without its history.",
        )
    return list(_parsed(path.read_bytes(), path))


def replay(folder: Path, models: Models | None = None) -> Tally:
    tally, models = Tally(), defaultdict(dict) if models is None else models
    entries = read_entries(folder)
    splits = [own for own in entries if own["event"] == "split"]
    for entry in entries:
        if splits and entry is splits[-1] and "leak" not in entry:  # as before 0.3.0
            with suppress(OSError, ValueError, KeyError):
                entry = {**entry, **findings(json.loads((folder / REPORT_NAME).read_bytes()))}
        tally.apply(entry, models)
    return tally


def findings(report: Entry) -> dict[str, Any]:
    """What the entry of a split holds of its report."""
    leak = report["verdict"] if report["leaked"] else None
    return {"leak": leak, "conflicts": report["excluded"].get("conflict", 0)}


def read_history(folder: Path, home: Path | None = None) -> History:
    """`home` is where the folder will be, if it is only staged."""
    tally = replay(folder)
    news, doubts = news_from_elsewhere(home or folder, tally)
    for content in news:
        tally.apply(new_entry(tally.digest, **content), {})
    return tally.history(*doubts)


def new_entry(digest: str | None, event: str, **content: Any) -> Entry:
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"format": LEDGER_FORMAT, "time": time, "digest": digest, "event": event, **content}


def append_entry(folder: Path, /, digest: str | None, event: str, **content: Any) -> Entry:
    """The caller holds the folder's lock. If the write fails, the ledger is as it was."""
    entry = new_entry(digest, event, **content)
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


def bookmark(content: bytes, start: int = 0) -> dict[str, Any]:
    """The end of some content of a ledger, and a digest by which to know that place again."""
    mark = hashlib.sha256(content[-_MARK_BYTES:]).hexdigest()[:16]
    return {"offset": start + len(content), "mark": mark}


def news_from_elsewhere(folder: Path, tally: Tally) -> tuple[list[dict[str, Any]], list[str]]:
    """An entry for each followed ledger that has grown, and a doubt about any that are gone."""
    news, lost = [], []
    for name, link in tally.followed.items():
        moved = folder.resolve() / os.path.relpath(name, link["home"])  # along with this one
        found = (_further_entries(Path(own) / LEDGER_NAME, link) for own in (moved, name))
        if (further := next(filter(None, found), None)) is None:
            lost.append(name)
        elif further["reached"]["offset"] > link["offset"]:
            news.append({"event": "elsewhere", "folder": name, **further})
    others = f" and {len(lost) - 1:,} more" * (len(lost) > 1)
    return news, [f"It has a history in {own}{others}, which is out of reach." for own in lost[-1:]]


def _further_entries(path: Path, link: Entry) -> dict[str, Any] | None:
    """None unless this is the ledger that the link was made to."""
    start = max(0, link["offset"] - _MARK_BYTES)
    with suppress(OSError, AstrosplitError), open(os.path.normpath(path), "rb") as stream:
        stream.seek(start)
        known, rest = stream.read(link["offset"] - start), stream.read()
        rest = rest[: rest.rfind(b"\n") + 1]  # another process may be writing
        entries = list(_parsed(rest, path))
        is_heir = any(own.get("follows") for own in entries)  # a copy that has taken its place
        if bookmark(known)["mark"] == link["mark"] and not is_heir:
            kept = ("event", "used", "on", "new_test")
            uses = [{key: own[key] for key in kept if key in own} for own in entries]
            return {"uses": uses, "reached": bookmark(known + rest, start)}
    return None


def _parsed(content: bytes, path: Path) -> Iterator[Entry]:
    for number, line in enumerate(content.splitlines(), start=1):
        try:
            entry = json.loads(line)
            if (version := entry["format"]) == LEDGER_FORMAT:
                Tally().apply(entry, defaultdict(dict))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            text = f"Line {number} of the ledger is torn or damaged, and was skipped."
            yield from [{"event": "damaged", "text": text}] * bool(line.strip())
            continue
        if version != LEDGER_FORMAT:
            raise FileError(
                f"Line {number} of {path} has format {version!r}; only {LEDGER_FORMAT} is known.",
                "Upgrade astrosplit.",
            )
        yield entry
