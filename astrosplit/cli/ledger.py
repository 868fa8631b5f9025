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
_LOSSES = (
    "mse, sse, rmse, mae, max, r2, nmad, outliers, accuracy, balanced-accuracy, f1, auc, "
    "log-loss, or your own name."
)


def _record(folder: Path, event: str, *arguments: Any, **keywords: Any) -> None:
    """Call the ledger's method of that name, and print the new entry."""
    from astrosplit.api.stored import load
    from astrosplit.cli.console import say, session

    with session(quiet=True):
        ledger = load(folder).ledger
        getattr(ledger, event)(*arguments, **keywords)
    history = ledger.latest
    for line in [history.events[-1]["text"], *[history.summary] * (history.test != "sealed")]:
        say(printable(line))


@command(
    options.FOLDER,
    panels={
        "Options": [
            value("--observable", "TEXT", "What is predicted.", required=True),
            value("--loss", "NAME", _LOSSES, default="mse", show_default=True),
            value("--tolerance", "NUMBER", "The worst acceptable score.", type=float),
            value("--uncertainty", "TEXT", "That of the targets."),
            value("--domain", "TEXT", "What development covers, as u=0:2."),
        ]
    },
    examples=["ledger declare study --observable kind --loss auc --tolerance 0.9"],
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
    examples=["ledger fit study forest --used train"],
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
            value("--loss", "NAME", "Another score than the declared one."),
            value("--version", "TEXT", "The model's: that of its latest fit."),
            value("--classes", "A,B", "All that the model knows, if the targets lack some."),
        ]
    },
    examples=["ledger evaluate study forest --on validation --predictions forest.csv"],
)
def evaluate(folder: Path, model: str, on: str, predictions: Path, **more: Any) -> None:
    """Record a score, with its interval."""
    _record(folder, "evaluate", model, on, predictions, **more)


@command(
    options.FOLDER,
    panels={
        "Options": [
            value("--among", "A,B", "The models.", required=True),
            value("--on", "SIDE", _SIDES, default="validation", show_default=True),
        ]
    },
    examples=["ledger select study --among forest,linear"],
)
def select(folder: Path, among: str, on: str) -> None:
    """Choose the model with the best score."""
    _record(folder, "select", among, on)


@command(
    options.FOLDER,
    panels={"Options": [switch("--methods", "Print a paragraph for a paper."), options.JSON]},
    examples=["ledger show study --methods"],
)
def show(folder: Path, methods: bool, as_json: bool) -> None:
    """Show the whole history, and the state of the test."""
    from astrosplit.api.stored import load
    from astrosplit.cli.console import say, session

    with session(quiet=True):
        ledger = load(folder).ledger
        history, paragraph = ledger.show(), ledger.methods() if methods else ""
    if as_json:
        say(asdict(history) | ({"methods": paragraph} if methods else {}))
    else:
        say(printable(paragraph) if methods else str(history))


ledger = click.Group(
    "ledger", [declare, fit, evaluate, select, show], help="Record what the test was used for."
)
