"""What a release owes to the rows of earlier ones, on tables small enough to check by eye."""

import itertools

import pandas as pd
import pytest

import astrosplit as asp
from tests.oracles import ids_on_sides, outcomes, side

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

IDS = dict(zip(("train", "validation", "test"), ids_on_sides(20, validation="0.2"), strict=True))
PAIRS = list(itertools.product(IDS, repeat=2))


@pytest.fixture
def release(csv, tmp_path):
    """Splits the next release, and gives the outcomes of `rows`.

    A row is the side that its new id hashes to, and its columns. It lies far from the others and
    has a flat of its own, unless they say otherwise. One more row on each side keeps it filled.
    """
    unused, numbers = {name: iter(ids) for name, ids in IDS.items()}, itertools.count()

    def run(*rows, **options):
        number, table = next(numbers), []
        for name, columns in [*rows, *((name, {}) for name in IDS)]:
            star = next(unused[name])
            row = {"id": star, "ra": 2 * star, "dec": 5.0, "flat": f"f{star}", "frame": f"e{star}"}
            table.append(row | columns)
        path = csv(pd.DataFrame(table).to_csv(index=False), f"{number}.csv")
        if number:
            result = asp.split(path, previous=tmp_path / f"{number - 1}", all_new=True, **options)
        else:
            result = asp.split(path, asp.Sources("id", trust_id=True), validation=0.2, **options)
        result.write(tmp_path / f"{number}", html=False, labels_only=True)
        return outcomes(result)[: len(rows)]

    return run


def at(dec):
    return {"ra": 300.0, "dec": dec}


def test_a_newcomer_near_a_remembered_row_of_another_side_is_excluded(release, partition_rows):
    release(*((old, at(3 * i)) for i, (old, _) in enumerate(PAIRS)), buffer="1deg")
    release()
    found = release(*((new, at(3 * i + 0.9)) for i, (_, new) in enumerate(PAIRS)))
    assert found == [new if new == old else "buffer" for old, new in PAIRS]


def test_a_newcomer_that_shares_a_flat_across_the_test_is_excluded(release, partition_rows):
    release(*((old, {"flat": f"shared{i}"}) for i, (old, _) in enumerate(PAIRS)), purge="flat")
    release()
    found = release(*((new, {"flat": f"shared{i}"}) for i, (_, new) in enumerate(PAIRS)))
    assert found == [new if (new == "test") == (old == "test") else "purged" for old, new in PAIRS]


def test_a_row_that_was_excluded_excludes_no_newcomer(release, partition_rows):
    rows = ("test", at(0)), ("train", at(0.9) | {"flat": "a"})
    assert release(*rows, buffer="1deg", purge="flat") == ["test", "buffer"]
    assert release(("test", at(1.8) | {"flat": "a"})) == ["test"]


@pytest.mark.parametrize(
    ("option", "shared", "expected"),
    [
        ({"purge": "flat"}, {"flat": "a"}, ["train", "validation", "purged"]),
        ({"buffer": "1deg"}, at(0), ["buffer", "validation", "buffer"]),
    ],
    ids=["purge", "buffer"],
)
def test_after_a_fresh_test_the_old_test_counts_as_validation(
    release, partition_rows, option, shared, expected
):
    release(("test", shared), **option)
    assert release(*((name, shared) for name in IDS), fresh_test=True) == expected


def test_a_new_validation_share_moves_the_remembered_rows_on_a_side(release, partition_rows):
    """The row that a buffer excluded stays on none."""
    moving = next(
        i
        for i in range(500, 999)
        if side(str(i), validation="1/3") != side(str(i), validation="0.2")
    )
    first = (
        ("train", at(0) | {"id": moving}),
        ("train", at(10) | {"id": moving}),
        ("test", at(10.9)),
    )
    assert release(*first, buffer="1deg") == ["train", "buffer", "test"]
    second = ("validation", at(0.9)), ("test", at(9.1))
    assert release(*second, validation="1/3") == ["validation", "test"]


def test_after_a_fresh_test_crossed_rules_must_agree_on_validation(csv, tmp_path, partition_rows):
    train, _, test = ids_on_sides(2)
    days = {
        name: [d + 0.5 for d in range(60000, 60030) if side(f"86400s:{d}") == name]
        for name in ("train", "test")
    }
    first = {"id": [train[0], test[0]], "mjd": [days["train"][0], days["test"][0]]}
    asp.split(csv(first), asp.Sources("id"), asp.Periods("1d")).write(tmp_path / "1", html=False)
    second = {
        "id": [*first["id"], *first["id"], test[1]],
        "mjd": [*first["mjd"], *first["mjd"][::-1], days["test"][1]],
    }
    result = asp.split(csv(second, "second.csv"), previous=tmp_path / "1", fresh_test=True)
    assert outcomes(result) == ["train", "validation", "crossed", "crossed", "test"]


BUILT_FROM = pytest.mark.parametrize(
    ("old", "new"),
    [({"frame": "raw"}, {"flat": "master"}), ({"flat": "master"}, {"frame": "raw"})],
    ids=["flat from a test frame", "frame in a test flat"],
)


def lineage(csv, *pairs):
    lines = "".join(f"{product},{made_of}\n" for product, made_of in pairs)
    return {"lineage": csv(f"product,input\n{lines}", "lineage.csv"), "obs_id": "frame"}


@BUILT_FROM
def test_a_purge_follows_the_lineage_within_a_release(release, csv, partition_rows, old, new):
    rows = ("test", old), ("train", new), ("validation", new)
    found = release(*rows, purge="flat", **lineage(csv, ("master", "raw")))
    assert found == ["test", "purged", "purged"]


@BUILT_FROM
def test_a_purge_follows_the_lineage_into_earlier_releases(release, csv, partition_rows, old, new):
    traced, pairs = ("train", {"flat": "other"}), [("master", "raw"), ("other", "lamp")]
    release(("test", old), traced, purge="flat", **lineage(csv, *pairs))
    assert release(("train", new), traced) == ["purged", "train"]


@BUILT_FROM
def test_a_purge_does_so_if_one_release_has_no_traced_flat(release, csv, partition_rows, old, new):
    release(("test", old), purge="flat", **lineage(csv, ("master", "raw")))
    assert release(("train", new)) == ["purged"]


def test_a_purge_does_so_if_the_lineage_grows(release, csv, partition_rows):
    traced = "train", {"flat": "other"}
    release(("test", {"frame": "raw"}), traced, purge="flat", **lineage(csv, ("other", "lamp")))
    grown = lineage(csv, ("other", "lamp"), ("master", "raw"))
    assert release(("train", {"flat": "master"}), **grown) == ["purged"]


@BUILT_FROM
def test_together_follows_the_lineage_into_earlier_releases(release, csv, old, new):
    traced, pairs = ("train", {"flat": "other"}), [("master", "raw"), ("other", "lamp")]
    release(("test", old), traced, together="flat", **lineage(csv, *pairs))
    assert release(("train", new), traced) == ["test", "train"]
