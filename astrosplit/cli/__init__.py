"""The `astrosplit` command: flags in, one library call, text out."""

from __future__ import annotations

import gc
import os
import sys

import click

from astrosplit import __version__
from astrosplit.cli import archives, audit, ladder, ledger, radii, releases, split
from astrosplit.cli.exits import exit_status


@click.group(
    commands=[
        split.split,
        audit.audit,
        radii.radii,
        releases.diff,
        releases.explain,
        releases.adopt,
        releases.export,
        ledger.ledger,
        ladder.optimism,
        archives.resolve,
        archives.fetch,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with: astrosplit split catalogue.fits --radius 1arcsec --out split",
)
@click.version_option(__version__, message="astrosplit %(version)s")
def app() -> None:
    """Split astronomical data into train, validation and test sets without leakage."""


def main() -> None:
    # Imports make many objects and little garbage, and nothing here multiplies matrices.
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = exit_status(app)
    gc.freeze()
    sys.exit(status)


# CPython maps and unmaps a page of its call stack whenever a call crosses that page's end, which
# deep imports did 16,000 times. A frame this large gets a page with room for all calls under it.
main.__code__ = main.__code__.replace(co_stacksize=2**16)
