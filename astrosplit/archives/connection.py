"""One service's address, and the session that its client is given."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import astroquery
import pyvo
import requests
from astropy.table import Table

from astrosplit import __version__
from astrosplit._core.errors import AstrosplitError, RequestError
from astrosplit._core.progress import task
from astrosplit.archives import RETRIES
from astrosplit.archives.failures import TRY_ELSEWHERE, ArchiveError, one_line
from astrosplit.archives.transport import Abort, Transport
from astrosplit.columns.angles import amount_text, split_amount
from astrosplit.columns.clock import parse_duration

_LONGEST_TIMEOUT_S = 30 * 86_400
_AGENT = f"astrosplit/{__version__} astroquery/{astroquery.__version__} pyVO/{pyvo.__version__}"


class Connection:
    """Opens no socket until a client uses `session`, inside `asking`."""

    def __init__(self, archive: str, server: str, timeout: Any, retries: int) -> None:
        self.archive, self.session = archive, requests.Session()
        self.url, self.session.auth = _address_and_login(server)
        self.name = f"{archive} at {urlsplit(self.url).netloc}"
        retries = whole_number(retries, "retries", least=0, example=RETRIES)
        self._transport = Transport(self.name, _seconds(timeout), retries)
        self.session.headers["User-Agent"] = _AGENT
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, self._transport)

    @contextmanager
    def asking(self, at_most_s: float = _LONGEST_TIMEOUT_S) -> Iterator[None]:
        """One question, whose requests share the timeout. Any failure becomes an ArchiveError."""
        self._transport.deadline = time.monotonic() + min(self._transport.timeout_s, at_most_s)
        try:
            with self.session, task(f"Asking {self.archive}"):
                yield
        except Abort as abort:
            raise abort.error from None
        except (AstrosplitError, MemoryError):
            raise
        except Exception as error:  # the clients raise all kinds on a reply they did not expect
            raise ArchiveError(
                f"The reply of {self.name} is unusable: {type(error).__name__}: {one_line(error)}.",
                TRY_ELSEWHERE,
            ) from error

    def pause(self, seconds: float) -> None:
        """Wait, but fail at the timeout."""
        self._transport.pause(seconds)

    def stamped(self, table: Table, query: str) -> Table:
        """The table, with where, what and when it was asked as its metadata."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        table.meta = {"ARCHIVE": self.archive, "SERVER": self.url, "QUERY": query, "FETCHED": now}
        return table


def whole_number(value: Any, option: str, *, least: int, example: int) -> int:
    if not (str(value).isdecimal() and int(value) >= least):
        raise RequestError(
            f"--{option} cannot be {value!r}.",
            (f"Give a whole number from {least}", f"--{option} {example}"),
        )
    return int(value)


def _seconds(timeout: Any) -> float:
    text = amount_text(timeout)
    amount = split_amount(text)
    bare = amount is not None and not amount[1]
    seconds = float(text) if bare else parse_duration(text, "timeout") * 86_400
    if not 0 < seconds <= _LONGEST_TIMEOUT_S:
        raise RequestError(
            f"The timeout {text} is not between 0 and 30 days.", ("Give seconds", "--timeout 600")
        )
    return seconds


def _address_and_login(server: str) -> tuple[str, tuple[str, str] | None]:
    """A user and password are kept apart, so that no message or file shows them."""
    text = str(server).strip()
    url = text if "://" in text else f"https://{text}"
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isprintable() and not (" " in url or parts.query or parts.fragment)
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
            return address, requests.utils.get_auth_from_url(url) if parts.password else None
    raise RequestError(
        f"{text.rpartition('@')[2]!r} is not the address of a service.",
        "Give one that starts with https:// or http://, and has no ? or #.",
    )
