import datetime

import pandas as pd

from astrosplit.columns.dates import parse_dates
from astrosplit.kernels.text import Text


def test_a_column_that_starts_in_may_is_not_read_cell_by_cell(monkeypatch):
    days = [datetime.date(2021, month, 3) for month in (5, 6, 1, 12)]
    styles, read = [], pd.to_datetime
    monkeypatch.setattr(
        pd, "to_datetime", lambda cells, **how: styles.append(how["format"]) or read(cells, **how)
    )
    mjd, unreadable = parse_dates(Text.of(f"{day:%d %b %Y}" for day in days))
    assert mjd.tolist() == [(day - datetime.date(1858, 11, 17)).days for day in days]
    assert not unreadable.any()
    assert "mixed" not in styles
