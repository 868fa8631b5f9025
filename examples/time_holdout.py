"""Forecasts magnitudes: fits on the past, chooses on later nights, and tests once on the latest.

The data are the simulated survey. Run it as `python examples/time_holdout.py FOLDER`.
"""

import sys
from pathlib import Path

import pandas as pd

import astrosplit as asp

# Each model gives a magnitude for every star that it has seen.
MODELS = {
    "latest": lambda train: train.sort_values("mjd").groupby("star").mag.last(),
    "mean": lambda train: train.groupby("star").mag.mean(),
}


def study(folder):
    survey = pd.read_csv(Path(__file__).with_name("survey.csv"))
    survey["star"] = asp.split(survey, asp.Sources(radius="1arcsec")).groups

    # A forecast is about stars that are known, so time alone decides the sides.
    asp.split(survey, asp.Cut("mjd", future=True, gap="5d"), validation=0.2).write(folder)
    split = asp.load(folder)
    ledger, train = split.ledger, split.train
    ledger.declare("mag", loss="mae", tolerance=0.2)

    def evaluate(name, side, rows):
        prediction = rows.star.map(MODELS[name](train)).fillna(train.mag.mean())
        ledger.evaluate(name, side, {"target": rows.mag, "prediction": prediction})

    for name in MODELS:
        ledger.fit(name, used="train")
        evaluate(name, "validation", split.validation)
    evaluate(ledger.select(list(MODELS), on="validation"), "test", split.test)
    return ledger.show()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(study(sys.argv[1]))
