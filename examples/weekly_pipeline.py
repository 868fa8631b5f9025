"""A pipeline that splits each week's release, and keeps every star on the side it had.

The releases are the simulated survey, as it stood in each of its first weeks with data.
Run it as `python examples/weekly_pipeline.py FOLDER`.
"""

import logging
import sys
from pathlib import Path

import pandas as pd

import astrosplit as asp

log = logging.getLogger("pipeline")


def releases(count=4):
    survey = pd.read_csv(Path(__file__).with_name("survey.csv"))
    weeks = (survey.mjd - survey.mjd.min()) // 7 + 1
    for week in weeks.unique()[:count]:
        yield f"week-{week:02.0f}", survey[weeks <= week]


def run(folder):
    previous = None
    for name, rows in releases():
        result = asp.split(rows, asp.Sources(radius="1arcsec"), balance=True, previous=previous)
        report = result.write(folder / name, html=False)
        log.info("%s: %r %s", name, result, " ".join(report.findings))
        if report.leaked:
            sys.exit(report.verdict)
        previous = folder / name


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    logging.captureWarnings(True)  # an AstrosplitWarning then reaches the log too
    try:
        run(Path(sys.argv[1]))
    except asp.AstrosplitError as error:
        log.error("The release was refused: %s", error)
        sys.exit(2)
