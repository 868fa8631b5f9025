"""Recognises calibration keywords, as calibrations.toml and the user's own files describe them."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from astrosplit._core.errors import RequestError
from astrosplit.columns.header_keywords import HeaderKeywords, load_header_keywords
from astrosplit.io.table import Table

Cells = Callable[[str], tuple[str, ...]]  # a row's values of a keyword

_NOT_APPLIED = {"OMIT", "SKIPPED", "FAILED", "FALSE", "F", "0"}
_TIMESTAMP = re.compile(r"(\w{3} )?\w{3} +\d+ \d+:\d\d.*|\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*Z?")
_SECTIONS = {"name", "inputs", "keywords", "steps", "patterns", "lists", "proxies"}


@dataclass(frozen=True)
class Calibration:
    """One dependency, and how to read it. With no `extract`, its columns are taken as they are."""

    name: str
    kind: str
    pipeline: str | None = None
    keywords: tuple[str, ...] = ()
    extract: Callable[[Cells], list[str]] | None = None
    proxy: bool = False


class Vocabulary:
    def __init__(self, documents: Sequence[dict[str, Any]]) -> None:
        self.kinds = {k: words for d in documents for k, words in d.get("kinds", {}).items()}
        self.none = {word.lower() for d in documents for word in d.get("none", [])}
        self.pipelines = [p for d in reversed(documents) for p in d.get("pipelines", [])]
        self.input_patterns = [word for p in self.pipelines for word in p.get("inputs", [])]
        self._exact: dict[str, tuple[dict[str, Any], str]] = {}
        self._wild = []
        for pipeline in self.pipelines:
            for kind, keywords in pipeline.get("keywords", {}).items():
                for keyword in map(str.upper, keywords):
                    self._exact.setdefault(keyword, (pipeline, kind))
                    if set(keyword) & set("*?"):
                        self._wild.append((keyword, (pipeline, kind)))

    def recognise(self, table: Table, labels: Callable[[str], set[str]]) -> Iterator[Calibration]:
        """What this table's columns and keywords name. `labels` gives a keyword's values."""
        in_header = table.keywords
        spelling = {k: k for k in in_header} | {f.name.upper(): f.name for f in table.fields}
        has_instrument = False
        for keyword in sorted(spelling):
            found = self._exact.get(keyword)
            if found is None and keyword in in_header:  # R_* must not take a column R_MAG
                found = next((f for word, f in self._wild if fnmatchcase(keyword, word)), None)
            if found and not (found[1] == "instrument" and has_instrument):
                has_instrument |= found[1] == "instrument"
                yield self._plain(spelling[keyword], *found, spelling)
        for pipeline in self.pipelines:
            for listed in pipeline.get("lists", []):
                yield from self._listed(pipeline["name"], listed, spelling, labels)
            for kind, proxies in pipeline.get("proxies", {}).items():
                options = ([spelling.get(part) for part in p.upper().split("+")] for p in proxies)
                for parts in [tuple(filter(None, parts)) for parts in options if all(parts)][:1]:
                    yield Calibration("+".join(parts), kind, pipeline["name"], parts, proxy=True)

    def names_something(self, value: str) -> bool:
        word = "".join(value.lower().split())
        return bool(word) and word not in self.none and not _TIMESTAMP.fullmatch(value.strip())

    def _plain(
        self, name: str, pipeline: dict[str, Any], kind: str, spelling: dict[str, str]
    ) -> Calibration:
        if kind == "instrument":
            return Calibration(name, kind, None, (name,))
        keyword = name.upper()
        steps = [s.upper() for s, ks in pipeline.get("steps", {}).items() if keyword in ks]
        steps = [spelling[step] for step in steps if step in spelling]
        patterns = [p for k, p in pipeline.get("patterns", {}).items() if fnmatchcase(keyword, k)]

        def extract(cells: Cells) -> list[str]:
            if any(
                cells(step) and {s.upper() for s in cells(step)} <= _NOT_APPLIED for step in steps
            ):
                return []
            values = list(cells(name))
            for pattern in patterns[:1]:
                values = [match[1] for value in values if (match := re.search(pattern, value))]
            return list(filter(self.names_something, values))

        return Calibration(name, kind, pipeline["name"], (name, *steps), extract)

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
        unknown = set(document) - {"none", "kinds", "pipelines", *HeaderKeywords._fields}
        for pipeline in document.get("pipelines", []):
            unknown |= set(pipeline) - _SECTIONS
            pipeline.setdefault("name", Path(path).stem)
            for section in ("keywords", "steps", "proxies"):
                for name, words in pipeline.get(section, {}).items():
                    pipeline[section][name] = [
                        w.upper() for w in ([words] if isinstance(words, str) else words)
                    ]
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
