"""Rows that are appended batch by batch, and the questions that a pipeline asks of them."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock, Timeout
from hypothesis import assume, given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit.api.result import as_labels
from astrosplit.engine.gather import open_inputs
from astrosplit.engine.run import ask_sides
from astrosplit.engine.scan import ScanOptions
from astrosplit.output.previous import open_split
from astrosplit.output.recipe_file import read_recipe
from tests import reference
from tests.engine.test_reference import RECIPES, SEEDS, arguments, examples, field, records
from tests.oracles import ARCSEC, outcomes, same_partition
from tests.pictures import noise, save

pytestmark = [
    pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
ROOT, BY_STAR, ON_SKY = (
    Path(__file__).parents[2],
    asp.Sources("star"),
    asp.Sources(radius="1arcsec"),
)


def night(number, stars=range(40), **more):
    star = np.array(stars)
    columns = {
        "star": star,
        "ra": 100 + star / 100,
        "dec": 30 + star / 100,
        "mjd": 60000.0 + number,
    }
    return pd.DataFrame(columns | more)


def append(rows, out, *rules, **options):
    return asp.split(rows, *rules, previous=out, append=True, **options).write(out, html=False)


def rows_in(out):
    stored, sides = asp.load(out), []
    for side in (
        own for own in ("train", "validation", "test") if stored.report["sides"][own]["rows"]
    ):
        sides.append(pd.concat(getattr(stored, side)).assign(side=side, group=stored.groups(side)))
    return pd.concat(sides, ignore_index=True)


def files_in(out):
    names = (own for own in out.rglob("*") if own.is_file() and own.name != "lock")
    return {str(own.relative_to(out)): own.read_bytes() for own in names}


@pytest.mark.parametrize("name", RECIPES)
@examples(0.04)
@given(data=st.data(), seed=SEEDS)
def test_batches_get_the_sides_that_releases_would(name, tmp_path_factory, data, seed):
    recipe, folder = data.draw(RECIPES[name]), tmp_path_factory.mktemp("batches")
    recipe, rng = reference.Recipe(**vars(recipe) | {"folds": None}), np.random.default_rng(seed)
    sky, (rules, options) = field(rng), arguments(recipe, folder)
    expected, out, said = reference.NO_RELEASE, folder / "out", []
    for rows in np.split(np.arange(len(sky)), [70, 72, 100, 130, 190]):
        table = sky.iloc[rows]
        expected = reference.split(records(table), recipe, expected)
        if said:
            labels = [own if own in reference.SIDES else "excluded" for own in expected.outcomes]
            assert list(asp.load(out).assign(table)) == labels
        report = append(table, out, *rules, **options)
        rules, options, said = (), {}, said + expected.outcomes
    stored = pd.read_parquet(out / "assignments.parquet")
    assert list(stored.reason.fillna(stored.split)) == said
    assert report.rows == sum(own.rows for own in report.sides.values()) == len(sky)
    if sources := next((own for own in recipe.rules if isinstance(own, reference.Sources)), None):
        group_of = {r["frame"]: g for g in expected.memory[sources] for r in g.rows}
        kept = [f for f, own in zip(sky.frame, said, strict=True) if own in reference.SIDES]
        rows = rows_in(out)
        assert {*rows.frame} == {f for f in kept if group_of[f].side != "conflict"}
        assert same_partition(rows.group, [id(group_of[f]) for f in rows.frame])
        for side, own in rows.groupby("side"):
            assert (report.sides[side].rows, report.sides[side].groups) == (
                len(own),
                own.group.nunique(),
            )


@pytest.mark.parametrize(
    "rule",
    [
        asp.Sources("star"),
        asp.Sources(extent="size", extent_unit="arcsec", motion=False),
        asp.Periods("3d", gap="1d"),
    ],
    ids=["twins", "extents", "gaps"],
)
@examples(0.05)
@given(seed=SEEDS)
def test_the_index_gives_what_the_whole_memory_gives(rule, tmp_path_factory, seed):
    rng, out = np.random.default_rng(seed), tmp_path_factory.mktemp("index")
    sky = field(rng).drop(columns=["pmra", "pmdec", "ref_epoch"])
    sky["size"] = rng.lognormal(-1, 1.3, len(sky))
    for number, rows in enumerate(np.split(np.arange(len(sky)), [30, 60, 70, 100, 130, 190])):
        if number:
            recipe, memory = open_split(out)
            whole = ask_sides(open_inputs([sky.iloc[rows]], recipe, ScanOptions()), recipe, memory)
            assert [*asp.load(out).assign(sky.iloc[rows])] == [*as_labels(whole.outcomes[0])]
        with suppress(asp.DataError):  # too many twins
            append(sky.iloc[rows], out, rule, test=0.4)
        assume((out / "recipe.toml").exists())


def test_real_alerts_go_in_night_by_night(data, split, tmp_path):
    alerts = pd.read_parquet(data / "detections/ztf_fink_alerts_flat.parquet")
    out, flags = tmp_path / "out", ["--id", "objectId"]
    for number, rows in alerts.groupby(np.floor(alerts.jd)):
        rows.to_parquet(path := tmp_path / f"{number:.0f}.parquet", index=False)
        run, flags = split(path, *flags, "--append", out=out), []
        assert run.status == 0, run.stderr
    rows = rows_in(out)
    assert run.report["batches"] >= 32
    assert len(rows) == len(run.assignments) == len(alerts)
    assert list(rows.side) == list(asp.assign(rows.objectId))
    assert run.report["groups"] == rows.group.nunique() == 155
    whole = split(data / "detections/ztf_fink_alerts_flat.parquet", "--id", "objectId")
    assert run.report["sides"] == whole.report["sides"]
    for name, own in whole.dependencies.items():
        counted = ("status", "values", "test_rows_exposed", "rows_without_value")
        assert [run.dependencies[name][k] for k in counted] == [own[k] for k in counted]


def test_earlier_files_stay_and_the_same_rows_again_change_nothing(split, csv, tmp_path):
    out, paths = tmp_path / "out", [csv(night(i).to_dict(), f"n{i}.csv") for i in range(3)]
    split(paths[0], "--id", "star", "--append", out=out)
    first = (out / "train/n0.csv").stat().st_ino
    split(paths[1], "--append", out=out)
    before = files_in(out)
    night(1)[::-1].to_parquet(tmp_path / "renamed.parquet")
    for again in (paths[1], tmp_path / "renamed.parquet", csv("star,ra,dec,mjd\n", "cloudy.csv")):
        run = split(again, "--append", out=out)
        assert (run.status, files_in(out)) == (0, before)
        assert "Nothing was changed" in run.stdout
    assert split(*paths, "--append", out=out).report["rows"] == 120
    assert (out / "train/n0.csv").stat().st_ino == first
    assert sorted(os.listdir(out / "test")) == ["n0.csv", "n1.csv", "n2.csv"]


def test_a_name_that_is_used_every_night_loses_no_rows(split, csv, tmp_path):
    for number in range(3):
        path = csv(night(number).to_dict(), "tonight.csv")
        run = split(path, "--id", "star", "--append", out=tmp_path / "out")
    assert run.assignments.file.nunique() == 3
    assert sum(len(pd.read_csv(own)) for own in run.out.glob("t*/*.csv")) == 120


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        (night(1).drop(columns="star"), ["--append"], "'star'"),
        (night(1).drop(columns=["ra", "dec"]), ["--append"], "has no ra"),
        (night(1).assign(star=[f"ZTF{i}a" for i in range(40)]), ["--append"], "--aliases"),
        (
            night(1).assign(star=[f"ZTF{i}a" for i in range(40)], dec=5),
            ["--append"],
            "plain numbers",
        ),
        (night(1).assign(ra=lambda own: own.ra / 15, star=range(50, 90)), ["--append"], "in hours"),
        (pd.concat([night(0), night(1)]), ["--append"], "first 40 rows"),
        (night(1), [], "--append"),
        (night(1), ["--append", "--fresh-test"], "would move rows"),
    ],
)
def test_a_night_that_does_not_fit_is_refused(split, csv, tmp_path, rows, flags, words):
    out = tmp_path / "out"
    split(csv(night(0).to_dict()), "--id", "star", "--append", out=out)
    before = files_in(out)
    split(csv(rows.to_dict("list")), *flags, out=out).refused(words)
    assert files_in(out) == before


def test_pictures_are_appended_and_their_later_copies_follow_them(split, tmp_path):
    out, pixels = tmp_path / "out", noise(30)
    flags = "--from-name", "{star}.png", "--id", "star", "--append"
    for number, own in enumerate(pixels):
        save(tmp_path / f"a/dwarf/{number}.png", own)
        save(tmp_path / f"b/dwarf/{number + 100}.png", np.rot90(own))
    for name in "aba":
        assert split(tmp_path / name, *flags, out=out).status == 0
    test = [int(path.stem) for path in asp.load(out).test]
    assert len(test) == 2 * len({own % 100 for own in test}) > 0
    assert len([*out.glob("*/dwarf/*.png")]) == 60


def test_a_column_in_another_unit_is_refused(tmp_path):
    from astropy.table import Table

    append(Table.from_pandas(night(0, flux=1.0), units={"flux": "mJy"}), tmp_path, BY_STAR)
    with pytest.raises(asp.ColumnError, match=r"'flux' is in Jy .* mJy"):
        append(Table.from_pandas(night(1, flux=1.0), units={"flux": "Jy"}), tmp_path)


def test_the_first_night_may_lack_a_side_but_no_column(tmp_path):
    report = append(night(0, camera="a"), tmp_path / "a", asp.Holdout("camera", "b"))
    assert "The test has no rows yet." in report.findings
    assert append(night(1, camera="b"), tmp_path / "a").sides["test"].rows == 40
    with pytest.raises(asp.ColumnError, match="stra"):
        append(night(0), tmp_path / "b", asp.Sources("stra", "1arcsec"))


def test_old_rows_that_become_conflicts_are_listed_and_left_out(tmp_path):
    rule, names = asp.Sources("star", "1arcsec"), np.arange(60)
    sky = pd.DataFrame({"star": names, "ra": 100 + names / 10, "dec": 30.0})
    append(sky, tmp_path, rule)
    before = rows_in(tmp_path)
    a, b = (before[before.side == side].iloc[3] for side in ("train", "test"))
    report = append({"star": [a.star], "ra": [b.ra], "dec": [b.dec]}, tmp_path)
    assert report.excluded == {"conflict": 3}
    assert sorted(pd.read_parquet(tmp_path / "conflicts.parquet").row) == sorted([a.star, b.star])
    assert {*rows_in(tmp_path).star} == {*names} - {a.star, b.star}
    assert list(asp.load(tmp_path).assign({"ra": a.ra, "dec": a.dec, "star": 99})) == ["excluded"]


def test_the_report_counts_what_earlier_batches_trained_on(tmp_path):
    sides = np.asarray(asp.assign(np.arange(40)))
    train, test = (np.flatnonzero(sides == side) for side in ("train", "test"))
    for name, order in {"a": (train, test), "b": (test, train)}.items():
        for number, stars in enumerate(order):
            flats = [f"f{i % 2}" if i < 4 else f"own{star}" for i, star in enumerate(stars)]
            report = append(
                night(number, stars, flat=flats), tmp_path / name, BY_STAR, shared="flat"
            )
        (flat,) = (own for own in report.dependencies if own.name == "flat")
        assert (flat.status, flat.test_rows_exposed, flat.values) == ("shared", 4, 34)
    rules = asp.Sources("star", report_only=True), asp.Cut("mjd", 60001)
    append(night(0), tmp_path / "c", *rules)
    assert append(night(1, range(30, 50)), tmp_path / "c").leaks.test_rows == 10


@pytest.mark.parametrize("name", ["format_1", "format_2", "format_2_in_parts"])
def test_a_folder_of_an_earlier_version_takes_batches(name, tmp_path):
    out = Path(shutil.copytree(ROOT / "tests/output/earlier" / name, tmp_path / "out"))
    survey, before = pd.read_csv(ROOT / "tests/output/earlier/survey.csv"), asp.load(out)
    sides, rows = list(before.assign(survey)), before.report["rows"]
    result = asp.split(survey.assign(again=1), previous=out, append=True)
    assert result.write(out).rows == rows + len(survey)
    assert list(result.labels) == list(asp.load(out).assign(survey)) == sides
    assert len(pd.read_parquet(out / "assignments.parquet")) == rows + len(survey)
    assert sum(map(len, asp.load(out).train)) == asp.load(out).report["sides"]["train"]["rows"]


def test_a_release_can_follow_appended_batches(tmp_path):
    for number in range(9):  # enough for segments to merge
        append(night(number, range(10 * number, 10 * number + 30)), tmp_path / "a", ON_SKY)
    rows = rows_in(tmp_path / "a")
    assert len(os.listdir(tmp_path / "a/memory")) < 9
    result = asp.split(rows, previous=tmp_path / "a")
    assert list(result.labels) == list(rows.side)
    result.write(tmp_path / "b")
    assert asp.diff(tmp_path / "a", tmp_path / "b").rules["sources"].kept == 110
    assert asp.explain(tmp_path / "a", (rows.ra[0], rows.dec[0])).side == rows.side[0]


def in_child(work):
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("appended", [True, False], ids=["appended", "written whole"])
def test_a_night_that_is_killed_at_any_step_and_retried_counts_once(tmp_path, appended):
    asp.split(night(0), BY_STAR, append=appended).write(tmp_path / "start", html=False)
    changes = ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir")
    for step in itertools.count(step=5):
        out = Path(shutil.copytree(tmp_path / "start", tmp_path / str(step)))

        def die(out=out, calls=itertools.count(-step)):  # noqa: B008
            sys.addaudithook(lambda e, _: e in changes and next(calls) == 0 and os._exit(9))
            append(night(1), out)

        status = in_child(die)()
        assert append(night(1), out).rows == 80
        assert len(pd.read_parquet(out / "assignments.parquet")) == 80
        assert len(rows_in(out).drop_duplicates(["star", "mjd"])) == 80
        if status == 0:
            break
    assert step > 30


def test_nights_from_several_processes_at_once_are_all_kept(tmp_path):
    append(night(0), tmp_path / "warm", ON_SKY)
    out, shifts = tmp_path / "out", [0, 1, 2, 3, 3]
    nights = [night(i).assign(dec=night(i).dec + 0.2 * i * ARCSEC) for i in shifts]
    waits = [in_child(lambda own=own: append(own, out, ON_SKY)) for own in nights]
    assert [wait() for wait in waits] == [0] * 5
    rows = rows_in(out)
    assert len(rows) == 160
    assert {*rows.groupby("star").side.nunique()} == {1}


def test_no_other_night_lands_while_a_night_reads_the_folder(tmp_path, monkeypatch):
    def read_late(folder):
        with pytest.raises(Timeout):
            FileLock(folder / ".astrosplit/lock").acquire(timeout=0)
        reads.append(folder)
        return read_recipe(folder)

    reads = []
    append(night(0), tmp_path, ON_SKY)
    monkeypatch.setattr("astrosplit.output.previous.read_recipe", read_late)
    assert append(night(1), tmp_path).rows == 80
    assert len(reads) >= 2


def test_sides_that_were_read_are_never_contradicted_in_silence(tmp_path):
    append(night(0), tmp_path, BY_STAR, balance=True, test=0.5)
    result = asp.split(night(1), BY_STAR, test=0.5, append=True)
    assert len(result.train)
    with pytest.raises(asp.OutputError, match="previous="):
        result.write(tmp_path)
    unread = asp.split(night(1), BY_STAR, test=0.5)
    unread.write(tmp_path, append=True)
    assert len(unread.test) == 20


def test_the_ledger_goes_on_and_stays_short(tmp_path):
    for number in range(3):
        append(night(number), tmp_path, BY_STAR)
    assert len(asp.load(tmp_path).test) == 3
    append(night(3), tmp_path)
    events = [
        json.loads(own)["event"] for own in (tmp_path / "ledger.jsonl").read_text().splitlines()
    ]
    assert events == ["split", "access", "split"]


@pytest.mark.parametrize(
    "rule",
    [ON_SKY, BY_STAR, asp.Sources("star", "2arcsec"), asp.Sources("star", trust_id=True)],
    ids=["sky", "id", "both", "trusted id"],
)
@pytest.mark.parametrize("appended", [True, False])
def test_one_alert_gets_the_side_that_a_release_gives_it(rule, appended, tmp_path):
    rng = np.random.default_rng(3)
    sky = pd.DataFrame(
        np.add(rng.uniform(0, 60 * ARCSEC, (360, 2)), [200, -40]), columns=["ra", "dec"]
    )
    sky["star"] = [f"ZTF{i}a" for i in range(300)] + [*rng.choice(["ZTF7a", "ztf_8a", "new"], 60)]
    sky.loc[:299, "ra"] += 0.02 * (np.arange(300) % 6)
    for rows in np.split(np.arange(300), 3 if appended else 1):
        result = asp.split(
            sky.iloc[rows],
            rule,
            previous=tmp_path if appended else None,
            append=appended,
            salt="s",
            test=0.4,
        )
        result.write(tmp_path, html=False)
    stored, found = asp.load(tmp_path), []
    for alert in sky[280:].to_dict("records"):
        later = asp.split(pd.DataFrame([alert]), previous=tmp_path, append=True)
        found.append(*stored.assign(alert | {"cutout": {"data": b""}}))
        assert found[-1] == later.labels[0], (alert, outcomes(later))
    assert {"train", "test"} <= {*found}


def test_assign_is_safe_in_threads_and_forks_and_follows_later_batches(tmp_path):
    append(night(0), tmp_path, BY_STAR, balance=True, test=0.5)
    stored, rows = asp.load(tmp_path), rows_in(tmp_path)
    alerts = rows[["star", "ra", "dec"]].to_dict("records")

    def ask(_=None):
        assert [stored.assign(own)[0] for own in alerts] == [*stored.assign(rows)] == [*rows.side]

    with ThreadPoolExecutor(4) as pool:
        [*pool.map(ask, range(8))]
    assert in_child(ask)() == 0
    star = next(own for own in range(50, 99) if asp.assign(own, test=0.5) == "train")
    twin = {"star": star, "ra": 5.0, "dec": 5.0}
    assert stored.assign(twin)[0] == "train"
    append(
        rows[rows.side == "test"].assign(ra=lambda own: own.ra - own.ra.iloc[0] + 5, dec=5),
        tmp_path,
    )
    assert stored.assign(twin)[0] == "excluded"


def test_a_damaged_index_is_refused(tmp_path):
    append(night(0), tmp_path, BY_STAR)
    segment = min((tmp_path / "memory").iterdir())
    segment.write_bytes(segment.read_bytes()[:-9])
    with pytest.raises(asp.FileError, match="damaged"):
        append(night(1), tmp_path)


def test_snakemake_reruns_a_rule_and_the_memory_survives(tmp_path):
    pytest.importorskip("snakemake")
    (tmp_path / "nights").mkdir()
    for number in range(2):
        night(number).to_parquet(tmp_path / f"nights/{number}.parquet")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "examples/Snakefile", "--cores", "2"]
    for flags in ([], ["--forcerun", "reports/0.json"]):
        subprocess.run(
            [*command, *flags], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )
    report = json.loads((tmp_path / "reports/0.json").read_text())
    assert (report["rows"], report["batches"], len(rows_in(tmp_path / "split"))) == (80, 2, 80)
    assert "Nothing was changed" in report["findings"][0]
