"""Writes survey.csv: a simulated survey of 300 stars, seen on 60 nights by three cameras.

Nothing in it was observed. Each detection has its own id, so only positions tell stars apart.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

STARS, NIGHTS, DETECTIONS = 300, 60, 2400


def simulate(seed=1):
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(149, 151, STARS), rng.uniform(1, 3, STARS)
    brightness = rng.uniform(15, 20, STARS)
    kind = rng.choice(["constant", "eclipsing", "rr_lyrae"], STARS, p=[0.7, 0.2, 0.1])
    nights = np.sort(rng.choice(np.arange(60000, 60365), NIGHTS, replace=False))

    star, night = rng.integers(0, STARS, DETECTIONS), rng.choice(nights, DETECTIONS)
    scatter = rng.normal(0, 0.1 / 3600, (2, DETECTIONS))
    variation = np.where(kind[star] == "constant", 0.02, 0.3)
    survey = pd.DataFrame(
        {
            "ra": (ra[star] + scatter[0]).round(6),
            "dec": (dec[star] + scatter[1]).round(6),
            "mjd": (night + rng.uniform(0.02, 0.38, DETECTIONS)).round(5),  # a night in Chile
            "camera": rng.choice(["blue", "green", "red"], DETECTIONS),
            "mag": rng.normal(brightness[star], variation).round(3),
            "kind": kind[star],
        }
    )
    return survey.sort_values("mjd", kind="stable", ignore_index=True).rename_axis("detection")


if __name__ == "__main__":
    simulate().to_csv(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("survey.csv"))
