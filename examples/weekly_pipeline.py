"""A pipeline that appends each week's rows to one split, and tells each alert's side at once.

The rows are those of the simulated survey, in its first weeks with data.
Run it as `python examples/weekly_pipeline.py FOLDER`. A second run changes nothing.
"""

import logging
import sys
from pathlib import Path

import pandas as pd

import astrosplit as asp

log = logging.getLogger("pipeline")


def weeks(count=4):
    survey = pd.read_csv(Path(__file__).with_name("survey.csv"))
    return [*survey.groupby((survey.mjd - survey.mjd.min()) // 7 + 1)][:count]


def run(folder):
    for week, rows in weeks():
        result = asp.split(rows, asp.Sources(radius="1arcsec"), previous=folder, append=True)
        report = result.write(folder, html=False)
        log.info("Week %d: %s", week, report.findings[0])
        if report.leaked:
            sys.exit(report.verdict)

    split = asp.load(folder)  # a service does this once, and then asks about each alert
    alert = {"ra": 149.124656, "dec": 2.662536}
    log.info("The alert at %s is %s.", alert, split.assign(alert)[0])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    logging.captureWarnings(True)  # an AstrosplitWarning then reaches the log too
    try:
        run(Path(sys.argv[1]))
    except asp.AstrosplitError as error:
        log.error("The rows were refused: %s", error)
        sys.exit(2)
