"""HTTP under astroquery and pyvo: a reply arrives whole and in time, or the request fails."""

from __future__ import annotations

import io
import queue
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from astrosplit._core.errors import counted
from astrosplit.archives.failures import (
    CHECK_QUERY,
    TRY_ELSEWHERE,
    ArchiveError,
    NoAnswerError,
    gist,
    one_line,
)

REQUEST_INTERVAL_S = 0.2  # SIMBAD bans clients that send more than 6 requests a second
FIRST_PAUSE_S = 1.0
CONNECT_TIMEOUT_S = 20.0
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_BROKEN = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors

_turns: dict[str, float] = {}  # when each host may next be asked
_turns_lock = threading.Lock()


class Abort(BaseException):
    """Carries a failure out through pyvo, which rewords or swallows every `Exception`."""

    def __init__(self, error: ArchiveError) -> None:
        self.error = error


class Transport(HTTPAdapter):
    """Paces and retries requests until `deadline`, whatever timeout the client asks for."""

    def __init__(self, archive: str, timeout_s: float, retries: int) -> None:
        super().__init__()
        self.archive, self.timeout_s, self.retries = archive, timeout_s, retries
        self.deadline = 0.0

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def send(self, request: Any, *_: Any, **options: Any) -> requests.Response:
        tries = 0
        while True:
            self.pause(_wait_for_turn(urlsplit(request.url).netloc))
            tries, asked_s = tries + 1, 0.0
            try:
                response = self._exchange(request, options)
            except _BROKEN as error:
                fault = f"gave no whole reply: {one_line(_root_cause(error))}"
            else:
                if response.ok:
                    return response
                asked_s = _retry_after(response)
                fault = f"answered HTTP {response.status_code}: {gist(response.content)}"
                if _is_final(response):
                    raise Abort(ArchiveError(f"{self.archive} {fault}.", CHECK_QUERY))
            pause_s = max(asked_s, min(FIRST_PAUSE_S * 2 ** (tries - 1), 60))
            cause = f"After {counted(tries, 'attempt')}, {self.archive} {fault}."
            if asked_s >= self.seconds_left:
                cause += f" It asks for a pause of {asked_s:.0f} s." * bool(asked_s)
                raise Abort(NoAnswerError(cause, "Try again later, or raise --timeout."))
            if tries > self.retries or pause_s >= self.seconds_left:
                raise Abort(NoAnswerError(cause, TRY_ELSEWHERE))
            self.pause(pause_s)

    def pause(self, seconds: float) -> None:
        time.sleep(max(0, min(seconds, self.seconds_left)))
        if self.seconds_left <= 0:
            raise self._too_late()

    def _too_late(self) -> Abort:
        return Abort(
            NoAnswerError(
                f"{self.archive} did not finish its answer within {self.timeout_s:g} s.",
                "Ask for less, or try again later,",
                ("or wait longer", f"--timeout {max(60, round(self.timeout_s * 4))}"),
            )
        )

    def _exchange(self, request: Any, options: dict[str, Any]) -> requests.Response:
        """A socket's timeout restarts at each byte, so a thread reads while this one keeps time."""
        outcomes: queue.SimpleQueue[requests.Response | BaseException] = queue.SimpleQueue()

        def download() -> None:
            try:
                outcomes.put(self._download(request, options))
            except BaseException as error:
                outcomes.put(error)

        threading.Thread(target=download, daemon=True).start()
        try:
            outcome = outcomes.get(timeout=max(0, self.seconds_left))
        except queue.Empty:
            raise self._too_late() from None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _download(self, request: Any, options: dict[str, Any]) -> requests.Response:
        deadline, limits = self.deadline, (CONNECT_TIMEOUT_S, max(0, self.seconds_left) + 1)
        body = io.BytesIO()
        options = options | {"stream": True, "timeout": limits}
        with super().send(request, **options) as response:
            while piece := response.raw.read1(2**20, decode_content=True):
                if time.monotonic() > deadline:
                    raise self._too_late()
                body.write(piece)
        body.seek(0)
        cookie_source = response.raw._original_response
        response.raw = urllib3.HTTPResponse(
            body, preload_content=False, original_response=cookie_source
        )
        return response


def _wait_for_turn(host: str) -> float:
    """Book the next request to `host`. Returns the seconds until it is due."""
    with _turns_lock:
        now = time.monotonic()
        turn = max(now, _turns.get(host, now))
        _turns[host] = turn + REQUEST_INTERVAL_S
    return turn - now


def _is_final(response: requests.Response) -> bool:
    """Whether asking again is pointless. Some TAP services refuse a bad query with a 500."""
    bad_query = response.status_code == 500 and b"QUERY_STATUS" in response.content
    return bad_query or response.status_code not in _PASSING_STATUSES


def _retry_after(response: requests.Response) -> float:
    """The seconds that the header asks for, as a number or a date; 0 if it does not."""
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(asked)
        return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return 0


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__context__) if error.__context__ else error
