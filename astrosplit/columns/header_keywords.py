"""The keywords for position, time and site: those of header_keywords.toml, and the user's own."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from astrosplit._core.errors import RequestError, listing
from astrosplit.io.fits_header import keyword_name

_PAIRS = {("position", "target"), ("position", "field")}


class HeaderKeywords(NamedTuple):
    """Each section's lists by their names."""

    position: dict[str, list[Any]]
    time: dict[str, list[str]]
    site: dict[str, list[str]]
    names: dict[str, list[str]]


@cache
def built_in_keywords() -> HeaderKeywords:
    return HeaderKeywords(**tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")))


def load_header_keywords(paths: Sequence[str] = ()) -> HeaderKeywords:
    """A later file's keywords go before an earlier one's, and all before the built-in ones."""
    sections = {name: dict(lists) for name, lists in built_in_keywords()._asdict().items()}
    for path in paths:
        try:
            document = tomllib.loads(Path(path).read_text("utf-8-sig"))
            for section, lists in sections.items():
                for name, given in document.get(section, {}).items():
                    if name not in lists:
                        raise ValueError(f"[{section}] has no {name!r}, only {listing(lists)}")
                    own = _pairs(given) if (section, name) in _PAIRS else _keywords(given)
                    lists[name] = own + [entry for entry in lists[name] if entry not in own]
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise RequestError(
                f"The keywords in {path} cannot be read: {error}.",
                "Write [position], then target = [['MYRA', 'MYDEC']]; "
                "or [time], then start = ['MYMJD'].",
            ) from error
    return HeaderKeywords(**sections)


def _keywords(given: Any) -> list[str]:
    words = given if isinstance(given, list) else [given]
    if not all(isinstance(word, str) for word in words):
        raise ValueError(f"{given!r} is not a list of keywords")
    return list(map(keyword_name, words))


def _pairs(given: Any) -> list[list[str]]:
    nested = isinstance(given, list) and not any(isinstance(entry, str) for entry in given)
    pairs = list(map(_keywords, given if nested else [given]))
    if not all(len(pair) in (2, 3) for pair in pairs):
        raise ValueError(f"{given!r} does not give an RA and a Dec keyword")
    return pairs
