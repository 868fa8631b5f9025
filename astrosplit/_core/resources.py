"""How much memory a run may use."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from astrosplit._core.errors import DataError, Remedy, RequestError

ROW_BYTES = 100  # about what a split in memory takes for each row
_STREAMING_BYTES = 2**31

_SIZE = re.compile(r"(\d+\.?\d*) *([kmgt])(i?)b?", re.IGNORECASE)
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _stated_memory() -> int | None:
    """ASTROSPLIT_MEMORY, in bytes."""
    asked = os.environ.get("ASTROSPLIT_MEMORY", "").strip()
    if not asked:
        return None
    if not (size := _SIZE.fullmatch(asked)):
        raise RequestError(f"ASTROSPLIT_MEMORY is {asked!r}.", "Set it to a size such as 8GB.")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1))


def usable_memory() -> int:
    """What is stated, else three quarters of the least that machine, container and ulimit allow."""
    limits = [2**34]
    with suppress(AttributeError, ImportError, ValueError):  # Windows has neither
        import resource

        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return _stated_memory() or min(limit for limit in limits if limit > 0) * 3 // 4


def streaming_memory() -> int:
    """What a run takes if it could as well take less, unless the user states an amount."""
    return _stated_memory() or min(usable_memory(), _STREAMING_BYTES)


def require_memory(size: int, work: str, *remedies: Remedy) -> None:
    """Refuse at once what would fail only after a long time."""
    if size > 2**24 and size > (usable := usable_memory()):
        raise DataError(
            f"{work} needs about {size / 2**30:,.2f} GiB of memory, "
            f"and there are {usable / 2**30:,.2f} GiB.",
            *remedies,
            "If there is more, say so in ASTROSPLIT_MEMORY, as 64GB.",
        )
