"""The `astrosplit` command: flags in, one library call, text out."""

from __future__ import annotations

import gc
import os
from typing import Annotated

import typer

from astrosplit import __version__
from astrosplit.cli import archives, audit, ledger, releases, split

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(epilog=split.EXAMPLES, no_args_is_help=True)(split.split)
app.command(epilog=audit.EXAMPLES, no_args_is_help=True)(audit.audit)
app.command(no_args_is_help=True)(releases.diff)
# A negative Dec is no option.
app.command(no_args_is_help=True, context_settings={"ignore_unknown_options": True})(
    releases.explain
)
app.command(epilog=archives.RESOLVE_EXAMPLES, no_args_is_help=True)(archives.resolve)
app.add_typer(ledger.app, name="ledger")
app.add_typer(archives.fetch, name="fetch")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"astrosplit {__version__}")
        raise typer.Exit


@app.callback(epilog="Start with: astrosplit split catalogue.fits --radius 1arcsec --out split")
def _astrosplit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Split astronomical data into train, validation and test sets that mean what they claim."""


def main() -> None:
    # Imports make many objects and little garbage, and nothing here multiplies matrices.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="astrosplit")
    finally:
        gc.freeze()
