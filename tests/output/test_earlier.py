"""Folders that release 0.2.0 wrote still open, and what they remember still binds."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import astrosplit as asp
from tests import reference
from tests.engine.test_reference import records
from tests.oracles import outcomes
from tests.partitioning import partitions_of, ran_in_partitions
from tests.reference import SIDES, Recipe, Sources
from tests.releases.test_releases import command

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

STORED = Path(__file__).with_name("earlier") / "release_0_2_0"


def read(name):
    return pd.read_csv(STORED / f"{name}.csv")


def pairs(name):
    return tuple(read(name).itertuples(index=False, name=None))


def recipe(*links, **options):
    return Recipe((Sources(*links),), "0.3", "0.2", **options)


# These hold second.csv, split after first.csv. The reference splitter knows what they must give.
PURGE = {"purge": "flat", "lineage": pairs("lineage")}
CHAINS = {
    "motions": recipe((), 1),
    "buffer": recipe(("star",), buffer=5),
    "purge": recipe(("star",), **PURGE),
    "conflicts": recipe(("star", "other"), 1),
    "aliases": recipe(("star",), 0, pairs("aliases")),
    "in_parts": recipe(("star", "other"), 1, pairs("aliases"), buffer=5, **PURGE),
}
# These hold one split. The values of each of their columns must keep their sides.
KEPT = {
    "stratified": ["star"],
    "crossed": ["night", "camera"],
    "twins": ["star"],
    "ledger": ["star"],
}
FOLDERS = [*CHAINS, *KEPT]


def inputs(name):
    """The files of the rows in the folder, and of further rows."""
    return ("twins", "twins_further") if name == "twins" else ("second", "further")


def restore(name, place):
    """A copy, as if it had been written in `place`."""
    folder = shutil.copytree(STORED / name, place / "stored")
    for table in ("aliases.csv", "lineage.csv"):
        shutil.copy(STORED / table, place)
    listed = json.loads((folder / ".astrosplit/files.json").read_text())
    for file in ("recipe.toml", "report.json"):
        content = (folder / file).read_text().replace("/survey/", f"{place.as_posix()}/").encode()
        listed["files"][file] = (folder / file).write_bytes(content)
    (folder / ".astrosplit/files.json").write_text(json.dumps(listed))
    return folder


def stored_outcomes(name):
    assignments = pd.read_parquet(STORED / name / "assignments.parquet").astype(object)
    return assignments.reason.where(assignments.reason.notna(), assignments.split)


def replayed(name, *tables):
    release = reference.NO_RELEASE
    for table in (read("first"), read("second"), *tables):
        release = reference.split(records(table), CHAINS[name], release)
    return release.outcomes


def as_sides(found):
    return [outcome if outcome in SIDES else "excluded" for outcome in found]


def assert_bound(name, table, sides):
    """`sides` are those that the rows of `table` got after the stored folder."""
    if name in CHAINS:
        assert sides == as_sides(replayed(name, table))
        return
    before = read(inputs(name)[0]).assign(side=stored_outcomes(name))
    before = before[before.side.isin(SIDES)]
    sides, known = pd.Series(sides), []
    for column in KEPT[name]:
        known.append(table[column].map(dict(zip(before[column], before.side, strict=True))))
        assert ((sides == known[-1]) | (sides == "excluded") | known[-1].isna()).all()
    bound = pd.concat(known, axis=1).eq(known[0], axis=0).all(axis=1) & known[0].notna()
    if name == "twins":  # one of the two may be excluded
        bound &= ~table.star.isin(before.star[before.duplicated("ra", keep=False)])
    assert bound.sum() >= 8
    assert list(sides[bound]) == list(known[0][bound])


@pytest.mark.parametrize("name", FOLDERS)
def test_it_opens_whole(name, tmp_path):
    folder, rows, was = restore(name, tmp_path), read(inputs(name)[0]), stored_outcomes(name)
    stored = asp.load(folder)
    if name in CHAINS:
        assert list(was) == replayed(name)
    for side in (side for side in SIDES if side in set(was)):
        assert list(getattr(stored, side).frame) == list(rows.frame[was == side])
        assert stored.report["sides"][side]["rows"] == (was == side).sum()
    for i in rows.dropna(subset=["star", "ra"]).groupby(was).head(2).index:
        what = (rows.ra[i], rows.dec[i]) if name == "motions" else rows.star[i]
        if was[i] in (*SIDES, "conflict"):
            assert asp.explain(folder, rows.camera[i] if name == "crossed" else what).side == was[i]
    same = asp.diff(folder, folder)
    assert not same.changed
    assert min(change.kept for change in same.rules.values()) >= 5
    shown = json.loads(command("ledger", "show", folder, "--json").stdout)
    assert [event["event"] for event in shown["events"]].count("split") == 1 + (name in CHAINS)
    for table in map(read, inputs(name)):
        assert_bound(name, table, list(stored.assign(table)))


@pytest.mark.parametrize("partition_rows", [None, 30], ids=["in memory", "in partitions"])
@pytest.mark.parametrize("further", [False, True], ids=["same rows", "further rows"])
@pytest.mark.parametrize("name", FOLDERS)
def test_it_is_continued(name, further, partition_rows, tmp_path):
    folder, file = restore(name, tmp_path), inputs(name)[further]
    table, events = read(file), asp.load(folder).ledger.show().events
    with partitions_of(partition_rows):
        result = asp.split(STORED / f"{file}.csv", previous=folder)
        result.write(folder, html=False)
    assert ran_in_partitions(result) == bool(partition_rows)
    assert_bound(name, table, as_sides(outcomes(result)))
    if name in CHAINS:
        assert outcomes(result) == replayed(name, table)

    # The folder that took its place has lost nothing.
    change = asp.diff(restore(name, tmp_path / "before"), folder)
    assert not change.changed
    assert not any(own.forgotten for own in change.rules.values())
    assert asp.load(folder).ledger.show().events[: len(events)] == events
    if name in CHAINS:
        first = read("first")
        assert list(asp.load(folder).assign(first)) == as_sides(replayed(name, table, first))


def test_a_stored_ledger_means_what_it_meant(tmp_path):
    folder = restore("ledger", tmp_path)
    shown = json.loads(command("ledger", "show", folder, "--json").stdout)
    assert (shown["test"], shown["looks"], shown["selected"]) == ("opened", 2, "B")
    assert [
        (e["model"], e["on"], e["loss"], e["role"], e["meets_tolerance"])
        for e in shown["evaluations"]
    ] == [
        ("A", "validation", 1.5, "tuning", False),
        ("B", "validation", 0.25, "tuning", True),
        ("B", "test", 1.5, "final", False),
    ]
    assert (shown["final"]["model"], shown["final"]["loss"]) == ("B", 1.5)
    asp.load(folder).ledger.fit("C")
    assert asp.load(folder).ledger.show().test == "spent"


@pytest.mark.parametrize("name", FOLDERS)
def test_it_takes_a_score_and_gives_a_paragraph(name, tmp_path):
    stored = asp.load(restore(name, tmp_path))
    rows = (stored_outcomes(name) == "train").sum()
    score = stored.ledger.evaluate("Z", "train", {"target": [1] * rows, "prediction": [3] * rows})
    assert (score["loss"] in (2, 4), len(stored.groups("train"))) == (True, rows)
    assert f"The training set has {rows} rows" in stored.ledger.methods()
