"""Draws the pictures of the tutorial from the simulated survey. The screenshot needs Chromium."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import astrosplit as asp

DOCS = Path(__file__).parent
SURVEY = DOCS.parent / "examples/survey.csv"
STARS = asp.Sources(radius="1arcsec")


def draw_leak():
    survey = pd.read_csv(SURVEY)
    result = asp.split(survey, STARS)
    in_test = {
        "Split by row: test stars are also in train": survey.index.isin(
            survey.sample(frac=0.2, random_state=0).index
        ),
        "Split by star: test stars are new": np.asarray(result.labels) == "test",
    }
    star = pd.factorize(result.groups)[0] + 1
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, test) in zip(panels, in_test.items(), strict=True):
        for side, rows, style in ("train", ~test, "oC0"), ("test", test, "XC1"):
            shown = rows & (star <= 6)
            axes.plot(survey.mjd[shown] - 60000, star[shown], style, label=side, markersize=7)
        axes.set(title=title, xlabel="day of the survey")
    panels[0].set_ylabel("star")
    panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(DOCS / "leak.png", dpi=110)


def photograph_report():
    with TemporaryDirectory() as folder:
        asp.split(SURVEY, STARS, validation=0.1).write(folder)
        flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=880,1160"]
        picture = f"--screenshot={DOCS / 'report.png'}"
        subprocess.run(["chromium", *flags, picture, f"{folder}/report.html"], check=True)


if __name__ == "__main__":
    draw_leak()
    asp.radii(SURVEY).plot(DOCS / "radii.png")
    photograph_report()
