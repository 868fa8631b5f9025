import errno
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import astrosplit as asp
from tests.oracles import side

STARS = {"id": range(60)}


def rows_and_records(folder):
    """All but the files that depend on the folder's history."""
    return {
        k: v
        for k, v in visible(folder).items()
        if k not in ("ledger.jsonl", "memory.npz", "report.json")
    }


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in files if ".astrosplit" not in p.parts
    }


@pytest.fixture
def two_splits(csv):
    """Their files differ in content, and each has some that the other lacks."""
    inputs = [csv({"id": range(i, i + 40)}, f"in/{i}.csv") for i in (0, 40)]
    return asp.split(inputs, asp.Sources("id")), asp.split(
        inputs[0], asp.Sources("id"), validation=0.3
    )


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (None, 1)])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_killed_at_any_step_the_folder_holds_one_whole_split(
    two_splits, tmp_path, order, monkeypatch
):
    if order[0] is None:  # as if the files were large
        monkeypatch.setattr("astrosplit.output.folder._LARGE_BYTES", 1000)
    out, new = tmp_path / "out", two_splits[order[1]]
    new.write(tmp_path / "whole", html=False)

    def die_at(step):
        calls = itertools.count()
        changes = ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir")
        sys.addaudithook(lambda event, _: event in changes and next(calls) == step and os._exit(9))
        new.write(out, replace=True, html=False)
        os._exit(0)

    states = []
    for step in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        mine = {}
        if order[0] is not None:
            two_splits[order[0]].write(out, html=False)
            (out / "notes.txt").write_text("mine")
            mine = {"notes.txt": b"mine"}
        before, after = visible(out), rows_and_records(tmp_path / "whole") | mine
        child = os.fork()
        if child == 0:
            try:
                die_at(step)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        states.append(visible(out) != before)
        if states[-1]:
            assert rows_and_records(out) == after
            last = json.loads(visible(out)["ledger.jsonl"].splitlines()[-1])
            assert (
                last["digest"]
                == json.loads(visible(out)["report.json"])["digest"]
                == new.report.digest
            )
            assert list(asp.load(out).assign({"id": range(40)})) == list(new.labels[:40])
        new.write(out, replace=True, html=False)
        assert rows_and_records(out) == after
        assert not any(path.is_symlink() for path in out.rglob("*"))
        if status == 0:
            break
        assert status == 9
    assert states == sorted(states)
    assert min(states.count(False), states.count(True)) > 5


def test_a_file_system_without_links(two_splits, tmp_path):
    two_splits[1].write(tmp_path / "whole", html=False)
    refusal = OSError(errno.EPERM, "not supported")
    with mock.patch("os.link", side_effect=refusal), mock.patch("os.symlink", side_effect=refusal):
        for result in two_splits:
            result.write(tmp_path / "out", replace=True, html=False)
    assert rows_and_records(tmp_path / "out") == rows_and_records(tmp_path / "whole")


def test_two_writers_do_not_mix(two_splits, tmp_path):
    for i, result in enumerate(two_splits):
        result.write(tmp_path / f"whole{i}", html=False)

    def write(result):
        try:
            return bool(result.write(tmp_path / "out", replace=True, html=False))
        except asp.OutputError as error:
            return "Another run" not in error.cause and pytest.fail(error.cause)

    with ThreadPoolExecutor(6) as pool:
        written = sum(pool.map(write, two_splits * 6))
    assert rows_and_records(tmp_path / "out") in [
        rows_and_records(tmp_path / f"whole{i}") for i in (0, 1)
    ]
    assert [e["event"] for e in asp.load(tmp_path / "out").ledger.show().events].count(
        "split"
    ) == written


@pytest.mark.parametrize("rerun", [False, True])
def test_a_full_disk_leaves_what_was_there(csv, split, tmp_path, rerun):
    resource = pytest.importorskip("resource")
    path, out = csv({"id": range(300_000)}), tmp_path / "deep" / "out"
    split(path, "--id", "id", out=out if rerun else None)
    before = visible(out)
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "astrosplit",
            "split",
            path,
            "--id",
            "id",
            "--salt",
            "1",
            "--replace",
            "--out",
            out,
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search(r": \S+\.\w+ would pass the limit on the size of a file", done.stderr)
    assert "Traceback" not in done.stderr
    assert visible(out) == before
    assert out.parent.exists() == rerun


def test_a_failed_write_of_the_ledger_names_it(csv, split):
    ledger = asp.load(split(csv(STARS), "--id", "id").out).ledger
    full = OSError(errno.ENOSPC, "")
    with (
        mock.patch("astrosplit.output.ledger_index.append_entry", side_effect=full),
        pytest.raises(asp.OutputError, match=r"ledger\.jsonl cannot be written: No space") as told,
    ):
        ledger.record("access")
    assert "labels" not in str(told.value)


def test_a_colon_in_a_relative_path_is_no_address(csv, split, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv(STARS, "night:1/stars.csv")
    assert split("night:1", "--id", "id", "--format", "parquet", out=Path("run:1")).status == 0
    again = split("run:1/train.parquet", "--id", "id", "--salt", "b", out=Path("run:2"))
    assert again.report["rows"] == len(asp.load("run:1").train)
    assert asp.explain("run:1", 7).rows == {side("7"): 1}


def test_users_files_and_inputs_are_never_overwritten(csv, split, tmp_path):
    path, mine = csv(STARS), csv("precious", "mine/train.csv")
    for out, cause in (
        (mine.parent, "did not make it"),
        (tmp_path, "did not make it"),
        (mine, "not a folder"),
    ):
        split(path, "--id", "id", "--replace", out=out).refused(cause)
    assert list(mine.parent.iterdir()) == [mine]

    out = split(path, "--id", "id").out
    (out / "validation.csv").write_text("precious")
    before = visible(out)
    split(out / "train.csv", "--id", "id", "--replace", out=out).refused("would replace the input")
    split(path, "--id", "id", "--validation", 0.2, "--replace", out=out).refused("in the way")
    assert visible(out) == before
    (out / "test.csv").write_text("edited by the user")
    split(path, "--id", "id", out=out).refused("was changed")
    assert (out / "test.csv").read_text() == "edited by the user"


def test_a_second_run_follows_the_recipe(csv, split):
    out = split(csv(STARS), "--id", "id", "--salt", "s").out
    more = csv({"id": range(90), "ra": range(90), "dec": 0}, "more.csv")
    assert list(split(more, out=out).assignments.split) == [side(f"s\x1f{i}") for i in range(90)]
    split(more, "--id", "id", "--salt", "t", out=out).refused("salt is s there and t here")
    with pytest.raises(asp.OutputError, match="contradict"):
        asp.split(more, asp.Sources("id")).write(out, html=False)

    assert split(more, "--radius", "1arcsec", "--replace", out=out).status == 0
    assert split(more, "--radius", "1000mas", out=out).status == 0


def test_inputs_of_one_name_keep_their_folders(csv, split):
    run = split(csv(STARS, "g/cat.csv"), csv(STARS, "r/cat.csv"), "--id", "id")
    assert {"train/g/cat.csv", "test/r/cat.csv"} <= set(visible(run.out))
    assert list(run.assignments.row) == [*range(60)] * 2
    assert run.assignments.file[60].endswith("r/cat.csv")


def test_labels_only(csv, split):
    run = split(
        csv({"id": [None, *map(str, range(30))], "x": 1}),
        "--id",
        "id",
        "--labels-only",
        "--no-html",
    )
    assert set(visible(run.out)) == {
        "assignments.parquet",
        "recipe.toml",
        "report.json",
        "memory.npz",
        "ledger.jsonl",
    }
    assert list(run.assignments.columns) == ["file", "row", "split", "reason", "group"]
    assert run.assignments.reason.fillna("").tolist() == ["no-key", *[""] * 30]
