"""`astrosplit diff` and `astrosplit explain`."""

import sys
from pathlib import Path

from astrosplit.cli import options
from astrosplit.cli.declaring import Argument, command


@command(
    Argument("old", "OLD", "An output folder.", type=Path),
    Argument("new", "NEW", "The folder to compare with it.", type=Path),
    panels={"Output": [options.JSON]},
)
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two splits. Exits 1 if a source changed side."""
    from astrosplit.api import difference
    from astrosplit.cli.console import LEAKED, say, session

    with session(quiet=False):
        found = difference.diff(old, new)
    say(found.to_dict() if as_json else repr(found))
    sys.exit(LEAKED if found.changed else 0)


@command(
    options.FOLDER,
    Argument(
        "what", "ID-OR-POSITION", "An id, or RA and Dec, as 150.1 +2.2.", nargs=-1, required=True
    ),
    panels={"Output": [options.JSON]},
)
def explain(folder: Path, what: list[str], as_json: bool) -> None:
    """Show the links and the hash that put a source on its side."""
    from astrosplit.api import stored
    from astrosplit.cli.console import say, session

    with session(quiet=False):
        found = stored.explain(folder, " ".join(what))
    say(found.to_dict() if as_json else repr(found))


explain.context_settings["ignore_unknown_options"] = True  # a negative Dec is no option
