"""A table in a VOTable. The document is copied as bytes, with each side's rows in that table."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from astrosplit._core.errors import ColumnError, FileError
from astrosplit._core.progress import Advance
from astrosplit.io.column_notes import add_notes, noted, notes_of
from astrosplit.io.conversion import astropy_reading
from astrosplit.io.records import append_bytes, append_whole
from astrosplit.io.saving import plain_keywords, warn_of_loss, widened, without_mixins
from astrosplit.io.stored import Companion, ReloadedTable, StoredFile, chosen_tables
from astrosplit.io.table import Column, Field
from astrosplit.io.text_table import HEAD_BYTES
from astrosplit.io.votable_rows import Attributes, Outline, holds_one_value, rows_of
from astrosplit.kernels.arrays import Array

MOST_DEPTH = 100  # of XML elements

_ROWS_OPEN = re.compile(rb"<((?:[\w.-]{1,40}:)?(?:TABLEDATA|STREAM))(?:\s[^<>]*)?>")
_SIMBAD_SCRIPT = re.compile(rb"\s*+(?=::).*?::data:+\s*(?=<)", re.DOTALL)  # above the document
_BLANK = re.compile(rb"\s*")
_SYSTEMS = {"eq_FK4": "fk4", "eq_FK5": "fk5", "ICRS": "icrs", "galactic": "galactic"}
_TIMESYS = ("timeorigin", "timescale", "refposition")
_VERSION = {"version_1_4_or_later": True}  # which astropy writes, and TIMESYS needs
_ROW_COUNT = re.compile(rb"""\A((?:[^>"']|"[^"]*"|'[^']*')*?\snrows\s*=\s*["'])[^"']*""")


def tables(file: StoredFile, wanted: str | None) -> list[VoTable]:
    """Those that have rows come first: VizieR also lists every table that had no match."""
    head = file.read(0, HEAD_BYTES).tobytes()
    script = _SIMBAD_SCRIPT.match(head)
    if script is None and head.lstrip().startswith(b"::"):
        return []
    outlines = [own for own in _read_outlines(file, script.end() if script else 0) if own.columns]
    ordered = sorted(outlines, key=lambda outline: outline.start == outline.stop)
    chosen = chosen_tables(file, [(outline.names, outline) for outline in ordered], wanted)
    return [VoTable(file, outlines, outline) for outline in chosen]


class VoTable(ReloadedTable):
    format, suffix = "votable", ".vot"

    def __init__(self, file: StoredFile, outlines: list[Outline], outline: Outline) -> None:
        super().__init__(file)
        self.outlines, self.outline = outlines, outline
        self.fields, self.meta = outline.fields, outline.parameters
        self._rows, self._scanned = rows_of(file, outline), False

    @property
    def estimated_rows(self) -> int:
        return (self.outline.stop - self.outline.start) // (12 * len(self.fields))

    def read_cells(self, names: Sequence[str], advance: Advance) -> dict[str, Column]:
        for name in names:
            if not self.is_scalar(name):
                raise self.not_scalar(name, "it holds arrays or bits")
            if sum(field.name == name for field in self.fields) > 1:
                raise ColumnError(f"Two columns of {self.name} are {name!r}.", "Rename one.")
        slots = np.array([names.index(f.name) if f.name in names else -1 for f in self.fields])
        columns = dict(zip(names, self._rows.read(slots), strict=True))
        self.rows, self._scanned = self._rows.count, True
        # A table with no data describes one that is elsewhere. A writer that streams may put 0.
        stated = re.fullmatch(r" *([1-9]\d{0,17}) *", self.outline.attributes.get("nrows", ""))
        if stated and self.outline.encoding:
            self.file.check_length(int(stated[1]), self.rows, "its nrows")
        advance(self.file.size)
        return columns

    def is_scalar(self, name: str) -> bool:
        described = zip(self.fields, self.outline.columns, strict=True)
        return all(holds_one_value(column) for field, column in described if field.name == name)

    def cell_blocks(self, name: str) -> Iterator[Any]:
        names = [field.name for field in self.fields]
        return self._rows.cell_blocks(np.where(np.arange(len(names)) == names.index(name), 0, -1))

    def companions(self) -> list[Companion]:
        found = []
        for outline in self.outlines:
            if outline is not self.outline and outline.stop > outline.start:
                rows = rows_of(self.file, outline)
                rows.read(np.full(len(outline.columns), -1))
                found += [Companion("table", outline.names, rows.count, rows)] * bool(rows.count)
        return found

    def copy_rows(self, sides: Array, paths: Mapping[int, Path], advance: Advance) -> None:
        if not self._scanned:
            self.read([], lambda size: None)
        at = 0
        for rows in sorted([self._rows, *self.aligned], key=lambda own: own.outline.start):
            outline = rows.outline
            append_whole(self.file, at, outline.tag_start, paths)
            head = self.file.read(outline.tag_start, outline.start - outline.tag_start).tobytes()
            for side, path in paths.items():
                count = rb"\g<1>%d" % np.count_nonzero(sides == side)
                append_bytes(path, _ROW_COUNT.sub(count, head))
            rows.append(sides, paths, advance if rows is self._rows else lambda rows: None)
            at = outline.stop
        append_whole(self.file, at, self.file.size, paths)

    def load(self, path: Path) -> Any:
        if script := _SIMBAD_SCRIPT.match(self.file.read(0, HEAD_BYTES).tobytes()):
            path.write_bytes(path.read_bytes()[script.end() :])
        options = {"table_id": self.outline.index, "use_names_over_ids": True}
        table = astropy_reading(path, format="votable", **options)
        add_notes(table, self.fields)
        return table


def save(table: Any, path: Path) -> None:
    from astropy.io.votable import from_table, tree

    wider = {"int8": "int16", "uint16": "int32", "uint32": "int64", "float16": "float32"}
    table = widened(without_mixins(table), wider)
    document = from_table(table)
    resource, element = document.resources[0], document.get_first_table()
    for n, (name, value) in enumerate(plain_keywords(table).items()):
        resource.infos.append(tree.Info(name=name, value=str(value)))
        text = {"datatype": "unicodeChar", "arraysize": "*", "value": str(value)}
        element.params.append(tree.Param(document, f"_keyword{n}", name, **text))
    systems: dict[str, str] = {}
    for field, column in zip(element.fields, table.itercols(), strict=True):
        if attributes := _system(column, path):
            is_new = str(attributes) not in systems
            field.ref = name = systems.setdefault(str(attributes), f"_system{len(systems)}")
            if is_new and "system" in attributes:
                resource.coordinate_systems.append(tree.CooSys(name, **attributes))
            elif is_new:
                resource.time_systems.append(tree.TimeSys(name, config=_VERSION, **attributes))
    if [own.system[:3] for own in resource.coordinate_systems] == ["eq_"]:
        # Alone, it would be taken for the frame of the positions that state none.
        resource.coordinate_systems.append(tree.CooSys("_icrs", system="ICRS"))
    document.to_xml(str(path))


def _system(column: Any, path: Path) -> dict[str, Any]:
    """The attributes of a column's COOSYS or TIMESYS, if it has one."""
    field = noted(Field(column.name), notes_of(column))
    if field.timesys:
        parts = zip(_TIMESYS, field.timesys.split(" "), strict=False)
        return {"refposition": "UNKNOWN"} | {name: value for name, value in parts if value}
    frame, _, equinox = field.frame.partition(" ")
    if system := {ours: theirs for theirs, ours in _SYSTEMS.items()}.get(frame):
        return {
            "system": system,
            "equinox": equinox or None,
            "epoch": field.epoch and f"J{field.epoch}",
        }
    if frame:
        warn_of_loss(path, [f"{column.name} is in the frame {field.frame}"])
    return {}


def fields_of(document: Any, table: Any) -> list[Field]:
    """Of a table in a document that astropy has parsed."""

    def attributes(element: Any, *names: str) -> Attributes:
        return {name: str(value) for name in names if (value := getattr(element, name, None))}

    systems = {
        own.ID: attributes(own, "system", "equinox", "epoch", *_TIMESYS)
        for own in (*document.iter_coosys(), *document.iter_timesys())
    }
    return [_field(attributes(own, "name", "ucd", "ref"), systems) for own in table.fields]


def _read_outlines(file: StoredFile, start: int) -> list[Outline]:
    """The rows are skipped."""
    reader = _Reader(file)
    try:
        with (
            file.plain_path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            reader.parse(content, start)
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

    def parse(self, content: mmap.mmap, at: int) -> None:
        self.skipped = at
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
        if len(self.path) > MOST_DEPTH:
            raise FileError(
                f"The XML of {self.file.path} is nested over {MOST_DEPTH} levels deep, the limit.",
                "Save it again with TOPCAT or astropy.",
            )
        status = attributes.get("value") if attributes.get("name") == "QUERY_STATUS" else None
        if (name, status) == ("INFO", "ERROR") and any(own.encoding for own in self.tables):
            raise self.file.damaged("its rows are followed by the QUERY_STATUS of a failed query")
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
    frame = _SYSTEMS.get(system.get("system", ""))
    notes = {
        "ucd": column.get("ucd"),
        "coosys": frame and f"{frame} {system.get('equinox', '')}".strip(),
        "coosys_epoch": system.get("epoch"),
        "timesys": " ".join(system.get(name, "") for name in _TIMESYS).rstrip(),
    }
    second_name = column.get("ID", "")
    return noted(Field(column.get("name") or second_name, unit, id=second_name), notes)
