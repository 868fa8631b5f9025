"""How much memory a run may use."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from astrosplit._core.errors import AstrosplitError, DataError, Remedy, RequestError

ROW_BYTES = 100  # about what a split in memory takes for each row
_STREAMING_BYTES = 2**31
# A ulimit also counts the libraries that are yet to be loaded, and each core's thread stacks.
_LIBRARY_BYTES, _STACK_BYTES = 2**28, 2**24
_LEAST_BYTES = 2**26  # streaming a table this small would take more
_M_ARENA_MAX = -8

_SHORTAGE = re.compile(
    r"(start new|launch worker) thread|failed to map segment|cannot map zero-fill|bad_alloc"
    r"|(cannot|couldn't|unable to) allocate|out of memory|memory allocation|allocation error",
    re.IGNORECASE,
)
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
    """What is stated, else three quarters of the least that machine, container and ulimit leave."""
    limits = [2**34]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    for limit, taken in _ulimits():
        to_come = _LIBRARY_BYTES + _STACK_BYTES * len(os.sched_getaffinity(0))
        limits.append(max(limit - taken - to_come, _LEAST_BYTES))
    return _stated_memory() or min(limit for limit in limits if limit > 0) * 3 // 4


def address_space() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, if either is set."""
    return min((limit for limit, _ in _ulimits()), default=None)


def _ulimits() -> list[tuple[int, int]]:
    """Each that is set, with how much of it the process has taken. Only Linux enforces them."""
    if sys.platform != "linux":
        return []
    import resource

    pages = ["0"] * 7
    with suppress(OSError):
        pages = Path("/proc/self/statm").read_text().split()
    taken = {resource.RLIMIT_AS: int(pages[0]), resource.RLIMIT_DATA: int(pages[5])}
    limits = [
        (resource.getrlimit(kind)[0], n * resource.getpagesize()) for kind, n in taken.items()
    ]
    return [own for own in limits if own[0] != resource.RLIM_INFINITY]


def save_address_space() -> None:
    """Before Arrow is imported. It would reserve 1 GiB, and malloc 64 MiB for each thread."""
    import ctypes

    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # for the processes that this one starts
    with suppress(AttributeError):  # only glibc has such arenas
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def is_shortage(error: BaseException | None) -> bool:
    """Whether a lack of memory or of threads lies behind an error, whatever a library calls it."""
    while error is not None:
        said = "" if isinstance(error, AstrosplitError) else str(error)
        if isinstance(error, MemoryError) or _SHORTAGE.search(said):
            return True
        error = error.__cause__ or error.__context__
    return False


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
