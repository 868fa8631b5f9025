"""On a real cluster of two worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import pandas as pd
import pytest

import astrosplit as asp
from tests.conftest import complaints
from tests.engine.surveys import assert_same, comparable, saved, survey
from tests.oracles import labels, same_partition
from tests.partitioning import partition_size

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

RULES = asp.Sources(["star", "other"], "1arcsec"), asp.Cut(future=True)
OPTIONS = {"test": 0.4, "shared": "flat", "classes": "kind", "folds": 2}
TABLE = survey(1)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch, tmp_path):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("ASTROSPLIT_SCRATCH", str(tmp_path / "scratch"))
    with partition_size(90):
        yield


def files_under(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


@pytest.mark.parametrize("partitions", [1, 7])
def test_a_dask_frame_gives_lazy_frames(client, tmp_path, partitions):
    table = TABLE[(TABLE.index < 100) | (TABLE.index >= 200)]  # which leaves a partition empty
    frame = dd.from_pandas(TABLE, partitions).query("index < 100 or index >= 200")
    expected = asp.split(table, *RULES, **OPTIONS)
    with client.as_current():
        result = asp.split(frame, *RULES, **OPTIONS)
        assert comparable(result.report) == comparable(expected.report)
        result.write(tmp_path / "out", html=False)
        lazy = result.train, result.test, result.labels, result.groups, result.folds
        del result
        train, test, sides, groups, folds = (own.compute() for own in lazy)
    assert all(isinstance(own, dd.DataFrame | dd.Series) for own in lazy)
    assert lazy[0].npartitions == partitions
    assert (list(train.frame), list(test.frame)) == (
        list(expected.train.frame),
        list(expected.test.frame),
    )
    assert (list(sides), list(folds)) == (labels(expected), list(expected.folds))
    assert same_partition(groups, expected.groups)
    written = pd.read_parquet(tmp_path / "out" / ("test" if partitions > 1 else "test.parquet"))
    assert list(written.frame) == list(expected.test.frame)
    assert list(pd.read_parquet(tmp_path / "out/assignments.parquet").row) == list(
        range(len(table))
    )


def test_an_audit_of_dask_frames_with_no_cluster():
    sides = {"train": TABLE[:250], "test": TABLE[240:]}
    lazy = {side: dd.from_pandas(rows, 3) for side, rows in sides.items()}
    found, expected = (asp.audit(**own, id="star", radius="1arcsec") for own in (lazy, sides))
    assert comparable(found) == comparable(expected)
    assert found.leaks.kinds["identical-row"] == 10


def test_a_frame_that_comes_in_another_order_each_time_is_refused():
    frame = dd.from_pandas(TABLE, 2).map_partitions(lambda rows: rows.sample(frac=1))
    result = asp.split(frame, asp.Sources("frame", trust_id=True))
    with pytest.raises(asp.DataError, match="another order"):
        result.test.compute()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_command_on_a_scheduler(client, split, tmp_path, monkeypatch, suffix):
    saved(TABLE, tmp_path / "in", 5, suffix)
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere
    flags = "in", "--id", "star", "--radius", "1arcsec", "--shared", "flat", "--buffer", "20arcsec"
    expected, found = (
        split(*flags),
        split(*flags, "--scheduler", client.scheduler.address, html=True),
    )
    assert comparable(found.report) == comparable(expected.report)
    pd.testing.assert_frame_equal(
        *(run.assignments.drop(columns="group") for run in (found, expected))
    )
    for side in ("train", "test", "excluded"):
        assert files_under(found.out / side) == files_under(expected.out / side)
    assert not list((tmp_path / "scratch").iterdir())
    star = TABLE.star.dropna().iloc[0]
    assert asp.explain(found.out, star).to_dict() == asp.explain(expected.out, star).to_dict()


def test_a_local_cluster_is_started_and_stopped(tmp_path):
    saved(TABLE, tmp_path / "in", 3)
    words = [sys.executable, "-m", "astrosplit", "split", "in", "--radius", "1arcsec", "--no-html"]
    done = subprocess.run(
        [*words, "--scheduler", "local", "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, complaints(done)) == (0, "")
    expected = labels(asp.split(TABLE, asp.Sources(radius="1arcsec")))
    assert list(pd.read_parquet(tmp_path / "out/assignments.parquet").split) == expected


@pytest.mark.parametrize("moment", ["scratch/*/*/5", "out/.astrosplit/new/train/*"])
def test_killing_a_worker_changes_nothing(client, tmp_path, moment):
    paths = saved(survey(2, 300), tmp_path / "in", 12)
    client.wait_for_workers(2, timeout=120)
    victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

    def kill():
        for _ in range(30_000):
            if set(tmp_path.glob(moment)) - earlier:
                os.kill(victim, signal.SIGKILL)
                return killed.set()
            time.sleep(0.001)

    expected = asp.split(paths, *RULES, **OPTIONS)
    earlier = set(tmp_path.glob(moment))  # that run has working files too
    threading.Thread(target=kill, daemon=True).start()
    found = asp.split(paths, *RULES, **OPTIONS, scheduler=client)
    found.write(tmp_path / "out", html=False)
    assert killed.is_set()
    assert_same(found, expected)
    expected.write(tmp_path / "whole", html=False)
    assert files_under(tmp_path / "out/train") == files_under(tmp_path / "whole/train")
    assert not asp.diff(tmp_path / "whole", tmp_path / "out").changed


def test_a_failed_run_leaves_nothing_and_keeps_what_was_there(client, split, tmp_path):
    paths = saved(TABLE, tmp_path / "in", 6)
    flags = tmp_path / "in", "--radius", "1arcsec", "--scheduler", client.scheduler.address
    earlier = split(*flags)
    before = files_under(earlier.out)
    TABLE[:5].assign(dec=[0, 1, 2, 95, 4]).to_parquet(paths[4])
    assert split(*flags).refused("impossible Dec", "row 3", "part004")

    # This fails only while the sides are written.
    TABLE[:5].assign(spectrum=[[1.0, 2.0]] * 5).to_parquet(paths[4])
    assert split(*flags, "--format", "ipac").refused("as ipac")
    assert split(*flags, "--format", "ipac", out=earlier.out).status == 2
    assert files_under(earlier.out) == before
    assert not list((tmp_path / "scratch").iterdir())


def test_refusals(client, split, tmp_path, monkeypatch):
    flags = saved(TABLE, tmp_path / "in", 2)[0].parent, "--id", "star", "--scheduler"
    address = client.scheduler.address
    assert split(*flags, address, "--id", "nope").refused("no column 'nope'")
    assert split(*flags, address, "--hold-out", "camera=z").refused("No row has camera 'z'")
    assert split(*flags, address, "--test-from", 70000).refused("no test rows", "2023-02-25")
    assert split(*flags, "nonsense://x").refused("No Dask scheduler", "--scheduler local")
    with mock.patch.dict(sys.modules, distributed=None):
        assert split(*flags, "local").refused("[dask]")


def test_a_worker_that_does_not_see_the_working_files_says_so(tmp_path):
    from astrosplit.parallel.dask import _on_worker

    assert "ASTROSPLIT_SCRATCH" in str(_on_worker(str(tmp_path / "elsewhere/run/step"), 0).error)
