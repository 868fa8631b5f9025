"""What can go wrong with a service."""

from __future__ import annotations

import html
import re

from astrosplit._core.errors import AstrosplitError, Remedy

TRY_ELSEWHERE = "Check the address and your connection, try again later, or use a mirror."
CHECK_QUERY = "Check the query against the service's documentation, or try again later."

_ERROR_INFO = re.compile(r"""<INFO[^<>]*value=["']ERROR["'][^<>]*(?<!/)>(.*?)</INFO>""", re.DOTALL)
_MARKUP = re.compile(r"<!\[CDATA\[|\]\]>|<[/?!]?[A-Za-z][^<>]*>")


class ArchiveError(AstrosplitError):
    """A service failed, refused the query, or did not give every row.

    Examples
    --------
    >>> import astrosplit as asp
    >>> gaia = "https://gea.esac.esa.int/tap-server/tap"
    >>> try:
    ...     asp.fetch_tap(gaia, "SELECT * FROM gaiadr3.gaia_source", maxrec=10)
    ... except asp.ArchiveError as error:
    ...     print(error.cause)
    TAP at ... stopped at its limit of 10 rows, so the table would be incomplete.
    """


class NoAnswerError(ArchiveError):
    """A service could not be reached, stayed busy, or did not reply whole and in time."""


def no_rows(archive: str, *remedies: Remedy) -> ArchiveError:
    return ArchiveError(f"{archive} found no rows.", "Widen or check the query.", *remedies)


def gist(reply: bytes) -> str:
    """The words of an error page, on one line."""
    text = reply[:20_000].decode(errors="replace")
    error = _ERROR_INFO.search(text)
    return one_line(html.unescape(_MARKUP.sub(" ", error[1] if error else text)))


def one_line(words: object) -> str:
    return " ".join(str(words).split())[:400].rstrip(".") or "(nothing)"
