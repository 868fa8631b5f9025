"""The ledger of an output folder. It records and labels, and never blocks."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError, RequestError, listing
from astrosplit.columns.dataset import Dataset, stacked
from astrosplit.columns.names import find_field, require_field
from astrosplit.columns.numbers import as_numbers
from astrosplit.io.inputs import OWN_FOLDER, expand
from astrosplit.kernels.arrays import Array
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import LEDGER_NAME, append_entry, read_entries, read_history
from astrosplit.output.previous import PAGE_NAME, REPORT_NAME
from astrosplit.output.recipe_file import read_recipe
from astrosplit.report.history import LOSSES, History, derive
from astrosplit.rules.sides import EXCLUDED, SIDES


class Ledger:
    """Get one from `astrosplit.load(folder).ledger`. Any number of processes may write to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def show(self) -> History:
        """The test's state, the latest choice, and every evaluation with its role."""
        return read_history(self.folder)

    def declare(
        self,
        observable: str,
        loss: str = "mse",
        tolerance: float | None = None,
        uncertainty: str | float | None = None,
        domain: str | None = None,
    ) -> None:
        """Say beforehand what will count as success.

        `tolerance` is the greatest acceptable loss, `uncertainty` that of the targets, and
        `domain` the range that development covers, as `"u=0:2"`.
        """
        if tolerance is not None and not np.isfinite(tolerance := float(tolerance)):
            raise RequestError(
                f"The tolerance {tolerance} is no number.", "Give the greatest acceptable loss."
            )
        if domain is not None:
            _parse_domain(domain)
        stated = None if uncertainty is None else str(uncertainty)
        self.record(
            "declare",
            observable=observable,
            loss=loss.lower(),
            tolerance=tolerance,
            uncertainty=stated,
            domain=domain,
        )

    def fit(
        self,
        model: str,
        used: str | Sequence[str] = "train",
        version: str | None = None,
        preprocessing: bool = False,
    ) -> None:
        """Record that a model, or a step such as a scaler, was fitted on these sides."""
        sides = list(map(_side, _names(used)))
        self.record(
            "fit",
            model=str(model),
            used=sides,
            version=version and str(version),
            preprocessing=bool(preprocessing),
        )

    def evaluate(
        self,
        model: str,
        on: str,
        predictions: Any,
        loss: Callable[[Array, Array], float] | None = None,
    ) -> dict[str, Any]:
        """Record a score, and return it with its role.

        `predictions` is any table with the columns `target` and `prediction`. The loss is
        `loss(target, prediction)`, else the mean of a column `loss`, else the declared one.
        """
        declared, on = self.show().declared or {}, _side(on)
        data = Dataset(
            expand(predictions),
            lambda t: [require_field(t, n) for n in ("target", "prediction")],
            per_file=False,
        )
        target, prediction = _finite(data, "target"), _finite(data, "prediction")
        residuals, name = target - prediction, declared.get("loss", "mse")
        own_name = name if name not in LOSSES else getattr(loss, "__name__", "loss")
        if loss is not None:
            name, value = own_name, loss(target, prediction)
        elif name not in LOSSES or (not declared and find_field(data.parts[0].table, "loss")):
            name, value = own_name, _finite(data, "loss").mean()
        else:
            value = LOSSES[name](residuals)
        scores = {
            "loss": float(value),
            **{key: float(LOSSES[key](residuals)) for key in ("sse", "mse")},
        }
        if not np.isfinite([*scores.values()]).all():
            raise DataError(
                f"The scores are not finite: {scores}.", "Check the predictions and the loss."
            )
        history = self.record(
            "evaluate",
            model=str(model),
            on=on,
            n=len(residuals),
            rows_on_side=self._reported("sides").get(on, {}).get("rows"),
            loss_name=name,
            regime=self._regime(data, on, declared.get("domain")),
            residuals=residuals.tolist(),
            **scores,
        )
        return history.evaluations[-1]

    def select(self, among: str | Sequence[str], on: str = "validation") -> str:
        """Choose the model whose latest loss there is lowest. A single one needs no score."""
        models, on = _names(among), _side(on)
        scores = {
            s["model"]: s for s in self.show().evaluations if s["on"] == on and s["model"] in models
        }
        chosen, criterion = models[0], f"named, on {on}"
        if len(models) > 1:
            if unscored := [model for model in models if model not in scores]:
                raise RequestError(
                    f"There is no score on {on} for {listing(unscored)}.",
                    "Evaluate each model first.",
                )
            if len(kinds := {f"{s['loss_name']} of {s['n']:,} rows" for s in scores.values()}) > 1:
                raise RequestError(
                    f"These scores cannot be compared: {listing(sorted(kinds))}.",
                    "Evaluate all models alike.",
                )
            chosen = min(models, key=lambda model: scores[model]["loss"])
            criterion = f"lowest {scores[chosen]['loss_name']} on {on}"
        self.record("select", model=chosen, among=models, on=on, criterion=criterion)
        return chosen

    def record(self, event: str, **content: Any) -> History:
        """Append an entry, and bring the report page up to date."""
        with refusing(self.folder / LEDGER_NAME), OutputFolder(self.folder).locked():
            entries, problems = read_entries(self.folder)  # refuses a newer format
            entry = append_entry(self.folder, read_recipe(self.folder).digest, event, **content)
            history = derive([*entries, entry], problems)
            with suppress(OSError):  # the entry stands even if the page cannot follow
                self._refresh_page(history)
        return history

    def _refresh_page(self, history: History) -> None:
        page = self.folder / PAGE_NAME
        text, draft = page.read_text("utf-8"), self.folder / OWN_FOLDER / PAGE_NAME
        from astrosplit.report.ledger_section import with_history

        draft.write_text(with_history(text, history), "utf-8", "replace")
        os.replace(draft, page)

    def _reported(self, name: str) -> Any:
        """A part of the report, which is empty if the user has removed that."""
        path = self.folder / REPORT_NAME
        return json.loads(path.read_bytes())[name] if path.exists() else {}

    def _regime(self, data: Dataset, on: str, domain: str | None) -> str | None:
        """From the declared domain if the predictions have its column, else from the report."""
        if domain and find_field(data.parts[0].table, (limits := _parse_domain(domain))[0]):
            values = _finite(data, limits[0])
            outside = bool(((values < limits[1]) | (values > limits[2])).any())
        elif on == "test" and (ranges := self._reported("coverage")):
            outside = any(column["test_rows_outside"] for column in ranges)
        else:
            return None
        return "extrapolation" if outside else "interpolation"


def _names(given: str | Sequence[str]) -> list[str]:
    names = [str(n).strip() for n in (given.split(",") if isinstance(given, str) else given)]
    if not any(names):
        raise RequestError("Nothing is named.", "Give names with commas between them, as A,B.")
    return list(dict.fromkeys(filter(None, names)))


def _side(name: str) -> str:
    if name.lower() not in SIDES[:EXCLUDED]:
        raise RequestError(f"There is no side {name!r}.", f"Give {listing(SIDES[:EXCLUDED])}.")
    return name.lower()


def _parse_domain(domain: str) -> tuple[str, float, float]:
    column, _, limits = domain.rpartition("=")
    try:
        low, high = sorted(map(float, limits.split(":")))
    except ValueError:
        column = ""
    if not column:
        raise RequestError(
            f"The domain {domain!r} is not a column and its range.",
            ("Write both", "--domain u=0:2"),
        )
    return column.strip(), low, high


def _finite(data: Dataset, name: str) -> Array:
    found = []
    for part in data:
        field = require_field(part.table, name)
        values, words = as_numbers(part.column(field))
        if words is not None:
            raise part.refuse(field, words, "no number", "Give classes as codes, such as 0 and 1.")
        found.append(values)
        if (bad := ~np.isfinite(found[-1])).any():
            raise part.refuse(
                field, bad, "no number", "Leaving rows out would flatter the score: fill them in."
            )
    return stacked(found)
