"""One keyword's value as a number, an angle or a frame."""

from __future__ import annotations

import math
import re
from typing import Any

from astrosplit.columns.header_keywords import HeaderKeywords
from astrosplit.io.headers import Cards

_PART = r"(\d+(?:\.\d*)?)"
_SEXAGESIMAL = re.compile(
    rf"\s*([+-]?)\s*(\d+)[:hd° ]+{_PART}(?:[:m' ]+{_PART})?[ms'\" ]*", re.IGNORECASE
)
_YEAR = re.compile(r"\s*[BJ]?(\d{4}(?:\.\d*)?)\s*", re.IGNORECASE)
_OF_OBSERVATION = re.compile(r"obs|plate|start|date", re.IGNORECASE)


def as_number(value: Any) -> float | None:
    """A finite number, which may stand in quotes."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_sexagesimal(value: Any) -> float | None:
    """`-00:52:00.4` or `111 36.0`, in the unit of its first part."""
    if not (isinstance(value, str) and (match := _SEXAGESIMAL.fullmatch(value))):
        return None
    minutes, seconds = float(match[3]), float(match[4] or 0)
    size = float(match[2]) + minutes / 60 + seconds / 3600
    return None if max(minutes, seconds) > 60 else -size if match[1] == "-" else size


def as_angle(value: Any) -> float | None:
    return as_sexagesimal(value) if (number := as_number(value)) is None else number


def equatorial_frame(cards: Cards, keywords: HeaderKeywords, *own_equinox: str) -> str:
    """As `Field.frame`. With no system, an equinox before 1984 is FK4, as the standard says."""
    system = str(cards.get(*keywords.position["system"])).strip().upper()
    for keyword, value in cards.stated([*own_equinox, *keywords.position["equinox"]]):
        if system == "ICRS" and keyword not in own_equinox:
            break
        if keyword == "EPOCH" and _OF_OBSERVATION.search(cards.comment(keyword)):
            continue
        if (match := _YEAR.fullmatch(str(value))) and 1800 <= (year := float(match[1])) <= 2200:
            if system.startswith("FK4") or (year < 1984 and system != "FK5"):
                return f"fk4 B{year:.7g}"
            return "icrs" if year == 2000 else f"fk5 J{year:.7g}"
    return "fk4 B1950" if system.startswith("FK4") else "icrs"
