import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import labels, position, side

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


def test_equal_groups_fill_arcs_of_the_hash_order():
    ids = sorted(range(100), key=lambda i: position(str(i)))
    result = asp.split({"id": ids}, asp.Sources("id"), validation=0.1, balance=True)
    circle = "".join(label[1] for label in labels(result))
    assert "e" * 20 + "a" * 10 + "r" * 70 in circle * 2


@given(st.integers(0, 2**32))
def test_a_share_is_off_by_at_most_one_key(seed):
    sizes = np.random.default_rng(seed).geometric(0.05, 200)
    ids = np.repeat(np.arange(200), sizes)
    result = asp.split({"id": ids}, asp.Sources("id"), validation=0.1, balance=True)
    for name, share in (("test", 0.2), ("validation", 0.1)):
        assert abs((result.labels == name).sum() - share * len(ids)) <= sizes.max()


@pytest.mark.parametrize("options", [{"balance": True}, {"stratify": "kind"}], ids=str)
def test_a_key_has_the_same_chance_whatever_its_size(options):
    rng = np.random.default_rng(0)
    sizes = np.sort(np.exp(rng.uniform(0, np.log(200), 300)).astype(int))
    table = {
        "id": np.repeat(np.arange(300), sizes),
        "kind": np.repeat(rng.permutation(300) % 30, sizes),
    }
    firsts = np.cumsum(sizes) - sizes
    draws = (asp.split(table, asp.Sources("id"), salt=salt, **options) for salt in range(200))
    chance = np.mean([(own.labels == "test")[firsts] for own in draws], axis=0)
    assert np.allclose(chance.reshape(5, 60).mean(axis=1), 0.2, atol=0.015)
    assert 0.1 < chance.min() < chance.max() < 0.32


def test_newcomers_take_their_plain_hash(tmp_path):
    first = asp.split({"id": range(100)}, asp.Sources("id"), balance=True)
    first.write(tmp_path / "a", html=False)
    ids = [*first.train["id"] * 20, *range(100, 300)]
    later = asp.split({"id": ids}, previous=tmp_path / "a")
    assert labels(later) == ["train"] * 1600 + [side(str(i)) for i in range(100, 300)]


def test_a_badly_missed_share_is_named():
    with pytest.warns(asp.AstrosplitWarning, match=r"test has (4|96)% of the rows, not 20%"):
        asp.split({"id": [1] * 96 + [2] * 4}, asp.Sources("id"), balance=True)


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
    rarest = pd.Series(kind).groupby(group).transform("max")
    shares = pd.crosstab(rarest, np.asarray(result.labels), normalize="index")
    assert (
        abs(shares[["validation", "test"]] - [0.1, 0.2]).mul(rarest.value_counts(), axis=0)
        <= np.bincount(group).max()
    ).all(axis=None)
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
