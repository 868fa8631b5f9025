"""Angles and their units."""

from __future__ import annotations

import math
import re
from typing import Any

from astrosplit._core.errors import RequestError

_DEGREES_IN = {
    spelling: degrees
    for spellings, degrees in [
        ("deg degree d ° dms d:m:s dd:mm:ss", 1.0),
        ("rad radian", 180 / math.pi),
        ("h hr hour hourangle hms h:m:s hh:mm:ss", 15.0),
        ("arcmin arcminute amin ' \N{PRIME}", 1 / 60),
        ("arcsec arcsecond asec as \" '' \N{DOUBLE PRIME}", 1 / 3600),
        ("mas milliarcsec milliarcsecond", 1 / 3_600_000),
    ]
    for spelling in spellings.split()
}
_AMOUNT = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(.*?)\s*")


def degrees_in(unit: str) -> float | None:
    """How many degrees make one `unit`; None if it is no angle."""
    name = unit.strip().lower()
    for spelling in (name, name.removesuffix("s"), name.strip("\"'")):
        if spelling in _DEGREES_IN:
            return _DEGREES_IN[spelling]
    from astropy.units import Unit

    try:
        return float(Unit(unit).to("deg"))
    except (ValueError, TypeError):
        return None


def split_amount(text: str) -> tuple[str, str] | None:
    """The number and the unit of text such as `1.5 arcsec`."""
    match = _AMOUNT.fullmatch(text) if len(text) < 100 else None
    return (match[1], match[2]) if match else None


def amount_text(value: Any) -> str:
    """Text, a number or a Quantity as text that reads back exactly."""
    if hasattr(value, "unit") and getattr(value, "isscalar", False):
        return f"{float(value.value)!r}".removesuffix(".0") + str(value.unit)
    return str(value).strip()


def parse_angle(text: str, option: str) -> float:
    """Degrees, from text such as `1arcsec`."""
    amount = split_amount(text)
    if amount and not amount[1]:
        raise RequestError(
            f"The {option} {text} has no unit.", ("Add one", f"--{option} {text}arcsec")
        )
    scale = degrees_in(amount[1]) if amount else None
    if amount is None or scale is None:
        raise RequestError(
            f"The {option} {text!r} is not an angle.",
            ("Give a number with mas, arcsec, arcmin or deg", f"--{option} 1arcsec"),
        )
    return float(amount[0]) * scale


def show_angle(degrees: float) -> str:
    unit = next((u for u in ("deg", "arcmin") if degrees >= 0.999 * _DEGREES_IN[u]), "arcsec")
    return f"{degrees / _DEGREES_IN[unit]:.3g} {unit}"
