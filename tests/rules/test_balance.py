import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import labels, position

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


@given(st.text(max_size=9), st.lists(st.integers(1, 500), min_size=3, max_size=3))
def test_three_instruments_fill_three_sides_for_every_salt(salt, rows):
    table = {"instrument": np.repeat(["ACS", "WFC3", "STIS"], rows)}
    result = asp.split(table, asp.Categories("instrument"), validation=0.1, salt=salt)
    assert (
        len(set(labels(result)))
        == len(set(zip(labels(result), table["instrument"], strict=True)))
        == 3
    )


def test_equal_groups_fill_the_sides_in_hash_order():
    ids = sorted(range(100), key=lambda i: position(str(i)))
    result = asp.split({"id": ids}, asp.Sources("id"), validation=0.1, balance=True)
    assert labels(result) == ["test"] * 20 + ["validation"] * 10 + ["train"] * 70


@given(st.integers(0, 2**32))
def test_unequal_groups_come_within_a_few_rows_of_the_shares(seed):
    ids = np.repeat(np.arange(200), np.random.default_rng(seed).geometric(0.05, 200))
    result = asp.split({"id": ids}, asp.Sources("id"), validation=0.1, balance=True)
    for name, share in (("test", 0.2), ("validation", 0.1)):
        assert abs((result.labels == name).sum() - share * len(ids)) <= 3


def test_classes_with_one_group_are_named_and_stay_in_train():
    table = {"g": list("aabbcd"), "y": [0, 0, 1, 1, 2, 2]}
    result = asp.split(table, asp.Sources("g"), stratify="y")
    assert labels(result)[:4] == ["train"] * 4
    assert sorted(labels(result)[4:]) == ["test", "train"]
    assert "Classes 0 and 1 have one group each" in str(result.report)


@given(st.integers(0, 2**32))
def test_groups_that_hold_several_classes(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 600, 6000)
    kind = np.where(
        rng.random(6000) < 0.6,
        np.digitize(group, [400, 560]),
        rng.choice(3, 6000, p=[0.8, 0.17, 0.03]),
    )
    result = asp.split({"g": group, "y": kind}, asp.Sources("g"), stratify="y", validation=0.1)
    shares = pd.crosstab(kind, np.asarray(result.labels), normalize="index")
    assert (abs(shares[["validation", "test"]] - [0.1, 0.2]) < 0.02).all(axis=None)
    assert pd.Series(labels(result)).groupby(group).nunique().max() == 1


@pytest.mark.parametrize("bins", [None, 10, np.arange(1, 10) / 10])
def test_a_numeric_column_is_binned_and_unknowns_are_a_class(bins):
    z = np.r_[np.linspace(0, 1, 1000, endpoint=False), [np.nan] * 100]
    result = asp.split({"id": range(1100), "z": z}, asp.Sources("id"), stratify="z", bins=bins)
    assert (result.labels == "test").reshape(11, 100).sum(axis=1).tolist() == [20] * 11
    assert result.report.classes["(missing)"]["test"] == 20


def test_named_values_match_as_ids_do():
    table = {"camera": ["ACS ", "acs", "WFC3", "STIS", None], "ccd": [1.0, 2, 1, 1, 1]}
    result = asp.split(table, asp.Holdout("camera", test="Acs", validation=["stis"]))
    assert labels(result) == ["test", "test", "train", "validation", "excluded"]
    for names in (["ACS+02"], [("ACS", 2)]):
        assert labels(asp.split(table, asp.Holdout("camera+ccd", names)))[:3] == [
            "train",
            "test",
            "train",
        ]
    with pytest.raises(asp.DataError, match=r"(?s)Did you mean 'WFC3'.*ACS \(2 rows\)"):
        asp.split(table, asp.Holdout("camera", test=["ACS", "WFC4"]))


def test_bins_that_pandas_made_are_classes():
    table = pd.DataFrame({"id": range(100), "bin": pd.cut(np.arange(100), [-1, 49, 99])})
    classes = asp.split(table, asp.Sources("id"), stratify="bin").report.classes
    assert {name: rows["test"] for name, rows in classes.items()} == {
        "(-1, 49]": 10,
        "(49, 99]": 10,
    }
