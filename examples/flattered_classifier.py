"""Plots how much a split by rows flatters a classifier, against a split by stars.

With no table, it simulates stars whose colours say little about their class but much about which
star they are. It needs scikit-learn.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

import astrosplit as asp

NEIGHBOURS, FOLDS = [1, 3, 10, 30, 100], 5


def simulate(stars=300, epochs=10):
    rng = np.random.default_rng(1)
    kind = rng.integers(0, 2, stars)
    colours = rng.normal(0.5 * kind, 1, (3, stars))
    sky = rng.uniform(0, 5, (2, stars))
    star = np.repeat(np.arange(stars), epochs)
    ra, dec = rng.normal(sky[:, star], 0.1 / 3600)
    a, b, c = rng.normal(colours[:, star], 0.1)
    return pd.DataFrame({"ra": ra, "dec": dec, "a": a, "b": b, "c": c, "kind": kind[star]})


def accuracies(table, label, features, radius):
    """For each way to split, an array with a row for each model and a column for each fold."""
    ways = {
        "random rows": KFold(FOLDS, shuffle=True, random_state=0),
        "whole stars": asp.folds(table, asp.Sources(radius=radius), k=FOLDS),
    }
    models = [make_pipeline(RobustScaler(), KNeighborsClassifier(k)) for k in NEIGHBOURS]
    return {
        way: np.array([cross_val_score(m, table[features], table[label], cv=cv) for m in models])
        for way, cv in ways.items()
    }


def draw(scores, commonest_share, title):
    figure = Figure((7, 4.2), dpi=110, layout="constrained")
    axes = figure.add_subplot(xscale="log", title=title)
    for (way, own), colour in zip(scores.items(), ["#D55E00", "#0072B2"], strict=True):
        axes.plot(NEIGHBOURS, own.mean(1), "o-", color=colour, label=f"split by {way}")
        axes.fill_between(NEIGHBOURS, own.min(1), own.max(1), color=colour, alpha=0.15, lw=0)
    axes.axhline(commonest_share, color="grey", linestyle=":", label="always the commonest class")
    axes.set_xticks(NEIGHBOURS, map(str, NEIGHBOURS))
    axes.set(xlabel="neighbours that vote", ylabel=f"accuracy: mean and range of {FOLDS} folds")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the PNG file to write")
    parser.add_argument("table", nargs="?", help="a Parquet or CSV file with positions")
    parser.add_argument("--label", default="kind", help="the column of classes")
    parser.add_argument("--features", default="a,b,c", help="the columns to classify by")
    parser.add_argument("--radius", default="1arcsec")
    given = parser.parse_args()

    read = pd.read_parquet if str(given.table).endswith(".parquet") else pd.read_csv
    table, features = read(given.table) if given.table else simulate(), given.features.split(",")
    if absent := {given.label, *features} - set(table):
        parser.error(f"no column {sorted(absent)}: take --label and --features from {list(table)}")
    table = table.dropna(subset=[given.label, *features])
    scores = accuracies(table, given.label, features, given.radius)
    means = {way: own.mean(1) for way, own in scores.items()}
    print(pd.DataFrame(means, NEIGHBOURS).to_csv(index_label="neighbours", float_format="%.3f"))
    title = f"{given.label} from {', '.join(features)}" + ("" if given.table else " (simulated)")
    draw(scores, table[given.label].value_counts(normalize=True).max(), title).savefig(
        given.picture
    )
