"""The array type that kernels take, and its limit."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Index = Any  # in a kernel: an int, or a numpy integer that fixes its width

MAX_ROWS = 2**31 - 1  # groups are numbered in 32 bits


def readonly(values: Any, dtype: npt.DTypeLike | None = None) -> Array:
    """A contiguous, read-only view, so that one compiled kernel serves arrays of any origin."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
