import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table
from astropy.utils.masked import Masked
from hypothesis import assume, given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.columns.key_text import key_text
from astrosplit.io.sequences import to_column
from tests.oracles import canonical, labels, side


def texts(values):
    keys = key_text(to_column(values))
    assert keys.rounded is None or not keys.rounded.any()
    return keys.text.tolist()


@pytest.mark.parametrize(
    "stored",
    [
        *([value] for value in (42, "42", b"42", 42.0, "042", "+42.00", " 4 2\0", "4.20e+01")),
        *(np.array([42], dtype) for dtype in (">i8", ">i2", "u1", ">f4", "f2", ">U5", "S9", "T")),
        pd.Series([42], dtype="Int64"),
        pd.Series(["42"], dtype="category"),
        pa.chunked_array([[], [42]], pa.int32()).cast(pa.decimal128(15, 2)),
        pl.Series(["0042"], dtype=pl.Categorical),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_spelling_of_42_is_one_key(stored):
    assert texts(stored) == ["42"]


@given(
    st.lists(st.text("0019.+- \t\0naNeMÉ", max_size=9) | st.text(max_size=20), min_size=1)
    | st.lists(st.text("019.-nAZ@[", max_size=4), min_size=1)  # with no blank, lowered all at once
)
def test_text_follows_the_written_rules(values):
    assume(not any("e" in v.lower() and any(map(str.isdigit, v)) for v in values))
    assert texts(values) == list(map(canonical, values))


@given(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.integers(0, 2**70), min_size=1)
)
def test_integers_are_exact(values):
    assert texts(values) == list(map(str, values))


@given(st.lists(st.floats(-1e7, 1e7, width=32), min_size=1), st.sampled_from(["f4", "f8"]))
def test_floats_use_their_shortest_form(values, dtype):
    array = np.array(values, dtype)
    assert texts(array) == [canonical(np.format_float_positional(v)) for v in array]


@given(
    st.lists(st.lists(st.none() | st.integers(0, 99), max_size=9)),
    st.sampled_from(["int8", "string"]),
)
def test_chunks_and_slices_of_arrow(chunks, kind):
    arrays = [pa.array([7, *chunk], "int8").cast(kind)[1:] for chunk in chunks]
    expected = ["" if value is None else str(value) for chunk in chunks for value in chunk]
    assert texts(pa.chunked_array(arrays, kind)) == expected


def test_names_that_look_like_exponents_stay_names():
    assert texts(["12e3", "2E 1234", "1E 1740.7-2942"]) == ["12e3", "2e1234", "1e1740.7-2942"]


def test_a_large_integer_beside_a_float_or_a_null_is_exact():
    big = 5853498713190525697
    for values in ([big, 1.5, None], [big, np.nan], pd.Series([big, None], dtype="Int64")):
        assert texts(values)[0] == str(big)


@pytest.mark.parametrize(
    "ids",
    [
        np.array([1.0, 2.0**53]),
        np.array([1, 2**24], "f4"),
        np.array([1, np.inf]),
        ["1", "1.23764870457714E+018"],
        ["1", "1.23457E+11"],
        ["a", 1e18],
    ],
    ids=repr,
)
def test_rounded_ids_are_refused_with_their_rows(ids):
    with pytest.raises(asp.DataError, match="rounded") as caught:
        asp.assign(ids)
    assert list(caught.value.rows) == [1]


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series(["a", "b", None, None], dtype="string"),
        pd.Series(["a", "b", np.nan, np.nan], dtype=object),
        np.array([1, 2, np.nan, np.nan]),
        MaskedColumn(["a", "b", "c", "c"], mask=[0, 0, 1, 1]),
        Masked(np.array([1, 2, 3, 3]), mask=[0, 0, 1, 1]),
        pa.array([0, 1, 2, None, None])[1:],
        ["a", "b", "", "  "],
        ["a", "b", "NaN", "nan"],
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_missing_ids_never_link(ids):
    result = asp.split({"id": ids}, asp.Sources("id"), balance=True)
    assert labels(result)[2:] == ["excluded", "excluded"]
    assert list(result.reasons[2:]) == ["no-key", "no-key"]
    assert len(set(result.groups)) == 4


def test_na_and_null_are_ids_for_every_reader_unless_declared_missing(tmp_path):
    table = Table({"id": ["NA", "null", "NA", *"abcdefgh"]})
    for name in ("t.csv", "t.fits", "t.parquet"):
        table.write(tmp_path / name)
        with pytest.warns(asp.AstrosplitWarning, match="--missing NA"):
            found = labels(asp.split(tmp_path / name, asp.Sources("id")))
        assert found == [side(name.lower()) for name in table["id"]]
        declared = asp.split(tmp_path / name, asp.Sources("id"), missing=["na", "NULL"])
        assert labels(declared) == ["excluded"] * 3 + found[3:]


def test_composites_join_canonical_parts_and_need_them_all():
    table = {
        "field": ["0604", "604", None, "-1", *map(str, range(30))],
        "n": [3.0, 3, 3, 3, *[1] * 30],
    }
    result = asp.split(table, asp.Sources("field+n"), missing=-1, salt=0)
    expected = [side("0\x1f604\x1f3")] * 2 + ["excluded"] * 2
    assert labels(result) == expected + [side(f"0\x1f{i}\x1f1") for i in range(30)]


@given(st.integers(-(2**63), 2**63 - 30), st.lists(st.integers(0, 20), min_size=100))
def test_a_narrow_range_of_integers_is_hashed_as_its_text(low, offsets):
    ids = np.array([low + offset for offset in [0, 1, 2, *offsets]])
    as_numbers, as_text = (
        asp.split({"id": own}, asp.Categories("id"), salt=1) for own in (ids, ids.astype(str))
    )
    assert (labels(as_numbers), list(as_numbers.groups)) == (labels(as_text), list(as_text.groups))


def test_the_last_byte_rule_and_exact_fractions():
    ids = np.arange(300, 1000)
    assert (asp.assign(ids, test="52/256") == "test").sum() == 153
    expected = [side(str(i), "0.1", "0.3") for i in ids]
    assert list(asp.assign(ids, test=0.1, validation="30%")) == expected


def test_duckdb_gives_the_same_sides():
    query = f"SELECT md5_number_lower(i::VARCHAR) < {2**64 // 5} FROM range(-500, 5000) t(i)"
    expected = [row[0] for row in duckdb.sql(query).fetchall()]
    assert (asp.assign(np.arange(-500, 5000)) == "test").tolist() == expected


def test_ids_that_are_not_utf8_are_refused():
    with pytest.raises(asp.DataError, match="not UTF-8") as caught:
        asp.assign([b"a", "é".encode(), "é".encode("latin-1")])
    assert list(caught.value.rows) == [2]


@pytest.mark.parametrize("space", ["\u00a0", "\u2009", "\u202f", "\u200b", "\ufeff"])
def test_a_space_that_would_make_another_key_is_refused(space):
    with pytest.raises(asp.DataError, match="invisible space") as caught:
        asp.assign(["M 31", "\u03b1 Cen \u00e0\u2020", f"M{space}31"])
    assert list(caught.value.rows) == [2]


@pytest.mark.parametrize(
    "second", ["Bode\N{COMBINING ACUTE ACCENT}", "\N{FULLWIDTH LATIN CAPITAL LETTER B}odé"]
)
def test_two_spellings_of_one_id_are_refused(second):
    others = list("abcdefghijklmnop")
    assert len(asp.split({"id": [second, *others]}, asp.Sources("id")).labels) == 17
    with pytest.raises(asp.DataError, match="two ways: row 1"):
        asp.split({"id": ["Bodé", second, *others]}, asp.Sources("id"))


def test_a_held_out_name_with_a_full_stop_is_not_left_in_train():
    table = {"camera": ["ACS", "ACS.", "STIS"]}
    with pytest.raises(asp.DataError, match=r"also holds 'ACS\.'"):
        asp.split(table, asp.Holdout("camera", test="ACS"))
    assert len(asp.split(table, asp.Holdout("camera", test=["ACS", "ACS."])).test["camera"]) == 2


@pytest.mark.parametrize("distinct", [7, 9000])
def test_repeated_text_and_sorted_integers_give_the_keys_of_each_row(distinct):
    names = [None, "", "NA", *(f"Cam {i}" for i in range(distinct))]
    rows = np.append(np.zeros(1000, int), np.random.default_rng(0).integers(0, len(names), 150_000))
    sides = np.array(
        [side(canonical(n)) if n not in (None, "", "NA") else "excluded" for n in names]
    )
    assert list(asp.assign([names[i] for i in rows], missing="NA")) == list(sides[rows])
    ids = np.repeat(np.arange(distinct) * 10**12, 3)
    assert list(asp.assign(ids)) == [side(str(i)) for i in ids]
