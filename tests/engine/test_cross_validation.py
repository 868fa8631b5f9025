import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import astrosplit as asp
from tests.engine.test_splitting import survey
from tests.oracles import position, separations

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


def disjoint(table, column, folds):
    return all(not set(table[column].iloc[a]) & set(table[column].iloc[b]) for a, b in folds)


def test_scikit_learn_searches_on_the_folds_and_cannot_memorise_stars():
    table = survey(0).dropna()
    features, folds = table[["ra", "dec"]], asp.folds(table, asp.Sources("star"), k=4)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=folds)
    search = pickle.loads(pickle.dumps(clone(search))).fit(features, table.kind)
    assert search.n_splits_ == 4
    assert search.best_score_ < 0.6
    assert cross_val_score(KNeighborsClassifier(1), features, table.kind, cv=4).mean() > 0.95
    with pytest.raises(asp.RequestError, match="made for"):
        cross_val_score(KNeighborsClassifier(), features[:50], table.kind[:50], cv=folds)


def test_folds_do_not_import_scikit_learn():
    code = "import sys, astrosplit as a; list(a.folds({'s': range(99)}, a.Sources('s')))"
    assert (
        subprocess.run([sys.executable, "-c", code + "; exit('sklearn' in sys.modules)"]).returncode
        == 0
    )


@pytest.mark.parametrize("stars", [50, 500])
def test_hashed_folds_stay_put_as_the_data_grow(stars):
    folds = asp.folds({"star": [*range(stars), None]}, asp.Sources("star"))
    for fold, (train, test) in enumerate(folds):
        assert test.tolist() == [i for i in range(stars) if position(str(i)) % 5 == fold]
        assert sorted([*train, *test]) == list(range(stars))


@pytest.mark.parametrize("salt", range(20))
def test_no_balanced_fold_is_empty(salt):
    groups = np.array([0, 0, 1, 2, 2, 2, 2, 3, 3])
    folds = asp.folds({"g": groups}, asp.Sources("g"), k=4, balance=True, salt=salt)
    assert sorted(set(groups[test]).pop() for _, test in folds) == [0, 1, 2, 3]


def test_stratified_folds_share_out_a_rare_class():
    star = np.repeat(np.arange(500), 3)
    kind = star < 10
    folds = asp.folds({"star": star, "kind": kind}, asp.Sources("star"), stratify="kind")
    assert [(len(test), kind[test].sum()) for _, test in folds] == [(300, 6)] * 5


def test_leave_one_instrument_out_and_keep_the_final_test_out():
    table = survey(0)
    folds = asp.folds(table, asp.Categories("site"))
    assert sorted("".join(set(table.site[test])) for _, test in folds) == list("ABCDE")
    assert all(len(train) + len(test) == len(table) for train, test in folds)
    inner = asp.folds(table, asp.Categories("site"), asp.Holdout("site", "E"))
    assert len(inner) == 4
    assert all(set(table.site[[*train, *test]]) == set("ABCD") for train, test in inner)


@pytest.mark.parametrize("window", [None, "10d"])
def test_time_windows(window):
    table = survey(3)
    folds = asp.folds(
        table, asp.Cut("mjd", test_from=60080.5, gap="3d", longitude=0), k=3, window=window
    )
    assert disjoint(table, "night", folds)
    tested = np.concatenate([test for _, test in folds])
    development = table.mjd < 60077.5
    assert sorted(tested) == list(table.index[development & (table.mjd >= table.mjd[tested].min())])
    for train, test in folds:
        start = table.night[test].min() + 0.5 - 3
        expected = (table.mjd < start) & (table.mjd >= (start - 10 if window else 0))
        assert train.tolist() == list(table.index[expected])
        assert abs(len(test) - development.sum() / 4) < 25


def test_crossed_folds_keep_every_rule_and_the_buffer():
    table = survey(4).dropna().reset_index()
    folds = asp.folds(
        table, asp.Sources("star"), asp.Categories("site"), asp.Cut("mjd"), buffer="3arcmin"
    )
    assert disjoint(table, "star", folds)
    assert disjoint(table, "site", folds)
    apart = separations(table.ra.to_numpy(), table.dec.to_numpy())
    for train, test in folds:
        assert table.mjd[train].max() < table.mjd[test].min()
        assert apart[np.ix_(train, test)].min() > 3 / 60


@pytest.mark.parametrize(
    ("flags", "column"),
    [
        ("--id star", "star"),
        ("--id star --stratify kind", "star"),
        ("--future", "night"),
        ("--hold-out ccd=0", "ccd"),
    ],
)
def test_the_fold_column_covers_the_development_rows(csv, split, flags, column):
    table = survey(5)
    found = split(csv(table.to_csv()), *flags.split(), "--folds", 4).assignments
    assert (found.fold.notna() == (found.split == "train")).all()
    assert set(found.fold.dropna()) == {0, 1, 2, 3}
    assert found.fold.groupby(table[column]).nunique().max() == 1
