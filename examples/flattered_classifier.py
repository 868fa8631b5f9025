"""Measures how much a split by rows flatters a classifier, against a split by stars.

It simulates stars whose colours say little about their class, but much about which star they are.
It needs scikit-learn. Run it as `python examples/flattered_classifier.py FOLDER`.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import astrosplit as asp


def simulate(stars=300, epochs=10):
    rng = np.random.default_rng(1)
    kind = rng.integers(0, 2, stars)
    colours = rng.normal(0.5 * kind, 1, (3, stars))
    sky = rng.uniform(0, 5, (2, stars))
    star = np.repeat(np.arange(stars), epochs)
    ra, dec = rng.normal(sky[:, star], 0.1 / 3600)
    a, b, c = rng.normal(colours[:, star], 0.1)
    return pd.DataFrame({"ra": ra, "dec": dec, "a": a, "b": b, "c": c, "kind": kind[star]})


def measure(table):
    stars, model = asp.Sources(radius="1arcsec"), KNeighborsClassifier(1)
    return asp.optimism(table, stars, model=model, features=["a", "b", "c"], target="kind")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    found = measure(simulate())
    print(found)
    found.write(sys.argv[1])
