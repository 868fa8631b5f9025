"""One service's address, and the HTTP session that reaches it."""

from __future__ import annotations

import io
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import astroquery
import pyvo
import requests
from astropy.table import Table
from urllib3 import HTTPResponse, Retry
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError

from astrosplit import __version__
from astrosplit._core.errors import AstrosplitError, RequestError, counted
from astrosplit._core.progress import task
from astrosplit.archives import RETRIES
from astrosplit.archives.failures import (
    CHECK_QUERY,
    TRY_ELSEWHERE,
    ArchiveError,
    NoAnswerError,
    gist,
    one_line,
)
from astrosplit.columns.angles import amount_text, split_amount
from astrosplit.columns.clock import parse_duration

REQUEST_INTERVAL_S = 0.2  # SIMBAD bans clients that send more than 6 requests a second
BACKOFF_S = 1.0
_CONNECT_TIMEOUT_S, _LONGEST_TIMEOUT_S = 20, 30 * 86_400
_BUSY = (408, 429, 500, 502, 503, 504)
_AGENT = f"astrosplit/{__version__} astroquery/{astroquery.__version__} pyVO/{pyvo.__version__}"

_turns: dict[str, float] = {}  # when each host may next be asked
_turns_lock = threading.Lock()


class Connection(requests.Session):
    """Inside `asking`, each reply arrives whole and in time, or an ArchiveError is raised."""

    def __init__(self, archive: str, server: str, timeout: Any, retries: int) -> None:
        super().__init__()
        self.archive, self.headers["User-Agent"] = archive, _AGENT
        self.url, self.auth = _address_and_login(server)
        self.name = f"{archive} at {urlsplit(self.url).netloc}"
        self._timeout_s, self._deadline = _seconds(timeout), 0.0
        self._retry = Retry(
            whole_number(retries, "retries", least=0, example=RETRIES),
            allowed_methods=None,
            status_forcelist=_BUSY,
            backoff_factor=BACKOFF_S,
        )

    @contextmanager
    def asking(self, at_most_s: float = _LONGEST_TIMEOUT_S) -> Iterator[None]:
        """One question, whose requests share the timeout. Any failure becomes an ArchiveError."""
        self._deadline = time.monotonic() + min(self._timeout_s, at_most_s)
        try:
            with self, task(f"Asking {self.archive}"):
                yield
        except (AstrosplitError, MemoryError):
            raise
        except Exception as error:  # the clients raise all kinds on a reply they did not expect
            raise ArchiveError(
                f"The reply of {self.name} is unusable: {type(error).__name__}: {one_line(error)}.",
                TRY_ELSEWHERE,
            ) from error

    def pause(self, seconds: float) -> None:
        """Wait, but fail at the timeout."""
        time.sleep(min(seconds, self._seconds_left))
        if not self._seconds_left:
            raise NoAnswerError(
                f"{self.name} did not finish its answer within {self._timeout_s:g} s.",
                "Ask for less, or try again later,",
                ("or wait longer", f"--timeout {max(60, round(self._timeout_s * 4))}"),
            )

    def stamped(self, table: Table, query: str) -> Table:
        """The table, with where, what and when it was asked as its metadata."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        table.meta = {"ARCHIVE": self.archive, "SERVER": self.url, "QUERY": query, "FETCHED": now}
        return table

    def send(self, request: Any, **options: Any) -> requests.Response:
        follow = options.pop("allow_redirects", True)
        first = self._with_retries(request, options | {"allow_redirects": False, "stream": True})
        return [first, *(self.resolve_redirects(first, request, **options) if follow else ())][-1]

    @property
    def _seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def _with_retries(self, request: Any, options: dict[str, Any]) -> requests.Response:
        """In an adapter, `Retry` would miss a body that breaks off, and sleep past the timeout."""
        retry = self._retry
        while True:
            self.pause(_wait_for_turn(urlsplit(request.url).netloc))
            asked_s = 0.0
            try:
                response = self._download(request, options)
            except (OSError, HTTPError) as error:  # requests' own errors are OSErrors
                fault = f"gave no whole reply: {one_line(_root_cause(error))}"
            else:
                if response.ok:
                    return response
                fault = f"answered HTTP {response.status_code}: {gist(response.content)}"
                # Some TAP services refuse a bad query with a 500.
                bad_query = response.status_code == 500 and b"QUERY_STATUS" in response.content
                if bad_query or not retry.is_retry(request.method, response.status_code):
                    raise ArchiveError(f"{self.name} {fault}.", CHECK_QUERY)
                with suppress(InvalidHeader, ValueError, OverflowError):
                    asked_s = retry.parse_retry_after(response.headers.get("Retry-After", "0"))
            cause = f"After {counted(len(retry.history) + 1, 'attempt')}, {self.name} {fault}."
            try:
                retry = retry.increment()
            except MaxRetryError:
                raise NoAnswerError(cause, TRY_ELSEWHERE) from None
            pause_s = max(asked_s, retry.get_backoff_time())
            if pause_s >= self._seconds_left:
                cause += f" It asks for a pause of {asked_s:.0f} s." * bool(asked_s)
                raise NoAnswerError(cause, "Try again later, or raise --timeout.")
            self.pause(pause_s)

    def _download(self, request: Any, options: dict[str, Any]) -> requests.Response:
        """A socket's timeout restarts at each byte, so a thread reads while this one keeps time."""
        limits, send = (_CONNECT_TIMEOUT_S, self._seconds_left + 1), super().send
        outcome: Future[requests.Response] = Future()

        def read() -> None:
            try:
                with send(request, **options | {"timeout": limits}) as response:
                    body = io.BytesIO()
                    for piece in response.raw.stream(2**16, decode_content=True):
                        self.pause(0)
                        body.write(piece)
                body.seek(0)
                response.raw = HTTPResponse(body, preload_content=False)
                outcome.set_result(response)
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        while not wait([outcome], self._seconds_left).done:
            self.pause(0)
        return outcome.result()


def _wait_for_turn(host: str) -> float:
    """Book the next request to `host`. Returns the seconds until it is due."""
    with _turns_lock:
        now = time.monotonic()
        turn = max(now, _turns.get(host, now))
        _turns[host] = turn + REQUEST_INTERVAL_S
    return turn - now


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__context__) if error.__context__ else error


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
