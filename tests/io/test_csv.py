import csv as stdlib_csv
import gzip
import io
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import canonical, labels, same_partition, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

ROWS = [f"{i // 2},{10 + i // 2}.5,-{i // 2}.25,0x{i}" for i in range(40)]
CLEAN = "id,ra,dec,note\n" + "\n".join(ROWS) + "\n"
BODY = CLEAN.partition("\n")[2]


@given(
    st.lists(st.tuples(*[st.text('ab1 ,"\r\n#é', max_size=8)] * 2), max_size=30),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([5, 64, 2**22]),
)
def test_records_are_those_of_the_csv_module_and_come_out_as_bytes(
    tmp_path_factory, cells, end, block
):
    def record(*row):
        stream = io.StringIO()
        stdlib_csv.writer(stream).writerow(row)
        return stream.getvalue()[:-2] + end

    rows = [
        (f"x{note}", f"k{name}", "1.50") for note, name in [*(("", i) for i in range(70)), *cells]
    ]
    header, folder = record("note", "id", "flux"), tmp_path_factory.mktemp("csv")
    (folder / "in.csv").write_bytes((header + "".join(record(*row) for row in rows)).encode())
    with mock.patch("astrosplit.io.text_table.BLOCK_BYTES", block):
        asp.split(folder / "in.csv", asp.Sources("id")).write(folder / "out", html=False)
    for name in ("train", "test"):
        own = [record(*row) for row in rows if side(canonical(row[1])) == name]
        assert (folder / f"out/{name}.csv").read_bytes() == (header + "".join(own)).encode()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.rstrip(), id="no last line ending"),
        pytest.param(CLEAN.replace("\n", "\r\r\n"), id="doubled returns"),
        pytest.param(CLEAN.replace("\n", "\n  \n,,,\n", 3), id="empty rows"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " | "), id="bars"),
        pytest.param(CLEAN.replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(CLEAN.replace("\n", ",\n"), id="trailing separators"),
        pytest.param("id,ra,dec,note\n" + BODY.replace("\n", ",\n"), id="trailing in rows only"),
        pytest.param('"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1], id="quotes"),
        pytest.param("Stars, by night\n\n" + CLEAN, id="title"),
        pytest.param("Stars, by night, 2024\n" + CLEAN, id="title almost as wide"),
        pytest.param("Stars,,,\nExported,today,,\n" + CLEAN, id="padded titles"),
        pytest.param("#Table1\n" + CLEAN + "# the end\n", id="comments"),
        pytest.param("# " + CLEAN, id="commented header"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="separator line"),
        pytest.param("ID ,RA (deg),Dec [deg],Note\n" + BODY, id="names with units"),
        pytest.param("id,ra,dec,note\n,deg,deg,\n" + BODY, id="units row"),
        pytest.param("id,ra,dec,note\n-,,-,-\n" + BODY, id="units row of dashes"),
        pytest.param(CLEAN.replace("-", "\N{MINUS SIGN}"), id="typographic minus"),
        pytest.param("id,ra,dec,note\n,deg,deg,\n--,--,--,--\n" + BODY, id="dashes row"),
    ],
)
def test_ordinary_spellings_give_the_clean_result(csv, text):
    rule = asp.Sources("id", "1arcsec")
    found, clean = (asp.split(csv(t, n), rule) for t, n in ((text, "a.csv"), (CLEAN, "b.csv")))
    assert labels(found) == labels(clean)
    assert len(found.test) == len(clean.test)


def test_long_ids_beside_a_blank_stay_exact(csv):
    path = csv("id,x\n5853498713190525696,1\n5853498713190525824,2\n,3\n")
    result = asp.split(path, asp.Sources("id"), balance=True)
    assert same_partition(result.groups, [0, 1, 2])
    assert labels(result)[2] == "excluded"
    assert {*result.train["id"], *result.test["id"]} == {5853498713190525696, 5853498713190525824}


def test_a_data_row_may_start_with_a_hash(csv):
    names = [f"#{i}" for i in range(30)]
    path = csv("id,x\n" + "".join(f"{name},1\n" for name in names))
    assert labels(asp.split(path, asp.Sources("id"))) == list(map(side, names))


def test_bytes_that_are_not_utf8_are_copied_but_not_loaded(csv, tmp_path):
    result = asp.split(csv(CLEAN.replace("0x", "é").encode("latin-1")), asp.Sources("id"))
    result.write(tmp_path / "out", html=False)
    assert b"\xe9" in (tmp_path / "out/test.csv").read_bytes()
    with pytest.raises(asp.FileError, match="UTF-8"):
        _ = result.test


def test_gzipped_text_comes_out_gzipped(csv, split):
    run = split(csv(gzip.compress(CLEAN.encode()), "a.csv.gz"), "--id", "id")
    expected = [row for row in ROWS if side(row.split(",")[0]) == "test"]
    assert gzip.decompress((run.out / "test.csv.gz").read_bytes()).decode().split()[1:] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN[:-9], "Line 41 of"),
        (CLEAN.replace("0x7", "0,7"), "has 5 fields, and the header has 4"),
        (CLEAN.replace("0x7", '"0x7'), "quote that is not closed"),
        (CLEAN + "Total,780,,\n", "totals"),
        (BODY, "no header line"),
        ("", "holds no table"),
        ("# %ECSV 1.0\n" + CLEAN, "YAML header"),
        ("id,ra,dec\n", "no rows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("id,ID2,id\n1,2,3\n", "could mean any of"),
    ],
    ids=range(10),
)
def test_broken_text_is_refused(csv, split, content, cause):
    assert split(csv(content), "--id", "id").refused(cause)


@given(
    st.binary(max_size=60) | st.text('id,;"\r\n 1#\0-', max_size=80).map(str.encode),
    st.integers(0, 60),
)
def test_any_bytes_give_a_split_or_a_refusal(tmp_path_factory, junk, at):
    folder = tmp_path_factory.mktemp("junk")
    (folder / "in.csv").write_bytes(CLEAN[:at].encode() + junk + CLEAN[at:].encode())
    try:
        report = asp.split(folder / "in.csv", asp.Sources("id")).write(folder / "out", html=False)
    except asp.AstrosplitError:
        assert not (folder / "out").exists()
    else:
        assert report.rows >= 35
