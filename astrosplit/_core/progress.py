"""Lets long work say how far it has come: to the log, and to whoever listens."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

log = logging.getLogger("astrosplit")
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a piece of work. Any thread may call the function it yields with the amount done."""
    log.info("%s", description)
    listen = listener.get()
    return listen(description, total) if listen else nullcontext(lambda amount: None)
