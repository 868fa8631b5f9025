"""`astrosplit ledger`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from astrosplit._core.errors import printable
from astrosplit.cli import options
from astrosplit.cli.declaring import Argument, command, switch, value, values

_MODEL = Argument("model", "MODEL", "Its name.")
_SIDES = "train, validation or test."


def _record(folder: Path, event: str, *arguments: Any) -> None:
    """Call the ledger's method of that name, and print the new entry."""
    from astrosplit.api.stored import load
    from astrosplit.cli.console import say, session

    with session(quiet=True):
        ledger = load(folder).ledger
        getattr(ledger, event)(*arguments)
        history = ledger.show()
    for line in [history.events[-1]["text"], *[history.summary] * (history.test == "spent")]:
        say(printable(line))


@command(
    options.FOLDER,
    panels={
        "Options": [
            value("--observable", "TEXT", "What is predicted.", required=True),
            value("--loss", "NAME", "mse, sse, rmse, mae, max, or your own name.", default="mse"),
            value("--tolerance", "NUMBER", "The greatest acceptable loss.", type=float),
            value("--uncertainty", "TEXT", "That of the targets."),
            value("--domain", "TEXT", "What development covers, as u=0:2."),
        ]
    },
)
def declare(
    folder: Path, observable: str, loss: str, tolerance: float, uncertainty: str, domain: str
) -> None:
    """Say beforehand what will count as success."""
    _record(folder, "declare", observable, loss, tolerance, uncertainty, domain)


@command(
    options.FOLDER,
    _MODEL,
    panels={
        "Options": [
            values("--used", "SIDES", "The sides that it saw, as train,validation.", required=True),
            value("--version", "TEXT", "Its version."),
            switch("--preprocessing", "It is such a step."),
        ]
    },
)
def fit(folder: Path, model: str, used: list[str], version: str, preprocessing: bool) -> None:
    """Record a fit."""
    _record(folder, "fit", model, ",".join(used), version, preprocessing)


@command(
    options.FOLDER,
    _MODEL,
    panels={
        "Options": [
            value("--on", "SIDE", _SIDES, required=True),
            value(
                "--predictions",
                "FILE",
                "A table of target and prediction.",
                type=Path,
                required=True,
            ),
        ]
    },
)
def evaluate(folder: Path, model: str, on: str, predictions: Path) -> None:
    """Record a score."""
    _record(folder, "evaluate", model, on, predictions)


@command(
    options.FOLDER,
    panels={
        "Options": [
            value("--among", "A,B", "The models.", required=True),
            value("--on", "SIDE", _SIDES, default="validation", show_default=True),
        ]
    },
)
def select(folder: Path, among: str, on: str) -> None:
    """Choose the model with the lowest loss."""
    _record(folder, "select", among, on)


@command(options.FOLDER, panels={"Options": [options.JSON]})
def show(folder: Path, as_json: bool) -> None:
    """Show the whole history, and the state of the test."""
    from astrosplit.api.stored import load
    from astrosplit.cli.console import say, session

    with session(quiet=True):
        history = load(folder).ledger.show()
    say(asdict(history) if as_json else str(history))


ledger = click.Group(
    "ledger", [declare, fit, evaluate, select, show], help="Record what the test was used for."
)
