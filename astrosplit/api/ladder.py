"""`optimism`: how far a model's score drops as more is held out, step by step."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.arguments import as_values
from astrosplit._core.errors import DataError, OutputError, RequestError, counted
from astrosplit.api.ledger import Ledger
from astrosplit.api.stored import StoredSplit
from astrosplit.api.stored_side import StoredSide
from astrosplit.calibration.report_options import ReportOptions
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.trials import HeldOut, Trial, at_equal_sizes, trials_of
from astrosplit.io.inputs import expand
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import merge_labelings
from astrosplit.output.folder import OutputFolder, refusing
from astrosplit.output.ledger_file import PAGE_NAME
from astrosplit.output.recipe_file import RECIPE_NAME
from astrosplit.report import ladder
from astrosplit.rules.categories import Categories
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule
from astrosplit.rules.sides import TEST
from astrosplit.scoring.learning import Learner
from astrosplit.scoring.metrics import Metric, Predictions
from astrosplit.scoring.resampling import Units, paired_interval, too_few

_RESULT_NAME, _PLOT_NAME = "optimism.json", "optimism.svg"


@dataclass(frozen=True)
class Step:
    """One line of the table that `optimism` gives.

    Attributes
    ----------
    name, builds_on
        What this step holds out, and the name of the step that it is compared with.
    score, interval, rows
        The cross-validated score, its 95% interval, and the number of rows that were predicted.
    drop, drop_interval
        How much worse the score is than that of the other step, on the same rows.
    matters
        Whether the drop's interval lies above zero. None if there is no interval.
    too_few
        The units that the step holds out, if they are too few to give an interval.

    Examples
    --------
    >>> import numpy as np, astrosplit as asp
    >>> star = np.arange(300) % 60
    >>> table = {"star": star, "colour": star / 60, "kind": star % 2}
    >>> stars = asp.Sources("star")
    >>> found = asp.optimism(table, stars, features="colour", target="kind", model="nearest")
    >>> found.steps[1].name, found.steps[1].builds_on, found.steps[1].matters
    ('sources, linked by star', 'random rows', True)
    """

    name: str
    builds_on: str | None = None
    score: float | None = None
    interval: list[float] | None = None
    drop: float | None = None
    drop_interval: list[float] | None = None
    matters: bool | None = None
    rows: int = 0
    too_few: str | None = None


@dataclass(frozen=True, repr=False)
class Optimism:
    """What `optimism` returns. It prints as a table, and a notebook shows its plot.

    Attributes
    ----------
    steps
        A `Step` for random rows, for each rule and for each dependency.
    metric, model, target, features
        What was measured.
    rows, training_rows
        The number of rows that were used, and the number that each fit trained on.
    notes
        Sentences about rows that were left out.

    Examples
    --------
    >>> import numpy as np, astrosplit as asp
    >>> table = {"star": np.arange(100) % 20, "g": np.arange(100), "z": np.arange(100) / 100}
    >>> stars = asp.Sources("star")
    >>> found = asp.optimism(table, stars, features="g", target="z", model="linear")
    >>> found.metric, found.rows, found.training_rows
    ('r2', 100, 80)
    """

    steps: list[Step]
    metric: str
    model: str
    target: str
    features: list[str]
    rows: int
    training_rows: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain lists and dicts, as `optimism.json` holds it.

        Returns
        -------
        dict
            The attributes. Each of its `steps` is a dict too.

        Examples
        --------
        >>> import numpy as np, astrosplit as asp
        >>> table = {"star": np.arange(100) % 20, "g": np.arange(100), "z": np.arange(100) / 100}
        >>> stars = asp.Sources("star")
        >>> found = asp.optimism(table, stars, features="g", target="z", model="linear")
        >>> [step["name"] for step in found.to_dict()["steps"]]
        ['random rows', 'sources, linked by star']
        """
        return asdict(self)

    def write(self, out: str | os.PathLike[str]) -> None:
        """Save the result as `optimism.json`, its plot as `optimism.svg`, and `report.html`.

        Parameters
        ----------
        out
            A folder of its own: not the output folder of a split.

        Examples
        --------
        >>> import os, tempfile
        >>> import numpy as np, astrosplit as asp
        >>> table = {"star": np.arange(100) % 20, "g": np.arange(100), "z": np.arange(100) / 100}
        >>> stars = asp.Sources("star")
        >>> found = asp.optimism(table, stars, features="g", target="z", model="linear")
        >>> with tempfile.TemporaryDirectory() as out:
        ...     found.write(out)
        ...     sorted(name for name in os.listdir(out) if name.startswith("optimism"))
        ['optimism.json', 'optimism.svg']
        """
        result, folder = self.to_dict(), OutputFolder(Path(out).expanduser())
        files = {
            _RESULT_NAME: json.dumps(result, indent=2) + "\n",
            _PLOT_NAME: ladder.plot(result),
            PAGE_NAME: ladder.as_page(result, whole_page=True),
        }
        with refusing(folder.path), folder.locked():
            check_folder(folder.path)
            staged = folder.stage([*files], (), replace=False)
            for name, content in files.items():
                (staged / name).write_text(content, "utf-8", "replace")
            folder.commit([*files])

    def __repr__(self) -> str:
        return ladder.as_text(self.to_dict())

    def _repr_html_(self) -> str:
        return ladder.as_page(self.to_dict(), whole_page=False)


def optimism(
    table: Any,
    *rules: Rule,
    features: str | Sequence[str],
    target: str,
    model: Any = "forest",
    shared: str | Sequence[str] = (),
    metric: Any = None,
    k: int = 5,
    missing: Any = None,
    buffer: Any = None,
    hdu: str | int | None = None,
    **report: Any,
) -> Optimism:
    """Measure how much each kind of sharing raises a model's cross-validated score.

    The first step splits rows at random. Each rule is then added in turn. Last, each dependency
    is held out as well as the rules. All fits train on equally many rows.

    Parameters
    ----------
    table
        A table, as for `split`. Or an output folder: then its rules and its development rows are
        used, and its ledger and page record the result.
    *rules
        What the test should stand for, such as `Sources("id")`.
    features, target
        The columns that the model gets, as a pandas frame, and the one that it predicts. A column
        of spectra or stamps gives a feature for each value.
    model
        Any scikit-learn estimator; or `"forest"`, `"nearest"` or `"linear"`.
    shared
        The dependencies to try: columns, composites or calibration keywords.
    metric
        A score that the ledger knows, or a function of target and prediction. By default accuracy
        for classes, and R squared for measurements.
    k
        The number of folds. A step that holds out several things makes up to `k` squared fits.
    missing, buffer, hdu, **report
        As for `split`.

    Returns
    -------
    Optimism
        Its `steps` each have a `name`, `score`, `interval`, `drop` and `matters`.

    Examples
    --------
    Stars whose colour says which star they are, but nothing about their class:

    >>> import numpy as np, astrosplit as asp
    >>> star = np.arange(300) % 60
    >>> table = {"star": star, "colour": star / 60, "kind": star % 2}
    >>> stars = asp.Sources("star")
    >>> found = asp.optimism(table, stars, features="colour", target="kind", model="nearest")
    >>> found.steps[0].score > 0.9 > 0.5 > found.steps[1].score, found.steps[1].matters
    (True, True)
    """
    options = ReportOptions.of(report | {"shared": shared})
    given = Recipe(rules, missing=missing, buffer=buffer, folds=k, hdu=hdu, report=options)
    return measure(table, given, features, target, model, metric)


def check_folder(out: Path) -> None:
    with refusing(out):
        if (files := OutputFolder(out).our_files()) and _RESULT_NAME not in files:
            raise OutputError(
                f"{out} holds the output of another astrosplit command.",
                "To put the result on the page of a split, give that folder as the input.",
                ("Or write to a new folder", "--out NEW"),
            )


def stored_in(table: Any) -> Path | None:
    """The output folder that this input is, if it is one."""
    if isinstance(table, str | os.PathLike) and (Path(table).expanduser() / RECIPE_NAME).is_file():
        return Path(table).expanduser()
    return table.folder if isinstance(table, StoredSplit) else None


def measure(
    table: Any, given: Recipe, features: Any, target: str, model: Any, metric: Any
) -> Optimism:
    if not (features := [*dict.fromkeys(map(str, as_values(features)))]):
        raise RequestError("No feature is named.", ("Name some columns", "--features g,r"))
    folder, k = stored_in(table), given.folds or 5
    rows, recipe, groups = _development(folder, given) if folder else _rows_of(table, given)
    learner = Learner(rows.data[0], model, features, target, metric)
    usable, notes = learner.known.copy(), []
    if blank := np.count_nonzero(~usable):
        notes.append(f"Left out for having no target: {counted(blank, 'row')}.")
    if folder:
        notes.append("Only the train and validation rows of the split were used.")
    for rule in (own for own in recipe.deciding if not (folder or own.hashed)):
        if final := rule.final_test:
            usable &= rows.map("Deciding", final.resolved(rows, recipe, False).decide)[0] < TEST
            notes.append("The rows that a cut or holdout names as test were left out.")

    steps, held, trials = _plan(rows, recipe, usable, groups, k)
    training_rows = at_equal_sizes(trials)
    found = [learner.blank() for _ in steps]
    jobs = [(*trial, into) for own, into in zip(trials, found, strict=True) for trial in own]
    learner.predict_all(jobs)

    tested = [np.logical_or.reduce([trial.test for trial in own], initial=False) for own in trials]
    names = [step.name for step in steps]
    for i in (i for i, own in enumerate(trials) if own):
        steps[i] = _scored(steps[i], learner.metric, held[i], found[i], tested[i])
        if i:
            base = names.index(str(steps[i].builds_on))
            both = tested[i] & tested[base]
            steps[i] = _compared(steps[i], learner.metric, held[i], found[base], found[i], both)
    result = Optimism(
        steps,
        learner.name,
        learner.description,
        target,
        features,
        int(usable.sum()),
        training_rows,
        [*dict.fromkeys([*notes, *rows.notes.warnings])],
    )
    if folder:
        text = f"Measured optimism on development rows. {ladder.conclusion(result.to_dict())}"
        Ledger(folder).record("optimism", text=text, result=result.to_dict())
    return result


def _rows_of(table: Any, given: Recipe) -> tuple[Partitions, Recipe, None]:
    if given.rules or not given.report.shared:
        given = given.completed()  # which says what is lacking
    return Partitions.of(given.read(expand(table))), given, None


def _development(folder: Path, given: Recipe) -> tuple[Partitions, Recipe, Array]:
    side = StoredSide(folder, "train", "validation")
    recipe = side.recipe = given.within(side.recipe, folder)
    if side.data is None:
        raise RequestError(
            f"{folder} does not hold all of its train and validation rows.",
            "Split without --labels-only, or give the table itself with its rules.",
        )
    return Partitions.of(side.data), recipe, side.groups


def _plan(
    rows: Partitions, recipe: Recipe, usable: Array, groups: Array | None, k: int
) -> tuple[list[Step], list[list[Units]], list[list[Trial]]]:
    """For each step: its names, the units to resample with its own last, and its fits."""
    rules = {
        own.description: own.resolved(rows, recipe, groups is not None) if own.hashed else own
        for own in recipe.deciding
    }
    shared = {name: Categories(name) for name in (*recipe.report.shared, *recipe.purge)}
    recipe, held = replace(recipe, purge=()), dict[str, HeldOut]()
    for seed, (name, rule) in enumerate((rules | shared).items(), start=1):
        own = held[name] = HeldOut.of_rule(rows, recipe, rule, usable, k, seed)
        if groups is not None and recipe.sources and name == recipe.sources.description:
            labelings = [(x.astype(np.int32), int(x.max()) + 1) for x in (own.units.labels, groups)]
            merged = Units(own.units.noun, merge_labelings(labelings)[0])  # as remembered too
            held[name] = HeldOut.of_units(merged, usable, k, seed)._replace(result=own.result)
    for name in rules:
        usable = usable & (held[name].units.labels >= 0)
    if usable.sum() < 2 * k:
        raise DataError(
            f"Only {counted(usable.sum(), 'row')} can be used, which is too few for {k} folds.",
            "Check that the target, and the columns that the rules read, are filled in.",
        )
    anyhow = HeldOut.of_units(Units("row", np.arange(rows.count)), usable, k, 0)
    of_rules = [held[name].units for name in rules]
    steps, units = [Step("random rows")], [of_rules or [anyhow.units]]
    trials, base, kept = [trials_of(rows, recipe, [anyhow], k)], steps[0].name, list[HeldOut]()
    for key, own in held.items():
        # The value at which a cut or holdout puts the test plays no part here.
        name = f"{own.units.noun}s" if key in rules and not rules[key].hashed else key
        crossed = [h._replace(folds=np.where(usable, h.folds, -1)) for h in (*kept, own)]
        trials.append(trials_of(rows, recipe, crossed, k))
        units.append([*(other for other in of_rules if other is not own.units), own.units])
        count = len(np.unique(own.units.labels[crossed[-1].folds >= 0]))
        steps.append(
            Step(name, base, too_few=None if trials[-1] else counted(count, own.units.noun))
        )
        if key in rules and trials[-1]:
            base, kept = name, [*kept, own]
    return steps, units, trials


def _scored(
    step: Step, metric: Metric, kinds: list[Units], found: Predictions, rows: Array
) -> Step:
    own = found.taken(rows)
    bootstrap = metric.bootstrap(kinds, rows, own.target)
    score, moves = bootstrap.run(lambda draws: metric.score(own, draws))
    if not np.isfinite(score):
        raise DataError(
            f"The score of the step {step.name!r} is not a finite number.",
            "Check the model's predictions, and that the targets are not all alike.",
        )
    few = next(too_few(bootstrap.units[-1:]), None) if step.builds_on else None
    interval = None if few else metric.interval(score, moves, bootstrap.units)
    return replace(step, score=score, interval=interval, rows=int(rows.sum()), too_few=few)


def _compared(
    step: Step, metric: Metric, kinds: list[Units], base: Predictions, own: Predictions, rows: Array
) -> Step:
    if not rows.any():
        return step
    base, own = base.taken(rows), own.taken(rows)
    bootstrap = metric.bootstrap(kinds, rows, own.target)
    sign = 1 if metric.higher_is_better else -1
    drop, moves = bootstrap.run(lambda d: sign * (metric.score(base, d) - metric.score(own, d)))
    few = next(too_few(bootstrap.units[-1:]), None)
    interval = None if few else paired_interval(drop, moves, bootstrap.units)
    matters = None if interval is None else interval[0] > 0
    known = drop if np.isfinite(drop) else None
    return replace(step, drop=known, drop_interval=interval, matters=matters, too_few=few)
