"""The one family of exceptions, and the warning, that astrosplit raises."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, SupportsInt

# A sentence, or what to do paired with the flag that does it.
Remedy = str | tuple[str, str]

_FLAG = re.compile(r"(--[a-z-]+) (?!--[a-z-]+(?: |\Z))(.+?)(?= --[a-z-]+(?: |\Z)|\Z)", re.DOTALL)
_QUOTED = re.compile(r"""(\$?'[^']*'|"'")+""")
_SINGLE_FLAG = re.compile(r"--([a-z-]+)(?: (\S+))?")
# Control codes, line breaks, marks that reorder text, and bytes that were no UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# The flags that are not keywords of their own name.
_IN_PYTHON = {
    "period": "Periods({!r})",
    "instrument": "Categories({!r})",
    "separate": "Categories({!r})",
    "hold-out": "Holdout(column, test=...)",
    "validate-on": "Holdout(column, validation=...)",
    "regime": "Cut.regime({})",
    "no-motion": "motion=False",
    "per-row": "per_file=False",
    "time": "time={0!r}, or Cut({0!r}, ...)",
    "out": ".write({0!r}), or an audit's out={0!r}",
}


class AstrosplitError(ValueError):
    """astrosplit refused the input or the request, and wrote nothing. The base of all its errors.

    Attributes
    ----------
    cause : str
        What is wrong.
    remedies : tuple
        What you can do. Each is a sentence, or a pair of a sentence and a flag.
    rows : sequence of int
        The rows at fault, counted from 0 through all inputs. It may be empty.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.split({"ra": [10, 11], "dec": [5, 95]}, asp.Sources(radius="1arcsec"))
    ... except asp.AstrosplitError as error:
    ...     print(error.rows)
    [1]
    """

    def __init__(self, cause: str, *remedies: Remedy, rows: Any = ()) -> None:
        super().__init__(cause, *remedies)
        self.cause = cause
        self.remedies = remedies
        self.rows = rows

    def describe(self, *, python: bool = False) -> str:
        """The cause, then a line for each remedy; `python` adds each flag's keyword."""
        width = max((len(r[0]) for r in self.remedies if isinstance(r, tuple)), default=0)
        lines = [self.cause]
        for remedy in self.remedies:
            if isinstance(remedy, str):
                lines.append(f"  {remedy}")
            else:
                action, flag = remedy
                keyword = _as_keyword(flag) if python else ""
                lines.append(f"  {action + ':':<{width + 1}} {_pasteable(flag)}{keyword}")
        return "\n".join(map(printable, lines))

    def __str__(self) -> str:
        return self.describe(python=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """It crosses to another process without `__init__`, whose arguments differ by subclass."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class RequestError(AstrosplitError):
    """An option is malformed, or contradicts another option or the recipe.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.Sources(radius=1)
    ... except asp.RequestError as error:
    ...     print(error.cause)
    The radius 1 has no unit.
    """


class FileError(AstrosplitError):
    """An input cannot be read.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.split("absent.fits", asp.Sources("star"))
    ... except asp.FileError as error:
    ...     print(error.cause)
    There is no file absent.fits.
    """


class ColumnError(AstrosplitError):
    """A column is absent, ambiguous or of the wrong type.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.split({"star": [1, 2]}, asp.Sources("stars"))
    ... except asp.ColumnError as error:
    ...     print(error.cause)
    There is no column 'stars' in the table. Did you mean 'star'?
    """


class MissingColumnError(ColumnError):
    """A column is absent."""


class DataError(AstrosplitError):
    """The values in the data cannot give a sound split.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.split({"star": [1, 1]}, asp.Sources("star"))
    ... except asp.DataError as error:
    ...     print(error.cause)
    The ... side came out empty: ...
    """


class NoRowsError(DataError):
    """The inputs are empty."""


class OutputError(AstrosplitError):
    """The output cannot be written, or writing it would destroy something.

    Examples
    --------
    >>> import astrosplit as asp
    >>> try:
    ...     asp.radii({"ra": [1], "dec": [2]}).plot("absent/radii.png")
    ... except asp.OutputError as error:
    ...     print(error.cause)
    There is no folder absent.
    """


class AstrosplitWarning(UserWarning):
    """The split was made, but may not be the one that you meant.

    Examples
    --------
    In a pipeline, you may prefer to stop at any warning:

    >>> import warnings
    >>> import astrosplit as asp
    >>> with warnings.catch_warnings(action="error", category=asp.AstrosplitWarning):
    ...     asp.split({"star": range(1000)}, asp.Sources("star"), asp.Cut("star", future=True))
    Traceback (most recent call last):
    astrosplit._core.errors.AstrosplitWarning: Each rule holds out its own share, ...
    """


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Round the import of a library that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RequestError(
            f"{purpose} needs {str(error.name).partition('.')[0]}, which is not installed.",
            f"Install astrosplit with its extra [{extra}]: in a clone, pip install '.[{extra}]'",
        ) from error


def printable(words: object) -> str:
    """As one line that a terminal shows, and does not obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(words))


def shell_word(word: str) -> str:
    """Quoted for a POSIX shell, on one line. What cannot be printed is given by its bytes."""
    if not _UNPRINTABLE.search(word):
        return shlex.quote(word)

    def spelt(match: re.Match[str]) -> str:
        codes = match[0].encode(errors="surrogateescape")
        return "".join(f"\\{code:03o}" for code in codes)

    return "$'" + re.sub(rf"['\\!]|{_UNPRINTABLE.pattern}", spelt, word) + "'"


def _pasteable(flags: str) -> str:
    """With each flag's value quoted if a shell would misread it, and it is not quoted yet."""

    def quoted(match: re.Match[str]) -> str:
        flag, value = match.groups()
        return f"{flag} {value if _QUOTED.fullmatch(value) else shell_word(value)}"

    return _FLAG.sub(quoted, flags)


def _as_keyword(flag: str) -> str:
    match = _SINGLE_FLAG.fullmatch(flag)
    if match is None:
        return ""
    name, value = match.groups()
    if name in _IN_PYTHON:
        return f"  (in Python, {_IN_PYTHON[name].format(value)})"
    if value is None:
        value = "True"
    elif not value.replace(".", "").isdigit():
        value = repr(value.strip("'"))
    return f"  (in Python, {name.replace('-', '_')}={value})"


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wanted: str, names: Sequence[str]) -> str:
    """A question that offers the closest of `names`, or nothing."""
    lowered = {name.lower(): name for name in names}
    close = difflib.get_close_matches(wanted.lower(), lowered, n=1)
    return f" Did you mean {lowered[close[0]]!r}?" if close else ""


def counted(number: SupportsInt, noun: str) -> str:
    """`1 row`, `1,234 rows`."""
    return f"{int(number):,} {noun}" + ("" if int(number) == 1 else "s")
