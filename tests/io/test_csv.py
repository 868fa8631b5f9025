import csv as stdlib_csv
import gzip
import io
import re
from unittest import mock

import pandas as pd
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
        pytest.param(CLEAN + "=" * 40 + "\n", id="closing rule"),
        pytest.param(
            "Query\n\n#id,ra,dec,note\n--,--,--,--\n" + BODY, id="title and commented header"
        ),
        pytest.param(
            "id, ra, dec, note\n#\n" + BODY.replace(",", " "), id="commas in the header only"
        ),
        pytest.param(
            "id,ra,dec,note\n" + re.sub(r"0x\d+", '"a\nb,c\nd,e\nf"', BODY),
            id="line breaks in quotes",
        ),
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
        (CLEAN[:-9], "only line 41 has fewer than 4 fields"),
        (CLEAN[:-14], "Line 41 of"),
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
    ids=range(11),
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


def rows_of(result):
    return sorted(
        tuple("" if pd.isna(cell) else str(cell) for cell in row)
        for own in (result.train, result.test)
        for row in own.itertuples(index=False)
    )


@given(st.lists(st.integers(4, 7), min_size=20, max_size=90), st.sampled_from(",\t;"))
def test_rows_may_leave_off_their_last_cells(tmp_path_factory, widths, separator):
    rows = [[str(i), *(f"c{i}{k}" for k in range(1, n))] for i, n in enumerate([4, 5, *widths])]
    folder = tmp_path_factory.mktemp("short")
    text = "".join(separator.join(row) + "\n" for row in [["id", *"abcdef"], *rows])
    (folder / "in.txt").write_text(text)
    result = asp.split(folder / "in.txt", asp.Sources("id"))
    result.write(folder / "out", html=False)
    expected = sorted((*row, *[""] * (7 - len(row))) for row in rows)
    assert rows_of(result) == rows_of(asp.load(folder / "out")) == expected


def test_a_cell_that_was_left_off_is_missing(csv):
    path = csv("a,b,id\n" + "".join(f"1,2,{i}\n" if i % 3 else "1,2\n" for i in range(30)))
    expected = [side(str(i)) if i % 3 else "excluded" for i in range(30)]
    assert labels(asp.split(path, asp.Sources("id"))) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(",-3.25", "\n,-3.25"), "has 2 fields"),
        (CLEAN.replace(",", " ").replace(" -3.25", ""), "has 3 fields"),
        ("id,flux (mJy, 1.4 GHz),dec,note\n" + BODY, "no header line"),
    ],
    ids=["a break outside quotes", "a gap between blanks", "a comma in a name"],
)
def test_rows_whose_cells_may_have_shifted_are_refused(csv, split, content, cause):
    assert split(csv(content), "--id", "id").refused(cause)


def test_single_blanks_keep_the_place_of_an_empty_cell(csv):
    frame = pd.DataFrame({"a": [1.5, None] * 15, "id": range(30), "no values": None})
    result = asp.split(csv(frame.to_csv(sep=" ", index=False)), asp.Sources("id"))
    assert labels(result) == [side(str(i)) for i in range(30)]
    assert list(result.test) == list(frame)


def test_words_for_no_value_leave_a_column_numeric(csv):
    path = csv({"id": range(30), "mag": ["1.5 ", "~ ", "null"] * 10, "element": ["Na", "Fe"] * 15})
    test = asp.split(path, asp.Sources("id")).test
    assert list(test.mag.fillna(0)) == [0 if i % 3 else 1.5 for i in test.id]
    assert test.element.notna().all()


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "\ufeff" + BODY.replace(",", " "),
        "# four words of comment\n" + BODY.replace(",", "  "),
        CLEAN,
    ],
    ids=["commas", "blanks", "a comment", "a header"],
)
def test_names_stand_in_for_a_header(csv, split, partition_rows, text):
    run = split(csv(text), "--id", "id", "--radius", "1arcsec", "--names", "id, ra,dec,note")
    clean = asp.split(csv(CLEAN, "clean.csv"), asp.Sources("id", "1arcsec"))
    assert list(run.assignments.split) == labels(clean)
    pd.testing.assert_frame_equal(asp.load(run.out).test, clean.test)
    again = split(csv(text), "--previous", run.out)
    assert list(again.assignments.split) == labels(clean)


def test_names_for_words_alone_and_for_an_almost_empty_first_row(csv):
    for text in ("a b\n" + "c d\ne f\n" * 9, "a,,\n" + "c,1,2\ne,3,4\n" * 9):
        names = ["id", "x", "y"][: 2 + ("," in text)]
        result = asp.split(csv(text), asp.Sources("id"), names=names, balance=True, test=0.5)
        assert same_partition(result.groups, [0, *[1, 2] * 9])


def test_names_must_fit(csv, split):
    assert split(csv(BODY), "--id", "id", "--names", "id,ra").refused("2 names for the 4 columns")
