"""What a ledger's entries say: the state of the test, and the role of each score."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from astrosplit._core.errors import counted, printable
from astrosplit.kernels.arrays import Array

Entry = Mapping[str, Any]

SEALED, OPENED, SPENT = "sealed", "opened", "spent"
FEW_ROWS = 30
BLIND_SPOT = "The ledger cannot see files that are read behind its back."

# Of the residuals, target minus prediction.
LOSSES: dict[str, Callable[[Array], Any]] = {
    "sse": lambda residuals: np.sum(residuals**2),
    "mse": lambda residuals: np.mean(residuals**2),
    "rmse": lambda residuals: np.sqrt(np.mean(residuals**2)),
    "mae": lambda residuals: np.mean(np.abs(residuals)),
    "max": lambda residuals: np.max(np.abs(residuals)),
}


@dataclass
class History:
    """`test` is sealed, opened or spent. `final` is the score that stands as the result."""

    test: str = SEALED
    looks: int = 0
    selected: str | None = None
    declared: Entry | None = None
    final: dict[str, Any] | None = None
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    events: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fits: int = 0

    @property
    def summary(self) -> str:
        words = f"The test is {self.test}, and was read or scored {counted(self.looks, 'time')}."
        if self.final:
            words += f" The final result stands: {describe_score(self.final)}."
        if self.test == SPENT:
            words += " A new claim needs fresh evidence: new data, split with --fresh-test."
        return words

    def __str__(self) -> str:
        lines = [f"{event['time']}  {event['text']}" for event in self.events]
        return "\n".join(map(printable, [*lines, self.summary, *self.notes]))


def derive(entries: Iterable[Entry], problems: Iterable[str] = ()) -> History:
    history = History(notes=list(problems))
    named: set[str] = set()  # the models that were known before the test was opened
    for entry in entries:
        before = history.test
        if history.test == SEALED:
            named.update(entry.get("among") or [entry.get("model", "")])
        words = _apply(history, entry, named)
        if history.test != before:
            words += f" The test is now {history.test}."
        history.events.append({"time": entry["time"], "event": entry["event"], "text": words})
    if history.final and history.final["n"] < FEW_ROWS:
        history.notes.append(f"With n = {history.final['n']}, the final score means little.")
    history.notes.append(BLIND_SPOT)
    return history


def describe_score(score: Entry) -> str:
    words = "{model} has {loss_name} {loss:.6g} on {on} (n = {n:,})".format_map(score)
    if (met := score["meets_tolerance"]) is not None:
        words += f", which {'meets' if met else 'fails'} the declared {score['tolerance']:g}"
    return words + (f", by {score['regime']}" if score["regime"] else "")


def _apply(history: History, entry: Entry, named: set[str]) -> str:
    """Bring the history up to date. Returns the entry in words."""
    event = entry["event"]
    if event == "declare":
        history.declared = entry
        stated = ("observable", "loss", "tolerance", "uncertainty", "domain")
        return (
            f"Declared {', '.join(f'{k} {entry[k]}' for k in stated if entry.get(k) is not None)}."
        )
    if event in ("fit", "select"):
        used = entry["used"] if event == "fit" else [entry["on"]]
        if "test" in used or history.test == OPENED:
            history.test = SPENT
        if event == "select":
            history.selected = entry["model"]
            among = ", ".join(entry["among"])
            return f"Selected {entry['model']} among {among}: {entry['criterion']}."
        history.fits += 1
        what = ["preprocessing" * entry["preprocessing"], entry["model"], entry["version"]]
        return f"Fitted {' '.join(filter(None, what))} on {', '.join(used)}."
    if event == "evaluate":
        score = _judge(history, entry, named)
        history.evaluations.append(score)
        chosen = history.selected in (None, entry["model"])
        if score["role"] == "final" and history.final is None and chosen:
            history.final = score
        _look(history, entry["on"] == "test")
        words = f"{describe_score(score)}. Role: {score['role']}."
        if (held := entry.get("rows_on_side")) not in (None, score["n"]):
            words += f" That side has {counted(held, 'row')}."
        return words
    if event == "access":
        _look(history, True)
        return "Test rows were read."
    if entry.get("new_test"):
        history.test, history.looks, history.final = (
            SPENT if entry.get("spent") else SEALED,
            0,
            None,
        )
    return str(entry["text"])


def _look(history: History, at_test: bool) -> None:
    history.looks += at_test
    if at_test and history.test == SEALED:
        history.test = OPENED


def _judge(history: History, entry: Entry, named: set[str]) -> dict[str, Any]:
    """Against what was declared before it, never after."""
    clean = history.test != SPENT and entry["model"] in named
    role = {"train": "fit", "validation": "tuning"}.get(
        entry["on"], "final" if clean else "development"
    )
    declared = history.declared or {}
    tolerance = declared.get("tolerance") if declared.get("loss") == entry["loss_name"] else None
    kept = ("model", "on", "n", "sse", "mse", "loss_name", "loss", "regime")
    return {name: entry[name] for name in kept} | {
        "role": role,
        "tolerance": tolerance,
        "meets_tolerance": None if tolerance is None else entry["loss"] <= tolerance,
    }
