"""Arguments that take one value or several."""

from __future__ import annotations

from typing import Any

import numpy as np


def as_tuple(given: Any) -> tuple[Any, ...]:
    """None, one thing or a list of things. A table or an array is one thing."""
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


def as_values(given: Any) -> tuple[Any, ...]:
    """None, one value, or the values of any collection, such as a set or an array."""
    several = np.iterable(given) and not isinstance(given, str | bytes)
    return tuple(given) if several else as_tuple(given)
