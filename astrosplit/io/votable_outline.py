"""The tables of a VOTable document: their fields, and where their rows lie. Rows are skipped."""

from __future__ import annotations

import mmap
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from astrosplit._core.errors import FileError
from astrosplit.io.stored import StoredFile
from astrosplit.io.table import Field

Attributes = dict[str, str]

_ROWS_OPEN = re.compile(rb"<((?:[\w.-]{1,40}:)?(?:TABLEDATA|STREAM))(?:\s[^<>]*)?>")
_BLANK = re.compile(rb"\s*")
_SYSTEMS = {"eq_FK4": "fk4", "eq_FK5": "fk5", "ICRS": "icrs", "galactic": "galactic"}
_TIME_ORIGINS = {"MJD-origin": "MJD", "JD-origin": "JD"}


@dataclass
class Outline:
    index: int
    attributes: Attributes
    tag_start: int
    columns: list[Attributes] = field(default_factory=list)
    parameters: Attributes = field(default_factory=dict)
    encoding: str = ""  # TABLEDATA, BINARY, BINARY2 or FITS; empty if it has no rows
    stream: Attributes = field(default_factory=dict)
    start: int = 0  # of the rows, inside their element
    stop: int = 0
    fields: list[Field] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, ...]:
        given = (self.attributes.get("name"), self.attributes.get("ID"), str(self.index))
        return tuple(filter(None, given))


def read_outlines(file: StoredFile) -> list[Outline]:
    reader = _Reader(file)
    try:
        with (
            file.plain_path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            reader.parse(content)
    except FileError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise file.damaged(f"its XML has a fault ({str(error).partition(': line')[0]})") from error
    for table in reader.tables:
        template = reader.templates.get(table.attributes.get("ref", ""), table)
        table.columns = table.columns or template.columns
        table.fields = [_field(column, reader.systems) for column in table.columns]
    return reader.tables


class _Reader:
    def __init__(self, file: StoredFile) -> None:
        self.file = file
        self.tables: list[Outline] = []
        self.templates: dict[str, Outline] = {}
        self.systems: dict[str, Attributes] = {}
        self.path: list[str] = []
        self.skipped = 0
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self.open
        self.parser.EndElementHandler = lambda name: self.path.pop()
        self.parser.EntityDeclHandler = self.refuse_entity
        getattr(self.parser, "SetReparseDeferralEnabled", bool)(False)

    def parse(self, content: mmap.mmap) -> None:
        at = 0
        while tag := _ROWS_OPEN.search(content, at):
            self.parser.Parse(content[at : (at := tag.end())])
            if self.tables and self.path[-1:] in (["TABLEDATA"], ["STREAM"]):
                stop = content.find(b"</" + tag[1], at)
                if stop < 0:
                    raise self.file.damaged("it ends within the rows of a table")
                empty = _BLANK.fullmatch(content, at, stop)
                self.tables[-1].start, self.tables[-1].stop = stop if empty else at, stop
                self.skipped, at = self.skipped + stop - at, stop
        self.parser.Parse(content[at:], True)

    def open(self, tag: str, attributes: Attributes) -> None:
        name, parent = tag.rpartition(":")[2], self.path[-1] if self.path else None
        self.path.append(name)
        if parent is None and name != "VOTABLE":
            raise FileError(
                f"{self.file.path} is XML or HTML, and no VOTable: it starts with <{tag[:40]}>.",
                "If it is an archive's error page, download the table again.",
            )
        if name == "TABLE":
            start = self.parser.CurrentByteIndex + self.skipped
            self.tables.append(Outline(len(self.tables), attributes, start))
            self.templates[attributes.get("ID", "\0")] = self.tables[-1]
        elif name in ("COOSYS", "TIMESYS"):
            self.systems[attributes.get("ID", "\0")] = attributes
        elif "TABLE" in self.path:
            self._add_to(self.tables[-1], name, parent, attributes)

    def refuse_entity(self, *declaration: Any) -> None:
        raise FileError(
            f"{self.file.path} declares XML entities, which are not expanded.",
            "Save it again with TOPCAT or astropy.",
        )

    def _add_to(self, table: Outline, name: str, parent: str | None, given: Attributes) -> None:
        if name == "FIELD":
            table.columns.append(given)
        elif name == "VALUES" and parent == "FIELD" and "null" in given:
            table.columns[-1]["null"] = given["null"]
        elif name == "PARAM":
            table.parameters[given.get("name", "")] = given.get("value", "")
        elif parent == "DATA" and name != "INFO":
            table.encoding = name
        elif name == "STREAM":
            table.stream = given


def _field(column: Attributes, systems: Mapping[str, Attributes]) -> Field:
    system, unit = systems.get(column.get("ref", ""), {}), column.get("unit", "")
    frames = [own for own in systems.values() if "system" in own]
    is_position = re.match(
        r"(?i)pos.eq.(ra|dec)|_?(ra|de)", column.get("ucd") or column.get("name", "")
    )
    if not system and is_position and len(frames) == 1 and frames[0]["system"].startswith("eq_"):
        modern = re.search("(?i)2000|icrs", column.get("name", ""))
        system = {} if modern else frames[0]
    if (origin := system.get("timeorigin")) and unit in ("", "d"):
        unit = f"{_TIME_ORIGINS.get(origin, f'JD - {origin}')} {system.get('timescale', '')}"
    frame = f"{_SYSTEMS.get(system.get('system', ''), '')} {system.get('equinox', '')}"
    epoch = re.fullmatch(r"[JB]?(\d{4}(\.\d*)?)", system.get("epoch", ""))
    name = column.get("name") or column.get("ID", "")
    known = "" if frame.startswith(" ") else frame.strip()
    return Field(name, unit, column.get("ucd", ""), known, float(epoch[1]) if epoch else None)
