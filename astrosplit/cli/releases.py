"""`astrosplit diff`, `explain`, `adopt` and `export`."""

import sys
from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Argument, command, switch, value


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
    """Say why a source is on its side."""
    from astrosplit.api import stored
    from astrosplit.cli.console import say, session

    with session(quiet=False):
        found = stored.explain(folder, " ".join(what))
    say(found.to_dict() if as_json else repr(found))


explain.context_settings["ignore_unknown_options"] = True  # a negative Dec is no option


@command(
    options.TABLES_WITH_SIDES,
    panels={
        "The split to adopt": options.GIVEN_SIDES,
        "What makes one source": options.LINKS,
        "New sources": [
            value("--test-share", "SHARE", "The fraction to test on (default: as given)."),
            value("--validation-share", "SHARE", "The same for validation."),
            value("--salt", "TEXT", "Changes their sides, as a random seed does."),
        ],
        "Input": options.READING,
        "Output": [
            options.OUT,
            options.LABELS_ONLY,
            options.COPY,
            options.NO_HTML,
            options.QUIET,
            options.JSON,
        ],
    },
    examples=[
        "adopt --train train.csv --test test.csv --id source_id --out split",
        "adopt sides.csv --radius 1arcsec --out split",
    ],
)
def adopt(
    inputs: tuple[str, ...],
    side: list[str],
    no_html: bool,
    quiet: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Remember the sides of a published split, so that it can grow."""
    from astrosplit.api import publish
    from astrosplit.cli.console import conclude, session
    from astrosplit.cli.recipe_flags import given_flags, values_by_name

    with session(quiet):
        sides = values_by_name(side, "side")
        report = publish.adopt(inputs or None, sides=sides, html=not no_html, **given_flags(flags))
    conclude(report, flags["out"], (), quiet, as_json)


@command(
    options.FOLDER,
    panels={
        "Output": [
            value("--out -o", "FILE", "The table to write, as sides.csv.", required=True),
            switch("--overwrite", "Replace it if it exists."),
        ]
    },
)
def export(folder: Path, out: str, overwrite: bool) -> None:
    """List each source's ids, position and side, to publish them."""
    from astrosplit._core.errors import counted
    from astrosplit.api import publish
    from astrosplit.cli.console import say, session

    with session(quiet=False):
        table = publish.export(folder, out, overwrite=overwrite)
    say(f"{counted(len(table), 'source')} written to {out}")
