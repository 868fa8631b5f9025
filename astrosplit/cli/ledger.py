"""`astrosplit ledger`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from astrosplit.cli import options as flag

app = typer.Typer(no_args_is_help=True, help="Record what the test was used for.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An output folder.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="Its name.")]
Side = Annotated[str, Option("--on", help="train, validation or test.")]


@contextmanager
def _recording(folder: Path) -> Iterator[Any]:
    """The folder's ledger. Afterwards, the new entry is printed."""
    from astrosplit.cli.console import say, session
    from astrosplit.stored import load

    with session(quiet=True):
        ledger = load(folder).ledger
        yield ledger
        history = ledger.show()
    say("\n".join([history.events[-1]["text"], *[history.summary] * (history.test == "spent")]))


@app.command()
def declare(
    folder: Folder,
    observable: Annotated[str, Option(help="What is predicted.")],
    loss: Annotated[str, Option(help="mse, sse, rmse, mae, max, or your own name.")] = "mse",
    tolerance: Annotated[float | None, Option(help="The greatest acceptable loss.")] = None,
    uncertainty: Annotated[str | None, Option(help="That of the targets.")] = None,
    domain: Annotated[str | None, Option(help="What development covers, as u=0:2.")] = None,
) -> None:
    """Say beforehand what will count as success."""
    with _recording(folder) as ledger:
        ledger.declare(observable, loss, tolerance, uncertainty, domain)


@app.command()
def fit(
    folder: Folder,
    model: Model,
    used: Annotated[list[str], Option(help="The sides that it saw, as train,validation.")],
    version: Annotated[str | None, Option(help="Its version.")] = None,
    preprocessing: Annotated[bool, Option("--preprocessing", help="It is such a step.")] = False,
) -> None:
    """Record a fit."""
    with _recording(folder) as ledger:
        ledger.fit(model, ",".join(used), version, preprocessing)


@app.command()
def evaluate(
    folder: Folder,
    model: Model,
    on: Side,
    predictions: Annotated[Path, Option(help="A table of target and prediction.")],
) -> None:
    """Record a score."""
    with _recording(folder) as ledger:
        ledger.evaluate(model, on, predictions)


@app.command()
def select(
    folder: Folder,
    among: Annotated[str, Option(help="The models, as A,B.")],
    on: Side = "validation",
) -> None:
    """Choose the model with the lowest loss."""
    with _recording(folder) as ledger:
        ledger.select(among, on)


@app.command()
def show(folder: Folder, as_json: bool = flag.JSON) -> None:
    """Show the whole history, and the state of the test."""
    from astrosplit.cli.console import say, session
    from astrosplit.stored import load

    with session(quiet=True):
        history = load(folder).ledger.show()
    lines = [f"{event['time']}  {event['text']}" for event in history.events]
    say(asdict(history) if as_json else "\n".join([*lines, history.summary, *history.notes]))
