"""`astrosplit diff` and `astrosplit explain`."""

from pathlib import Path

import typer

from astrosplit.cli import options as flag

_OLD = typer.Argument(metavar="OLD", help="An output folder.")
_NEW = typer.Argument(metavar="NEW", help="The folder to compare with it.")
_WHAT = typer.Argument(metavar="ID-OR-POSITION", help="An id, or RA and Dec, as 150.1 +2.2.")


def diff(old: Path = _OLD, new: Path = _NEW, as_json: bool = flag.JSON) -> None:
    """Compare two splits. Exits 1 if a source changed side."""
    from astrosplit import diffing
    from astrosplit.cli.console import LEAKED, say, session

    with session(quiet=False):
        found = diffing.diff(old, new)
    say(found.to_dict() if as_json else repr(found))
    raise typer.Exit(LEAKED if found.changed else 0)


def explain(folder: Path = flag.FOLDER, what: list[str] = _WHAT, as_json: bool = flag.JSON) -> None:
    """Show the links and the hash that put a source on its side."""
    from astrosplit import stored
    from astrosplit.cli.console import say, session

    with session(quiet=False):
        found = stored.explain(folder, " ".join(what))
    say(found.to_dict() if as_json else repr(found))
