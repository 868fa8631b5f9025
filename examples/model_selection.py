"""A study in which the model that validation prefers fails the test, and the failure stands.

Both candidates fit the three training points exactly. The data are made up for the example.
Run it as `python examples/model_selection.py FOLDER`.
"""

import sys

import pandas as pd

import astrosplit as asp

MODELS = {
    "A": lambda u: 1 + u**2,
    "B": lambda u: 1 + u**2 + 0.25 * u * (u - 1) * (u - 2),
}


def study(folder):
    rows = pd.DataFrame({"u": [0, 1, 2, 0.5, 1.5, 3], "y": [1, 2, 5, 1.3, 3.2, 10]})
    asp.split(rows, asp.Holdout("u", test=3, validation=[0.5, 1.5])).write(folder)
    split = asp.load(folder)
    ledger = split.ledger

    def evaluate(name, side, rows):
        predictions = rows.assign(target=rows.y, prediction=MODELS[name](rows.u))
        ledger.evaluate(name, side, predictions)

    ledger.declare("y", loss="mse", tolerance=0.5, domain="u=0:2")
    for name in MODELS:
        ledger.fit(name, "train")
        evaluate(name, "validation", split.validation)
    chosen = ledger.select(["A", "B"], on="validation")

    test = split.test  # recorded: the test is now opened
    evaluate(chosen, "test", test)
    evaluate("A", "test", test)
    ledger.select(["A", "B"], on="test")  # choosing A now spends the test
    return ledger.show()


if __name__ == "__main__":
    print(study(sys.argv[1]))
