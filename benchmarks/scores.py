"""How often intervals cover the truth, how often `optimism` is wrong, and what both cost.

It prints the figures of docs/ledger.md and docs/optimism.md. All data are simulated.
"""

import argparse
import os
import tempfile
import time

import numpy as np

import astrosplit as asp
from astrosplit.scoring.metrics import METRICS, NUMBERS, Predictions
from astrosplit.scoring.resampling import Units


def predictions(rng, stars, takes):
    """A star has 1 to 30 rows, which share most of their error. A fifth of stars are of class 1."""
    star = np.repeat(np.arange(stars), rng.integers(1, 31, stars))
    error = rng.normal(size=stars)[star] + 0.3 * rng.normal(size=len(star))
    if takes == NUMBERS:
        z = rng.uniform(0, 2, stars)[star]
        return star, Predictions(z, z + 0.1 * (1 + z) * error)
    kind = (rng.random(stars) < 0.2).astype(int)[star]
    second = 1 / (1 + np.exp(1 - 2 * kind - error))
    chances = np.column_stack([1 - second, second])
    return star, Predictions(kind, chances.argmax(1), np.arange(2), chances)


def interval(metric, stars, seed):
    star, given = predictions(np.random.default_rng(seed), stars, metric.takes)
    bootstrap = metric.bootstrap(
        [Units("star", star)] * (stars < 10_000), slice(None), given.target
    )
    value, moves = bootstrap.run(lambda draws: metric.score(given, draws))
    return value, metric.interval(value, moves, bootstrap.units)


def coverage(seeds):
    print("| Score | 20 stars | 100 stars | 500 stars | Width at 500, against the true spread |")
    for name, metric in METRICS.items():
        if name in ("sse", "max"):  # these grow with the rows, so they have no true value
            continue
        truth, cells = interval(metric, 300_000, seeds)[0], []
        for stars in (20, 100, 500):
            found = [interval(metric, stars, seed) for seed in range(seeds)]
            found = [(value, *ends) for value, ends in found if ends and np.isfinite(value)]
            values, lows, highs = np.transpose(found)
            cells.append(f"{np.mean((lows <= truth) & (truth <= highs)):.0%}")
        width = np.mean(highs - lows) / (2 * 1.96 * values.std())
        print(f"| `{name}` | {' | '.join(cells)} | {width:.2f} |", flush=True)


def survey(seed, values, stars=200, epochs=6, offset=0.5):
    """Each flat leaves a trace in `sky`, and an offset in `z`. The darks do nothing."""
    rng = np.random.default_rng(seed)
    star = np.repeat(np.arange(stars), epochs)
    flat, colour = rng.integers(0, values, len(star)), rng.normal(size=stars)[star]
    noise = rng.normal(0, 0.3, (3, len(star)))
    return {
        "star": star,
        "flat": flat,
        "dark": rng.integers(0, values, len(star)),
        "dark_of_star": rng.integers(0, values, stars)[star],
        "colour": colour + noise[0],
        "sky": rng.normal(size=values)[flat] + 0.03 * noise[1],
        "z": colour + offset * rng.normal(size=values)[flat] + noise[2],
    }


def error_rates(seeds):
    from sklearn.ensemble import ExtraTreesRegressor

    models = {"10 trees": ExtraTreesRegressor(10, random_state=0), "nearest": "nearest"}
    print("| Model | Values | Flat missed | Alarm, a dark for each row | for each star |")
    for name, model in (models | {"linear": "linear"}).items():
        for values in (12, 40):
            found = [
                asp.optimism(
                    survey(seed, values),
                    asp.Sources("star"),
                    model=model,
                    features=["colour", "sky"],
                    target="z",
                    shared=["flat", "dark", "dark_of_star"],
                ).steps[2:]
                for seed in range(seeds)
            ]
            flat, *darks = np.mean([[bool(step.matters) for step in own] for own in found], axis=0)
            rates = " | ".join(f"{rate:.1%}" for rate in (1 - flat, *darks))
            print(f"| {name} | {values} | {rates} |", flush=True)


def own_share(_):
    """On one thread, so that the times add up."""
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.neighbors import KNeighborsRegressor

    class Timed(RegressorMixin, BaseEstimator):
        def __init__(self, model):
            self.model = model

        def fit(self, features, target):
            return timed(self.model.fit, features, target)

        def predict(self, features):
            return timed(self.model.predict, features)

    def timed(function, *arguments, **keywords):
        start, result = time.process_time(), function(*arguments, **keywords)
        spent.append(time.process_time() - start)
        return result

    os.environ["ASTROSPLIT_THREADS"], table = "1", survey(0, 40, stars=5_000)
    asked = {"features": ["colour", "sky"], "target": "z", "shared": "flat"}
    for model in (*[KNeighborsRegressor(1)] * 2, ExtraTreesRegressor(50)):  # the first warms up
        spent = []
        timed(asp.optimism, table, asp.Sources("star"), model=Timed(model), **asked)
        *inside, total = spent
        print(f"{model}: {total:.2f} s, of which {total - sum(inside):.3f} s outside the model")
    del os.environ["ASTROSPLIT_THREADS"]


def appending(_):
    with tempfile.TemporaryDirectory() as folder:
        asp.split({"id": range(1_000)}, asp.Sources("id")).write(folder)
        ledger, times = asp.load(folder).ledger, []
        for i in range(10_000):
            start = time.process_time()
            ledger.fit(f"model {i}")
            times.append(time.process_time() - start)
    for end in (200, 10_000):
        print(f"An entry after {end:,}: {1000 * np.median(times[end - 100 : end]):.1f} ms")


if __name__ == "__main__":
    studies = {own.__name__: own for own in (coverage, error_rates, own_share, appending)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*studies], help=", ".join(studies))
    parser.add_argument("--seeds", type=int, default=200)
    given = parser.parse_args()
    for study in given.studies:
        studies[study](given.seeds)
