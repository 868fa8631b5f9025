"""ECSV, IPAC, CDS, SExtractor, white space and JSON."""

import json

import pytest
from astropy.table import Table
from astropy.time import Time

import astrosplit as asp
from tests.oracles import canonical, labels, side
from tests.samples import saved

pytestmark = pytest.mark.filterwarnings("ignore")


def ipac(names, end="\n"):
    lines = [
        f"\\RowsRetrieved = {len(names)}",
        "|note |id  |",
        "|char |char|",
        "|     |    |",
        "|null |-   |",
    ]
    return end.join([*lines, *(f" é     {name:4}" for name in names), ""])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_ipac_counts_letters_knows_its_nulls_and_updates_its_row_count(csv, split, end):
    names = ["-", *(f"s{i:03}" for i in range(30))]
    run = split(csv(ipac(names, end), "a.tbl"), "--id", "id")
    assert list(run.assignments.split) == ["excluded", *map(side, names[1:])]
    tested = [name for name in names[1:] if side(name) == "test"]
    assert (run.out / "test.tbl").read_bytes() == ipac(tested, end).encode()


def test_an_ipac_value_under_a_bar_is_refused(csv, split):
    assert split(csv(ipac(["s1", "s1234"])), "--id", "id").refused("Line 7", "out of its column")


def test_an_ecsv_row_of_nothing_is_kept_and_a_comment_is_not(csv):
    head = "# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n"
    head += "# - {name: id, datatype: int64}\n# - {name: x, datatype: int64}\nid,x\n"
    path = csv(head + ',\n# a, "note\n' + "".join(f"{i},1\n" for i in range(20)), "a.ecsv")
    assert labels(asp.split(path, asp.Sources("id"))) == [
        "excluded",
        *(side(str(i)) for i in range(20)),
    ]


@pytest.mark.parametrize("name", ["a.ecsv", "a.fits", "a.h5", "a.parquet"])
@pytest.mark.parametrize("format", ["mjd", "isot", "jyear"])
def test_a_time_column_as_astropy_saves_it(tmp_path, name, format):
    time = Time([60000.25 + day for day in range(10)], format="mjd")
    time.format = format
    options = {"path": "t", "serialize_meta": True} if name == "a.h5" else {}
    Table({"when": time, "x": range(10)}).write(tmp_path / name, **options)
    result = asp.split(tmp_path / name, asp.Cut("when", "2023-03-04"))
    assert labels(result) == ["train"] * 7 + ["test"] * 3


def test_a_yaml_header_builds_nothing_and_cannot_exhaust_the_stack(csv, split):
    head = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: id, datatype: int64}\n# meta: {a: "
    rows = "}\nid\n" + "\n".join(map(str, range(20)))
    assert split(csv(head + "!!python/name:len ''" + rows), "--id", "id").report["rows"] == 20
    assert split(csv(head + "[" * 200_000 + rows), "--id", "id").refused("YAML header")


def test_a_readme_is_no_table(tmp_path, split):
    saved("cds", tmp_path)
    assert split(tmp_path / "ReadMe", "--id", "id").refused("keep this ReadMe beside it")


def test_sextractor_vectors_are_numbered(csv):
    head = "#   1 FLUX_APER  Fluxes [count]\n#   3 NUMBER\n#   4 MAG_APER\n"
    path = csv(head + "".join(f" 1.5 2.5 {i} 9 {i + 100}\n" for i in range(20)), "a.cat")
    for name, first in (("NUMBER", 0), ("MAG_APER_1", 100)):
        expected = [side(str(first + i)) for i in range(20)]
        assert labels(asp.split(path, asp.Sources(name))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "id x y\n{rows}",
        "# made by hand\n#  id  x   y\n{rows}# 1 2 3\n",
        "A title of five words\n\nid x y\n{rows}",
        "id x y\n-- -- --\n{rows}",
        "# id x y\n#\n# - deg deg\n#-----\n{rows}",
    ],
)
@pytest.mark.parametrize("row", ['  "s {}"\t1.5   2 \r\n', "s{} 1,5 2,5\n"])
def test_white_space_tables(csv, text, row):
    path = csv(text.format(rows="".join(map(row.format, range(20)))), "a.txt")
    result = asp.split(path, asp.Sources("id"))
    assert labels(result) == [side(f"s{i}") for i in range(20)]
    assert set(result.test["x"]) == {1.5}


@pytest.mark.parametrize("file", ["a.csv", "a.txt"])
@pytest.mark.parametrize(("name", "start"), [("star name", "M"), ("id", "Gaia DR3")])
def test_one_column_of_names_with_spaces_is_not_several(csv, file, name, start):
    path = csv(f"{name}\n" + "".join(f"{start} {i}\n" for i in range(20)), file)
    expected = [side(canonical(f"{start}{i}")) for i in range(20)]
    assert labels(asp.split(path, asp.Sources(name))) == expected


def test_a_first_row_of_blanks_and_a_hash_in_a_cell(csv):
    rows = "".join(f"M31#{i} 1.5 2 3\n" for i in range(20))
    result = asp.split(csv(f'# id x y z\nfirst "" "" ""\n{rows}', "a.txt"), asp.Sources("id"))
    assert sorted([*result.train["id"], *result.test["id"]]) == sorted(
        ["first", *rows.split()[::4]]
    )


def test_numbered_comments_above_a_csv_are_no_sextractor_header(csv):
    path = csv("# 1 ID running number\n# 2 X\nID,X\n" + "".join(f"{i},1\n" for i in range(20)))
    assert labels(asp.split(path, asp.Sources("id"))) == [side(str(i)) for i in range(20)]


def test_json_keeps_braces_in_strings_and_reaches_nested_fields(csv, split):
    records = [{"note": '}\\"{,\n', "alert": {"id": str(2**64 + i)}, "x": [i]} for i in range(30)]
    run = split(csv(json.dumps(records), "a.json"), "--id", "alert.id")
    tested = [record for record in records if side(record["alert"]["id"]) == "test"]
    assert (run.out / "test.json").read_text() == json.dumps(tested)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"id": {"0": 1, "1": 2}}', "orient='records'"),
        ("[[1, 2], [3, 4]]", "not JSON records"),
        ('{"id": 1}\n{"id": [2]}\n', "one type"),
        ('{"id": ' + "[" * 100_000, "64 levels"),
        ("[]", "no column"),
    ],
    ids=range(5),
)
def test_json_that_is_not_records_is_refused(csv, split, text, cause):
    assert split(csv(text, "a.json"), "--id", "id").refused(cause)
