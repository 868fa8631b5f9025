"""Recognises calibration keywords, as calibrations.toml and the user's own files describe them."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from functools import cache
from pathlib import Path
from typing import Any

from astrosplit._core.arguments import as_tuple
from astrosplit._core.errors import RequestError
from astrosplit.columns.header_keywords import HeaderKeywords, load_header_keywords
from astrosplit.io.fits_header import CARD
from astrosplit.io.headers import FitsFile, HeaderTable, keywords_in
from astrosplit.io.table import Table

Cells = Callable[[str], tuple[str, ...]]  # a row's values of a keyword

_NOT_APPLIED = {"OMIT", "SKIPPED", "FAILED", "FALSE", "F", "0"}
_TIMESTAMP = re.compile(r"(\w{3} )?\w{3} +\d+ \d+:\d\d.*|\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*Z?")
_SECTIONS = {"name", "inputs", "keywords", "steps", "patterns", "lists", "proxies", "written_by"}
_SECTIONS |= {"per_observation", "unnamed"}
_OF_ANY_HEADER = ("CREATOR", "HISTORY")  # so they count only where their pipeline wrote it
_NO_NAME = re.compile(r"(?i)[-+\d.,:eE\s\[\]]*|nan|complete|perform|skipped|yes|[tf]")
_VERSION = "pipeline version"

# Why different values of a keyword may not show that the sides share nothing.
PER_OBSERVATION, FOREIGN, UNNAMED = "per_observation", "foreign", "unnamed"
Entry = tuple[dict[str, Any], str]  # a pipeline, and the kind that it gives a keyword


@dataclass(frozen=True)
class Calibration:
    """One dependency, and how to read it. With no `extract`, its columns are taken as they are."""

    name: str
    kind: str
    pipeline: str | None = None
    keywords: tuple[str, ...] = ()
    extract: Callable[[Cells], list[str]] | None = None
    proxy: bool = False
    doubt: str | None = None


class Vocabulary:
    def __init__(self, documents: Sequence[dict[str, Any]]) -> None:
        self.kinds = {k: words for d in documents for k, words in d.get("kinds", {}).items()}
        self.none = {word.lower() for d in documents for word in d.get("none", [])}
        self.pipelines = [p for d in reversed(documents) for p in d.get("pipelines", [])]
        self.input_patterns = [word for p in self.pipelines for word in p.get("inputs", [])]
        patterns = (word.upper() for d in documents for word in d.get("lookalikes", []))
        self._lookalike = cache(re.compile("|".join(map(translate, patterns))).match)
        self._signs = {k: None for p in self.pipelines for k in p.get("written_by", {})}
        entries = [
            (keyword.upper(), (pipeline, kind))
            for pipeline in self.pipelines
            for kind, keywords in pipeline.get("keywords", {}).items()
            for keyword in keywords
        ]
        self._exact: dict[str, list[Entry]] = {}
        for keyword, entry in entries:
            self._exact.setdefault(keyword, []).append(entry)
        self._wild = [pair for pair in entries if set(pair[0]) & set("*?")]
        self._instruments = [keyword for keyword, (_, kind) in entries if kind == "instrument"]
        self._writers = cache(self._find_writers)

    def recognise(self, table: Table, labels: Callable[[str], set[str]]) -> Iterator[Calibration]:
        """What this table's columns and keywords name. `labels` gives a keyword's values."""
        in_header = table.keywords
        spelling = {k: k for k in in_header} | {f.name.upper(): f.name for f in table.fields}
        for name in [spelling[k] for k in self._instruments if k in spelling][:1]:
            yield Calibration(name, "instrument", None, (name,))
        for keyword in sorted(spelling):
            entries = self._exact.get(keyword, [])
            if not entries and keyword in in_header:  # R_* must not take a column R_MAG
                entries = [entry for word, entry in self._wild if fnmatchcase(keyword, word)]
            if entries and entries[0][1] != "instrument":
                yield from self._plain(table, spelling[keyword], entries, spelling)
        for pipeline in self.pipelines:
            for listed in pipeline.get("lists", []):
                yield from self._listed(pipeline["name"], listed, spelling, labels)
            for kind, proxies in pipeline.get("proxies", {}).items():
                options = ([spelling.get(part) for part in p.upper().split("+")] for p in proxies)
                for parts in [tuple(filter(None, parts)) for parts in options if all(parts)][:1]:
                    yield Calibration("+".join(parts), kind, pipeline["name"], parts, proxy=True)

    def lookalikes(self, table: Table, known: Iterable[Calibration]) -> list[str]:
        """The other keywords whose name and value suggest a calibration."""
        used = {keyword.upper() for own in known for keyword in own.keywords}
        found = []
        for keyword in filter(self._lookalike, {*table.keywords} - used - {*self._signs}):
            values = (file.get(keyword) for file in getattr(table, "files", ()))
            value = next(filter(None, values), None) or table.keyword(keyword)
            if isinstance(value, str) and self.names_something(value):
                found += [] if _NO_NAME.fullmatch(value) and "VER" not in keyword else [keyword]
        return found

    def names_something(self, value: str) -> bool:
        word = "".join(value.lower().split())
        is_nothing = word in self.none or "=<" in word  # as ccdproc's `flat=<CCDData>`
        return bool(word) and not is_nothing and not _TIMESTAMP.fullmatch(value.strip())

    def _find_writers(self, values: tuple[Any, ...]) -> frozenset[int] | None:
        """The ids of the pipelines that wrote a header; None if it names no instrument."""
        cards = dict(zip(self._signs, values, strict=True))
        found = frozenset(
            id(pipeline)
            for pipeline in self.pipelines
            for keyword, pattern in pipeline.get("written_by", {}).items()
            if cards[keyword] and re.search(pattern, str(cards[keyword]), re.IGNORECASE)
        )
        return found if found or cards["TELESCOP"] or cards["INSTRUME"] else None

    def _writers_of(self, table: Table, keyword: str) -> Iterable[frozenset[int] | None]:
        """Of the headers that have this keyword."""
        if not isinstance(table, HeaderTable):
            return [self._writers(tuple(map(table.keyword, self._signs)))]
        kept = vars(table).setdefault("_written_by", {})
        if (signs := tuple(self._signs)) not in kept:
            stated, files = [own for own in signs if own in table.keywords], defaultdict(list)
            for file in table.files:
                files[tuple(map(file.get, stated))].append(file)
            kept[signs] = {
                tuple(map(own[0].get, signs)): keywords_in(own) for own in files.values()
            }
        return [self._writers(own) for own, held in kept[signs].items() if keyword in held]

    def _plain(
        self, table: Table, name: str, entries: list[Entry], spelling: dict[str, str]
    ) -> Iterator[Calibration]:
        """Each header gives the keyword the meaning of its own pipeline."""
        keyword, meant, doubts = name.upper(), list[Entry](), list[str]()
        is_tied = any("written_by" in pipeline for pipeline, _ in entries)
        for writers in (self._writers_of(table, keyword) if is_tied else ()) or [None]:
            fitting = [
                e for e in entries if "written_by" not in e[0] or id(e[0]) in (writers or ())
            ]
            if not (fitting or keyword in _OF_ANY_HEADER):
                fitting, doubts = (entries, doubts) if writers is None else ([], [FOREIGN])
            meant += fitting[:1]
        if not (meant or doubts):
            return
        pipelines = [pipeline for pipeline, _ in meant or entries[:1]]
        kind = (meant or entries)[0][1]
        if not (meant or kind == _VERSION or kind[:4].upper() in keyword):
            kind = "other"
        for section in (PER_OBSERVATION, UNNAMED):
            words = (word for pipeline, _ in meant for word in pipeline.get(section, []))
            doubts += [section] * any(fnmatchcase(keyword, word.upper()) for word in words)
        steps = {
            s.upper() for p in pipelines for s, ks in p.get("steps", {}).items() if keyword in ks
        }
        present = sorted(spelling[step] for step in steps if step in spelling)
        patterns = [
            pattern
            for pipeline in pipelines
            for word, pattern in pipeline.get("patterns", {}).items()
            if fnmatchcase(keyword, word)
        ]

        def extract(cells: Cells) -> list[str]:
            if any(cells(s) and {v.upper() for v in cells(s)} <= _NOT_APPLIED for s in present):
                return []
            values = list(cells(name))
            if patterns:
                matches = ((re.search(own, value) for own in patterns) for value in values)
                values = [match[1] for own in matches if (match := next(filter(None, own), None))]
            return list(filter(self.names_something, dict.fromkeys(values)))

        credit = " and ".join(dict.fromkeys(pipeline["name"] for pipeline, _ in meant)) or None
        doubt = doubts[-1] if doubts and kind != _VERSION else None
        yield Calibration(name, kind, credit, (name, *present), extract, doubt=doubt)

    def _listed(
        self,
        pipeline: str,
        listed: dict[str, Any],
        spelling: dict[str, str],
        labels: Callable[[str], set[str]],
    ) -> Iterator[Calibration]:
        slots = {
            spelling[match[0]]: [
                spelling[k] for k in map(match.expand, listed["values"]) if k in spelling
            ]
            for match in filter(None, map(re.compile(listed["label"]).fullmatch, spelling))
        }
        held = {slot: labels(slot) for slot in slots}
        for label in sorted(set().union(*held.values())):
            kinds = (
                kind for word, kind in listed.get("kinds", {}).items() if word in label.upper()
            )
            if (kind := next(kinds, listed.get("otherwise"))) is None:
                continue
            own = {slot: values for slot, values in slots.items() if label in held[slot]}

            def extract(cells: Cells, label: str = label, own: Any = own) -> list[str]:
                found = []
                for slot in (slot for slot in own if label in cells(slot)):
                    values = [value for keyword in own[slot] for value in cells(keyword)[:1]]
                    found += list(filter(self.names_something, values))[:1]
                return found

            keywords = (*own, *(keyword for values in own.values() for keyword in values))
            yield Calibration(label, kind, pipeline, keywords, extract)


def cells_of_file(file: FitsFile) -> Cells:
    """With the text of its HISTORY cards, which have no value."""

    def cells(keyword: str) -> tuple[str, ...]:
        if keyword != "HISTORY":
            return file.get_all(keyword)
        raw = b"".join(hdu.header.raw for hdu in file.hdus).decode("latin-1")
        return tuple(
            raw[at + 8 : at + CARD]
            for at in range(0, len(raw), CARD)
            if raw.startswith(keyword, at)
        )

    return cells


def load_vocabulary(extra: Sequence[str] = ()) -> Vocabulary:
    return (
        Vocabulary([_built_in_document(), *map(_users_document, extra)]) if extra else _built_in()
    )


@cache
def _built_in() -> Vocabulary:
    return Vocabulary([_built_in_document()])


@cache
def _built_in_document() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("calibrations.toml").read_text("utf-8"))


def _users_document(path: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
        unknown = set(document) - {
            "none",
            "lookalikes",
            "kinds",
            "pipelines",
            *HeaderKeywords._fields,
        }
        for pipeline in document.get("pipelines", []):
            unknown |= set(pipeline) - _SECTIONS
            pipeline.setdefault("name", Path(path).stem)
            for section in ("keywords", "steps", "proxies"):
                for name, words in pipeline.get(section, {}).items():
                    pipeline[section][name] = [
                        w.upper() for w in ([words] if isinstance(words, str) else words)
                    ]
            signs = pipeline.get("written_by", {})
            if signs:
                pipeline["written_by"] = {
                    k.upper(): re.compile(v).pattern for k, v in signs.items()
                }
            for section in (PER_OBSERVATION, UNNAMED):
                pipeline[section] = list(map(str.upper, as_tuple(pipeline.get(section))))
            lists = pipeline.get("lists", [])
            for pattern in [
                *pipeline.get("patterns", {}).values(),
                *(one["label"] for one in lists),
            ]:
                if not re.compile(pattern).groups or not all(one["values"] for one in lists):
                    raise ValueError(f"the pattern {pattern!r} has no group in brackets")
        if unknown:
            raise ValueError(f"there is no section {min(unknown)!r}")
        Vocabulary([document])
    except (OSError, ValueError, TypeError, AttributeError, KeyError, re.error) as error:
        raise RequestError(
            f"The calibration keywords in {path} cannot be read: {error}.",
            "Write [[pipelines]], then [pipelines.keywords], then lines such as flat = ['MYFLAT'].",
        ) from error
    load_header_keywords([path])
    return document
