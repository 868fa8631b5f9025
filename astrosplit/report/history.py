"""What a ledger's entries say: the state of the test, and the role of each score."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field, fields
from typing import Any

from astrosplit._core.errors import counted, listing, printable
from astrosplit.report.ladder import conclusion
from astrosplit.scoring.metrics import higher_is_better
from astrosplit.scoring.resampling import FEWEST_UNITS, too_few

Entry = Mapping[str, Any]
Models = MutableMapping[str, dict[str, Any]]  # which gives {} for a name that it has not seen

SEALED, OPENED, SPENT, UNKNOWN = "sealed", "opened", "spent", "unknown"
USES = ("fit", "select", "evaluate", "access")  # the events that can open or spend a test
FEW_ROWS = 30
BLIND_SPOT = (
    "The ledger cannot see files that are read behind its back, nor what later releases record."
)
_FORGOTTEN = "The test may hold sources that were used before a replaced split forgot them."


@dataclass
class History:
    """`test` is sealed, opened, spent or unknown. `final` is the score that is the result.

    It stands unless it has `caveats`. `differences` compare the selected model with its rivals.
    """

    test: str = SEALED
    looks: int = 0
    selected: str | None = None
    differences: list[dict[str, Any]] = field(default_factory=list)
    declared: Entry | None = None
    final: dict[str, Any] | None = None
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    events: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about what the test was used for
    fits: int = 0
    entries: int = 0
    optimism: dict[str, Any] | None = None

    @property
    def summary(self) -> str:
        looks = f"read or scored {counted(self.looks, 'time')}"
        words = [f"The test is {self.test}, and was {looks}."]
        if self.test == UNKNOWN:
            words = ["The ledger cannot tell whether the test was used."]
        elif self.doubts:
            words.append("The ledger cannot tell whether that is all.")
        words += self.doubts
        if self.final and (caveats := self.final["caveats"]):
            words += [f"The final result is in doubt: {describe_score(self.final)}."]
            words += [own for own in caveats if own not in self.doubts]
        elif self.final:
            words.append(f"The final result stands: {describe_score(self.final)}.")
        if self.test == SPENT:
            words.append("A new claim needs fresh evidence: new data, split with --fresh-test.")
        return " ".join(words)

    @property
    def methods(self) -> str:
        """Its sentences of the paragraph for a paper."""
        times = counted(self.looks, "time")
        words = [f"By our record, the test set was read or scored {times}.", *self.doubts]
        if self.final:
            regime = self.final["regime"] if (self.declared or {}).get("domain") else None
            words.append(f"The model {describe_score(self.final | {'regime': regime}, 3)}.")
            words += [own for own in self.final["caveats"] if own not in self.doubts]
        elif self.looks:
            words.append("No score on it is a final result.")
        if self.test == SPENT:
            words.append(
                "The test set has steered the work, so further scores on it are no fair test."
            )
        if self.optimism:
            words += ["We cross-validated on the other rows.", conclusion(self.optimism)]
        return " ".join(words)

    def __str__(self) -> str:
        lines = [f"{event['time']}  {event['text']}" for event in self.events]
        return "\n".join(map(printable, [*lines, self.summary, *self.notes]))


@dataclass
class Tally(History):
    """A history while its entries are applied. JSON can hold it, and `models` stay outside."""

    tests: int = 0  # that there have been before this one
    is_scored: bool = False  # this test
    declared_when: str = SEALED  # or OPENED; or SPENT, which here means after a score
    leak: str | None = None
    digest: str | None = None
    forgot: bool = False  # sources that had been used
    remarks: list[str] = field(default_factory=list)  # on this test
    problems: list[str] = field(default_factory=list)  # with the file
    followed: dict[str, dict[str, Any]] = field(default_factory=dict)  # other folders' ledgers

    def history(self, *more_doubts: str) -> History:
        found = History(**{own.name: getattr(self, own.name) for own in fields(History)})
        found.doubts = [*self.doubts, *more_doubts]
        if not self.digest:
            found.doubts.append("The ledger does not start with the split.")
        found.test = UNKNOWN if found.doubts and self.test == SEALED else self.test
        found.notes = [*self.problems, *self.remarks]
        if self.final:
            found.final = self.final | {"caveats": [*self.final["caveats"], *found.doubts]}
            if self.final["n"] < FEW_ROWS:
                found.notes.append(f"With n = {self.final['n']}, the final score means little.")
        found.notes.append(BLIND_SPOT)
        return found

    def apply(self, entry: Entry, models: Models) -> None:
        event, before = entry["event"], self.test
        if event == "damaged":
            self.problems.append(entry["text"])
            return _add(self.doubts, "A line of the ledger is damaged.")
        for name in entry.get("among") or [entry["model"]] if "model" in entry else ():
            # A model that is first named after a score on this test may owe something to it.
            models[name].setdefault("too_late_for", self.tests if self.is_scored else None)
        words = getattr(self, f"_on_{event}", self._on_exception)(entry, models)
        if event in USES:
            self._use(entry)
        words += f" The test is now {self.test}." * (self.test != before)
        self.entries += 1
        return self.events.append({"time": entry["time"], "event": event, "text": words})

    def _use(self, entry: Entry) -> None:
        """Reading or scoring the test opens it. Learning from it, or after a score, spends it."""
        on_test = "test" in (entry.get("used") or [entry.get("on", "test")])
        if entry["event"] in ("fit", "select"):
            if on_test or self.is_scored:
                self.test = SPENT
            elif self.test == OPENED:
                what = "fit" if entry["event"] == "fit" else "choice"
                _add(self.remarks, f"A {what} followed the reading of the test.")
        elif on_test:
            self.looks += 1
            self.is_scored |= entry["event"] == "evaluate"
            self.test = OPENED if self.test == SEALED else self.test

    def _on_access(self, entry: Entry, models: Models) -> str:
        return "Test rows were read."

    def _on_declare(self, entry: Entry, models: Models) -> str:
        self.declared = entry
        self.declared_when = SPENT if self.is_scored else OPENED if self.looks else SEALED
        stated = ("observable", "loss", "tolerance", "uncertainty", "domain")
        words = ", ".join(f"{name} {entry[name]}" for name in stated if entry.get(name) is not None)
        return f"Declared {words}{', after the test was opened' * bool(self.looks)}."

    def _on_fit(self, entry: Entry, models: Models) -> str:
        self.fits += 1
        models[entry["model"]] |= {"is_fitted": True, "version": entry["version"]}
        words = f"Fitted {'preprocessing ' * entry['preprocessing']}{named(entry)}"
        after = ", after the test was read" * (self.test == OPENED and not self.is_scored)
        return f"{words} on {', '.join(entry['used'])}{after}."

    def _on_select(self, entry: Entry, models: Models) -> str:
        self.selected, self.differences = entry["model"], entry.get("differences", [])
        words = [
            f"Selected {named(entry)} among {', '.join(entry['among'])}: {entry['criterion']}."
        ]
        for own in self.differences:
            low, high = own["interval"] or (0, 0)
            span = f"95% interval {low:.3g} to {high:.3g}" if own["interval"] else "no interval"
            chance = ", which could be chance" * (bool(own["interval"]) and low <= 0)
            words.append(f"It leads {own['model']} by {own['difference']:.3g} ({span}){chance}.")
        if unfitted := [name for name in entry["among"] if not models[name].get("is_fitted")]:
            words.append(f"There is no fit on record for {listing(unfitted)}.")
        return " ".join(words)

    def _on_evaluate(self, entry: Entry, models: Models) -> str:
        model = models[entry["model"]]
        score = self._judged(entry, model)
        self.evaluations.append(score)
        model[f"on {entry['on']}"] = score | {k: entry.get(k) for k in ("digest", "moves", "rows")}
        if score["role"] == "final":
            self._consider(score, model)
        words = f"{describe_score(score)}. Role: {score['role']}."
        if (held := entry.get("rows_on_side")) not in (None, score["n"]):
            words += f" That side has {counted(held, 'row')}."
        return words

    def _judged(self, entry: Entry, model: Entry) -> dict[str, Any]:
        """Against what was declared before it, never after."""
        name, declared = entry["loss_name"], self.declared or {}
        is_declared = declared.get("loss") == name
        is_late = is_declared and self.declared_when == SPENT
        is_clean = self.test != SPENT and model["too_late_for"] != self.tests and not is_late
        roles = {"train": "fit", "validation": "tuning"}
        tolerance = declared.get("tolerance") if is_declared else None
        rises = entry.get("higher_is_better", higher_is_better(name))
        kept = ("model", "on", "n", "sse", "mse", "loss_name", "loss", "regime")
        return {key: entry[key] for key in kept} | {
            "version": entry.get("version") or model.get("version"),
            "higher_is_better": rises,
            "interval": entry.get("interval"),
            "units": entry.get("units"),
            "role": roles.get(entry["on"], "final" if is_clean else "development"),
            "tolerance": tolerance,
            "meets_tolerance": None
            if tolerance is None
            else (entry["loss"] >= tolerance if rises else entry["loss"] <= tolerance),
            "declared_after_opening": is_declared and self.declared_when != SEALED,
        }

    def _consider(self, score: dict[str, Any], model: Entry) -> None:
        """The result is the first score of the selected model, or of the only one to be tested."""
        unchosen = "No model was chosen beforehand and several were tested, so no score is final."
        if self.final and self.selected is None and named(score) != named(self.final):
            self.final = None
            self.remarks.append(unchosen)
        elif not (self.final or unchosen in self.remarks) and self.selected in (
            None,
            score["model"],
        ):
            unfitted = f"There is no fit on record for {score['model']}."
            caveats = [*filter(None, [self.leak]), *[unfitted] * (not model.get("is_fitted"))]
            self.final = score | {"caveats": caveats}

    def _on_optimism(self, entry: Entry, models: Models) -> str:
        self.optimism = entry["result"]
        return str(entry["text"])

    def _on_split(self, entry: Entry, models: Models) -> str:
        is_another = self.digest not in (None, entry["digest"])
        self.digest, self.leak = entry["digest"], entry.get("leak")
        if self.final and self.leak:
            _add(self.final["caveats"], self.leak)
        if self.final and is_another and entry.get("conflicts"):
            words = "A later release links sources across the sides, so its test may have leaked."
            _add(self.final["caveats"], words)
        if is_another and self.forgot and self.events[-1]["event"] != "replace":
            _add(self.doubts, _FORGOTTEN)
        _add(self.doubts, *entry.get("doubts", ()))
        self.followed |= {name: dict(own) for name, own in entry.get("follows", {}).items()}
        return str(entry["text"])

    def _on_elsewhere(self, entry: Entry, models: Models) -> str:
        """What a followed folder has recorded since. Its test is part of this one."""
        link = self.followed.setdefault(entry["folder"], {"home": entry["folder"], "mixed": True})
        link |= entry["reached"]
        for use in entry["uses"]:
            link["mixed"] |= bool(use.get("new_test"))
            if use["event"] == "damaged":
                _add(self.doubts, f"A line of the ledger of {entry['folder']} is damaged.")
            elif use["event"] in USES:
                self.fits += use["event"] == "fit"
                self._use(use | {"used": ["test"]} if link["mixed"] else use)
        events = [own["event"] for own in entry["uses"]]
        counts = (f"{events.count(own):,} {own}" for own in dict.fromkeys(events))
        return f"The ledger of {entry['folder']} has further entries: {listing(counts)}."

    def _on_exception(self, entry: Entry, models: Models) -> str:
        """Any other entry is its `text`. With `new_test`, a test starts: sealed, unless `spent`."""
        if not entry.get("new_test"):
            return str(entry["text"])
        was_forgotten = self.forgot
        if entry["event"] == "replace" and entry.get("forgets", True):
            self.forgot |= bool(self.fits) or self.test != SEALED
        self.test = SPENT if entry.get("spent") or was_forgotten else SEALED
        self.tests, self.looks, self.is_scored = self.tests + 1, 0, False
        self.final, self.remarks, self.declared_when = None, [], SEALED
        for link in self.followed.values():
            link["mixed"] |= entry.get("test_sources_seen") != 0
        if not entry.get("overlaps"):
            self.followed, self.doubts = {}, []
        return str(entry["text"]) + f" {_FORGOTTEN}" * was_forgotten


def named(entry: Entry) -> str:
    """A model, with its version."""
    return str(entry["model"]) + (f" version {entry['version']}" if entry.get("version") else "")


def describe_score(score: Entry, digits: int = 6) -> str:
    details, units = [f"n = {score['n']:,}"], score["units"] or []
    if score["interval"]:
        enough = [own for own in units if own["effective"] >= FEWEST_UNITS]
        over = " and ".join(counted(own["count"], own["noun"]) for own in enough)
        details.append("95% interval {:.3g} to {:.3g}".format(*score["interval"]) + f" over {over}")
    if few := listing(too_few(units)):
        details.append(
            f"too few units for an interval{' over them' * bool(score['interval'])}: {few}"
        )
    elif score["units"] is not None and not score["interval"]:
        details.append("no interval")
    words = f"{named(score)} has {score['loss_name']} {score['loss']:.{digits}g} on {score['on']}"
    words += f" ({'; '.join(details)})"
    if (met := score["meets_tolerance"]) is not None:
        words += f", which {'meets' if met else 'fails'} the declared {score['tolerance']:g}"
    words += " (declared after the test was opened)" * score["declared_after_opening"]
    return words + (f"; this is {score['regime']}" if score["regime"] else "")


def _add(sentences: list[str], *more: str) -> None:
    sentences += [own for own in more if own not in sentences]
