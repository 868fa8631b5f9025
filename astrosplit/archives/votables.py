"""Reads a VOTable reply, with the notices that the clients drop."""

from __future__ import annotations

import io
import re
import warnings
from dataclasses import dataclass

from astropy.io import votable
from astropy.io.votable.exceptions import W46, W51
from astropy.table import Table, vstack

from astrosplit._core.errors import Remedy, counted
from astrosplit.archives.failures import CHECK_QUERY, TRY_ELSEWHERE, ArchiveError, gist, one_line
from astrosplit.io.column_notes import add_notes
from astrosplit.io.votable import fields_of

_START = re.compile(rb"<(\w+:)?VOTABLE[\s>]")
_END = re.compile(rb"</(\w+:)?VOTABLE\s*>")
_STREAM = re.compile(rb"<(\w+:)?STREAM[\s>]")
# Services send text that is longer than the width they state, and astropy would cut it.
_TEXT_FIELD = re.compile(rb"""<(\w+:)?FIELD\s[^<>]*datatype=["']\w*[Cc]har["'][^<>]*>""")
_WIDTH = re.compile(rb"""arraysize=["']\d+\*?["']""")
_ROWS_ELSEWHERE = re.compile(rb"<(\w+:)?STREAM\s[^<>]*href\s*=")
# astropy skips the notices between the last row and the end of DATA, so they are moved after it.
_LAST_NOTICES = re.compile(
    rb"(</(?:\w+:)?(?:TABLEDATA|BINARY2?)\s*>)(.*?)(</(?:\w+:)?DATA\s*>)", re.S
)


@dataclass(frozen=True)
class Reply:
    archive: str
    tables: dict[str, Table]  # the results first
    errors: list[str]
    overflowed: bool

    @property
    def result(self) -> Table:
        return next(iter(self.tables.values()), Table())

    def require_whole(self, *remedies: Remedy, limit: int | None = None) -> None:
        """Rows that fill the `limit` count as cut short, as not every service says so."""
        rows = _most_rows(self.tables)
        if self.overflowed or (limit is not None and rows >= limit):
            raise ArchiveError(
                f"{self.archive} stopped at its limit of {counted(rows, 'row')}, "
                "so the table would be incomplete.",
                *remedies,
            )
        self.require_no_error()

    def require_no_error(self) -> None:
        if self.errors:
            said = one_line("; ".join(dict.fromkeys(filter(str.strip, self.errors))))
            raise ArchiveError(f"{self.archive} reported an error: {said}.", CHECK_QUERY)


def read_reply(content: bytes, archive: str) -> Reply:
    _require_document(content, archive)
    content = _LAST_NOTICES.sub(rb"\1\3\2", content)
    if b"TABLEDATA" in content and not _STREAM.search(content):
        content = _TEXT_FIELD.sub(lambda tag: _WIDTH.sub(b'arraysize="*"', tag[0]), content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", W51)  # an integer that astropy would clip
        warnings.simplefilter("error", W46)  # text that it would shorten
        document = votable.parse(io.BytesIO(content), verify="warn")
        tables = _tables(document)
    errors, overflowed, rows = [], False, _most_rows(tables)
    for info in document.iter_info():
        name, value = str(info.name).lower(), str(info.value)
        if name == "error":
            errors.append(value)
        elif (name, value.lower()) == ("query_status", "error"):
            errors.append((info.content or "").strip() or "the query failed")
        overflowed |= (name, value.lower()) == ("query_status", "overflow")
        # VizieR may only warn, or only state the limit that it applied.
        overflowed |= name == "warning" and "truncated result" in value
        overflowed |= name == "-out.max" and value.isdecimal() and 0 < int(value) <= rows
    return Reply(archive, tables, errors, overflowed)


def _most_rows(tables: dict[str, Table]) -> int:
    return max(map(len, tables.values()), default=0)


def _require_document(content: bytes, archive: str) -> None:
    if not _START.search(content):
        fault = f"is no VOTable. It says: {gist(content)}"
    elif not _END.search(content):
        fault = f"breaks off after {counted(len(content), 'byte')}"
    elif _ROWS_ELSEWHERE.search(content):
        fault = "points to rows at another address, which is not followed"
    else:
        return
    raise ArchiveError(f"The reply of {archive} {fault}.", TRY_ELSEWHERE)


def _tables(document: votable.tree.VOTableFile) -> dict[str, Table]:
    """A table may come in pieces, which share a name or refer to the first."""
    pieces: dict[str, list[Table]] = {}
    for resource in sorted(document.resources, key=lambda resource: resource.type != "results"):
        for element in resource.iter_tables():
            first = document.get_table_by_id(element.ref) if element.ref else element
            piece = element.to_table(use_names_over_ids=True)
            add_notes(piece, fields_of(document, first))
            pieces.setdefault(first.name or "", []).append(piece)
    return {name: vstack(own, "exact") for name, own in pieces.items()}
