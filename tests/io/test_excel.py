import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from astropy.table import Table

import astrosplit as asp
from tests.oracles import labels, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

NAMES = ["id", "flux", "date", "note"]
ROWS = [
    [i // 2, i / 7, datetime(2024, 1, 1 + i % 28, 3), "a\nb" if i % 2 else None] for i in range(40)
]
SIDES = [side(str(row[0])) for row in ROWS]


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return save


def test_sides_are_workbooks_with_the_same_titles_values_and_other_sheets(
    workbook, split, partition_rows
):
    path = workbook(about=[["simulated"]], stars=[["Stars"], [], NAMES, *ROWS[:9], [], *ROWS[9:]])
    run = split(path, "--id", "id")
    whole = pd.read_excel(path, "stars", header=2).dropna(how="all")
    expected = whole[[own == "test" for own in SIDES]].reset_index(drop=True)
    written = pd.read_excel(run.out / "test.xlsx", None, header=None)
    assert (written["about"].iloc[0, 0], written["stars"].iloc[0, 0]) == ("simulated", "Stars")
    found = pd.read_excel(run.out / "test.xlsx", "stars", header=1)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
    assert list(asp.load(run.out).test.flux) == list(expected.flux)


def test_long_numbers_and_text_like_a_formula_survive(workbook, split, tmp_path):
    path = workbook(stars=[["id", "note"], *([7000 + i, "@A1"] for i in range(30))])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "long.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v>70", b"<v>58534987131905256")
            new.writestr(name, content.replace(b"@A1", b"=A1"))
    run = split(tmp_path / "long.xlsx", "--id", "id")
    ids = [i for i in range(5853498713190525600, 5853498713190525630) if side(str(i)) == "test"]
    rows = openpyxl.load_workbook(run.out / "test.xlsx", data_only=True).active.values
    assert list(rows)[1:] == [(i, "=A1") for i in ids]


def test_dates_names_and_conversion(workbook, tmp_path):
    path = workbook(stars=ROWS)
    result = asp.split(path, asp.Cut(test_from="2024-01-20"), names=NAMES)
    assert labels(result) == ["test" if row[2].day >= 20 else "train" for row in ROWS]
    result.write(tmp_path / "out", format="ecsv", html=False)
    assert list(Table.read(tmp_path / "out/test.ecsv")["flux"]) == list(result.test.flux)


def test_a_sheet_as_long_as_the_table_must_be_settled(workbook, split):
    path = workbook(stars=[NAMES, *ROWS], more=[["row"], *([i] for i in range(40))])
    assert split(path, "--id", "id").refused("--aligned more")
    run = split(path, "--id", "id", "--aligned", "more")
    tested = [i for i, own in enumerate(SIDES) if own == "test"]
    assert list(pd.read_excel(run.out / "test.xlsx", "more").row) == tested


def test_bad_workbooks_are_refused(workbook, split, csv, monkeypatch):
    assert split(workbook(a=[NAMES, *ROWS, ["Total", 9]]), "--id", "id").refused("totals")
    assert split(workbook(a=[]), "--id", "id").refused("no table")
    path = workbook(a=[NAMES, *ROWS])
    assert split(csv(path.read_bytes()[:-99], "cut.xlsx"), "--id", "id").refused("damaged")
    monkeypatch.setattr("astrosplit.io.excel.MOST_CELLS", 100)
    assert split(path, "--id", "id").refused("over 100 cells")
