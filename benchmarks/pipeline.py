"""A survey pipeline: appending a night, and asking for the side of alerts."""

import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

import astrosplit as asp

RULES = {
    "sky": asp.Sources(radius="1arcsec"),
    "id": asp.Sources("id"),
    "id and sky": asp.Sources("id", "1arcsec"),
}
warnings.simplefilter("ignore", asp.AstrosplitWarning)


def stars(rng, count):
    dec = np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    ids = rng.integers(0, 2**62, count)
    return pd.DataFrame({"id": ids, "ra": rng.uniform(0, 360, count), "dec": dec})


def night(rng, known, rows):
    """Half of its rows are of known stars."""
    again = known.iloc[rng.integers(0, len(known), rows // 2)]
    again = again.assign(dec=(again.dec + rng.normal(0, 0.1 / 3600, len(again))).clip(-90, 90))
    return pd.concat([again, stars(rng, rows - len(again))], ignore_index=True)


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def append(rows, out, *rules):
    asp.split(rows, *rules, previous=out, append=True).write(out, html=False)


def show(work, ours, other, name, most):
    verdict = "" if ours < most * other else ", **missed**"
    times = f"{ours * 1e3:.3g} ms | {name} {other * 1e3:.3g} ms"
    print(
        f"| {work} | {times} | {ours / other:.2f} times as long | under {most}{verdict} |",
        flush=True,
    )


def appending(rng, scale):
    for name in ("sky", "id"):
        with tempfile.TemporaryDirectory() as folder:
            known = {Path(folder, str(n)): stars(rng, int(n * scale)) for n in (10**5, 10**7)}
            for out, rows in known.items():
                append(rows, out, RULES[name])
            times = [
                [seconds(append, night(rng, k, 10**4), out) for out, k in known.items()]
                for _ in range(9)
            ]
        small, large = np.median(times, axis=0)
        show(f"Append 1e4 rows to 1e7, by {name}", large, small, "to 1e5", 1.5)


def many_nights(rng, scale):
    with tempfile.TemporaryDirectory() as folder:
        known, early, late = stars(rng, 10**5), Path(folder, "early"), Path(folder, "late")
        for out, nights in ((early, 5), (late, int(1000 * scale) - 5)):
            for _ in range(nights):
                append(night(rng, known, 1000), out, RULES["sky"])
        times = [
            [seconds(append, night(rng, known, 1000), out) for out in (early, late)]
            for _ in range(11)
        ]
    first, last = np.median(times, axis=0)
    show("Append night 1,000, of 1e3 rows", last, first, "night 10", 1.5)


def alerts(rng, scale):
    def vectors(rows):
        ra, dec = np.radians(rows.ra.to_numpy()), np.radians(rows.dec.to_numpy())
        return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])

    known = stars(rng, int(2e6 * scale))
    tree, batch = cKDTree(vectors(known)), night(rng, known, 10**5).sample(frac=1, random_state=rng)
    points, singles = vectors(batch), batch[:2000].to_dict("records")
    for name, rule in RULES.items():
        with tempfile.TemporaryDirectory() as folder:
            asp.split(known, rule).write(folder, html=False, labels_only=True)
            split = asp.load(folder)
            split.assign(singles[0])
            pairs = [
                (seconds(split.assign, a), seconds(tree.query, p))
                for a, p in zip(singles, points, strict=False)
            ]
            ours, bare = map(statistics.mean, zip(*pairs[100:], strict=True))
            show(f"One alert among 2e6 sources, by {name}", ours, bare, "cKDTree", 20)
            ours, bare = np.min(
                [(seconds(split.assign, batch), seconds(tree.query, points)) for _ in range(5)],
                axis=0,
            )
            show(f"1e5 alerts, by {name}", ours, bare, "cKDTree", 1)
