"""Adopting published sides, exporting ours, and moving a folder."""

import json
import shutil
from functools import partial

import fsspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial import cKDTree

import astrosplit as asp
from astrosplit.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


@pytest.fixture
def adopt(split):
    return partial(split, command="adopt")


def stars(numbers):
    own = np.array(numbers)
    return pd.DataFrame({"name": [f"Gaia {i}" for i in own], "ra": 100 + own / 50, "dec": 10.0})


def test_adopted_sides_last_and_those_that_leak_are_conflicts(adopt, split, csv, partition_rows):
    train, test = (
        csv(stars(range(30)).to_dict(), "a.csv"),
        csv(stars(range(28, 40)).to_dict(), "b.csv"),
    )
    run = adopt("--train", train, "--test", test, "--id", "name")
    assert (run.status, run.report["excluded"]) == (0, {"conflict": 4})
    assert asp.load(run.out).ledger.show().test == "unknown"
    later = split(csv(stars(range(200)).to_dict()), "--previous", run.out).assignments.split
    assert [*later[:40]] == ["train"] * 28 + ["excluded"] * 2 + ["test"] * 10
    assert [*later[40:]] == [*asp.assign(stars(range(40, 200)).name, test=0.29)]
    assert split(csv(stars(range(35, 50)).to_dict()), "--append", out=run.out).report["rows"] == 57


def test_rows_that_have_no_side_get_none(tmp_path):
    table = stars(range(9)).assign(part=[0, 1, 2] * 3)
    sides = {"train": 0, "test": 1, "excluded": 2}
    report = asp.adopt(table, split_column="part", sides=sides, out=tmp_path)
    assert (report.excluded, [*asp.load(tmp_path).test.part]) == ({"unassigned": 3}, [1, 1, 1])


def test_real_published_sides_that_leak(data, adopt, audit):
    folder, sides = data / "tables/datasets/deepshadows", ("train", "validation", "test")
    run = adopt(*(w for side in sides for w in (f"--{side}", folder / f"{side}.csv.gz")))
    rows = pd.concat(pd.read_csv(folder / f"{side}.csv.gz").assign(side=side) for side in sides)
    ra, dec = np.radians([rows.ra, rows.dec])
    points = np.column_stack([np.cos(ra) * np.cos(dec), np.sin(ra) * np.cos(dec), np.sin(dec)])
    near, given = (
        cKDTree(points).query_ball_point(points, np.radians(1 / 3600)),
        rows.side.to_numpy(),
    )
    wanted = [
        own if len({*given[others]}) == 1 else "excluded"
        for own, others in zip(given, near, strict=True)
    ]
    assert [*run.assignments.split] == wanted
    assert audit(*(w for side in sides for w in (f"--{side}", run.out / side))).status == 0
    assert len(asp.export(run.out)) == 39_146


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet"])
@pytest.mark.parametrize(
    "links", ["--id name", "--radius 1arcsec", "--id name --radius 1arcsec", "--id name+dec"]
)
def test_an_export_is_adopted_with_the_same_sides(split, adopt, csv, tmp_path, links, suffix):
    rows = stars(range(60)).replace({"Gaia 5": "=1+1"} if "+" not in links else {})
    if "radius" in links:
        rows = pd.concat([rows, rows[:9].assign(name=lambda own: own.name + "b")])
    first, path = (
        split(csv(rows.to_dict("list")), *links.split(), "--balance"),
        tmp_path / f"sides.{suffix}",
    )
    assert CliRunner().invoke(app, ["export", str(first.out), "--out", str(path)]).exit_code == 0
    if suffix == "csv" and links.endswith(("name", "name --radius 1arcsec")):
        names = pd.read_csv(path).name
        assert len(names) == 60
        assert "Gaia 20" in {*names}
        assert not names.str.startswith("=").any()
    second = adopt(path, *links.split())
    assert second.status == 0, second.stderr
    assert [*asp.load(second.out).assign(rows)] == [*first.assignments.split]


def test_an_export_keeps_conflicts_out_and_needs_sources(tmp_path):
    asp.adopt(train=stars(range(9)), test=stars(range(8, 12)), id="name", out=tmp_path / "a")
    asp.adopt(asp.export(tmp_path / "a"), out=tmp_path / "b")
    assert [*asp.load(tmp_path / "b").assign(stars([7, 8, 9]))] == ["train", "excluded", "test"]
    asp.split(stars(range(9)), asp.Cut("ra", 100.1)).write(tmp_path / "c")
    with pytest.raises(asp.RequestError, match="does not hold out sources"):
        asp.export(tmp_path / "c")


def test_a_folder_moves_with_its_aliases_and_lineage(split, csv, tmp_path):
    rows = stars(range(40)).assign(flat=[f"f{i}" for i in range(40)])
    aliases = csv({"a": [f"Gaia {i}" for i in range(100, 120)], "b": "Gaia 99"}, "in/aliases.csv")
    lineage = csv({"product": rows.flat, "input": "lamp"}, "in/lineage.csv")
    keywords = csv("", "in/more.toml")
    flags = (
        "--aliases",
        aliases,
        "--lineage",
        lineage,
        "--calibrations",
        keywords,
        "--shared",
        "flat",
    )
    first = split(csv(rows.to_dict()), "--id", "name", *flags)
    assert str(tmp_path) not in (first.out / "recipe.toml").read_text()

    aliases.write_text(
        aliases.read_text() + "".join(f"Gaia {i},Gaia 119\n" for i in range(120, 140))
    )
    grown = split(csv(rows.to_dict()), "--previous", first.out)
    shutil.rmtree(tmp_path / "in")
    moved = shutil.move(grown.out, tmp_path / "far" / "away")
    later = stars(range(140)).assign(flat=lambda own: [f"f{i % 40}" for i in own.index])
    run = split(csv(later.to_dict()), out=moved)
    assert run.assignments.group[99:].nunique() == 1
    assert "lamp" in first.dependencies["flat"]["example"]
    assert run.dependencies["flat"]["status"] == "shared"
    assert not any("no --lineage" in own for own in run.report["not_checked"])


def test_tables_in_memory_are_kept_too(tmp_path):
    aliases = pd.DataFrame({"a": [f"Gaia {i}" for i in range(100, 120)], "b": "Gaia 1"})
    asp.split(stars(range(40)), asp.Sources("name", aliases=aliases)).write(tmp_path)
    assert len({*asp.split(stars(range(120)), recipe=tmp_path).groups[100:]}) == 1


@pytest.mark.parametrize("end", ["/0.parquet", "", "/*.parquet"])
@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_urls(split, tmp_path, scheme, end):
    url = f"{scheme}://{tmp_path}/nights"
    for number in range(2):
        with fsspec.open(f"{url}/{number}.parquet", "wb") as stream:
            stars(range(30 * number, 30 * number + 30)).to_parquet(stream)
    run, count = split(url + end, "--id", "name"), 1 if "0" in end else 2
    assert [*run.assignments.split] == [*asp.assign(stars(range(30 * count)).name)]
    assert run.assignments.file[0].endswith(f"{tmp_path}/nights/0.parquet")
    assert isinstance(asp.split(url + end, asp.Sources("name")).test, list) == (count > 1)
    assert split(f"{url}/absent.parquet", "--id", "name").refused("absent.parquet")
    assert split("nothing://a.parquet", "--id", "name").refused("nothing://a.parquet")


def test_json_is_all_that_is_printed(split, audit, csv):
    path = csv(stars(range(40)).to_dict())
    for run, status in (
        (split(path, "--id", "name", "--json"), 0),
        (audit("--train", path, "--test", path, "--json"), 1),
    ):
        assert (run.status, json.loads(run.stdout)) == (status, run.report)
        assert json.loads(asp.Report.of(run.report).to_json()) == run.report
