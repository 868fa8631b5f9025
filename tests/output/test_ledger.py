import html
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import astrosplit as asp
from astrosplit.output.ledger_file import read_entries
from tests.releases.test_releases import command

pytestmark = pytest.mark.filterwarnings("ignore:The split was replaced")

ROWS = pd.Series(asp.assign(range(60), validation=0.2)).value_counts()


def off_by(error, side="validation"):
    """Predictions for a side of `folder`."""
    return {"target": np.ones(ROWS[side]), "prediction": np.ones(ROWS[side]) + error}


@pytest.fixture
def folder(tmp_path):
    asp.split({"id": range(60)}, asp.Sources("id"), validation=0.2).write(
        tmp_path / "out", html=False
    )
    return tmp_path / "out"


def test_the_study_in_the_examples(tmp_path):
    history = runpy.run_path(Path(__file__).parents[2] / "examples/model_selection.py")["study"](
        tmp_path
    )
    scores = [
        (e["model"], e["on"], e["role"], e["regime"], e["meets_tolerance"])
        for e in history.evaluations
    ]
    assert scores == [
        ("A", "validation", "tuning", "interpolation", True),
        ("B", "validation", "tuning", "interpolation", True),
        ("B", "test", "final", "extrapolation", False),
        ("A", "test", "final", "extrapolation", True),
    ]
    assert [e["sse"] for e in history.evaluations] == pytest.approx([0.005, 0.003828125, 2.25, 0])
    assert [e["mse"] for e in history.evaluations] == pytest.approx([0.0025, 0.0019140625, 2.25, 0])
    residuals = [r for entry in read_entries(tmp_path) for r in entry.get("residuals", [])]
    assert residuals == pytest.approx([0.05, -0.05, -0.04375, 0.04375, -1.5, 0])
    assert (history.test, history.selected, history.final["model"], history.looks) == (
        "spent",
        "A",
        "B",
        3,
    )
    page = (tmp_path / "report.html").read_text()
    assert all(
        words in page
        for words in (
            "fresh evidence",
            "Selected B among A, B",
            "n = 1, the final score means little",
        )
    )


def test_the_commands(folder, csv):
    def after(*words):
        assert command("ledger", words[0], folder, *words[1:]).exit_code == 0
        return json.loads(command("ledger", "show", folder, "--json").stdout)

    def scored(model, side, error):
        return after("evaluate", model, "--on", side, "--predictions", csv(off_by(error, side)))

    after("declare", "--observable", "y", "--loss", "mae", "--tolerance", 0.5)
    after("fit", "A", "--used", "train", "--version", "1")
    scored("A", "validation", 1.5)
    scored("B", "validation", 0)
    assert after("select", "--among", "A,B", "--on", "validation")["selected"] == "B"
    assert scored("B", "train", 0)["test"] == "sealed"
    assert scored("B", "test", 1.5)["test"] == "opened"
    assert scored("C", "test", 0)["test"] == "opened"
    assert after("fit", "B", "--used", "train")["test"] == "spent"
    after("declare", "--observable", "y", "--loss", "mae", "--tolerance", 9)
    shown = scored("B", "test", 0)
    assert [e["role"] for e in shown["evaluations"]] == [
        "tuning",
        "tuning",
        "fit",
        "final",
        "development",
        "development",
    ]
    assert (shown["final"]["loss"], shown["final"]["meets_tolerance"]) == (1.5, False)
    assert "behind its back" in command("ledger", "show", folder).stdout

    for words in (
        ["select", folder, "--among", "A,Z"],
        ["fit", folder, "A", "--used", "tset"],
        ["show", folder.parent],
        ["evaluate", folder, "A", "--on", "test", "--predictions", csv("target,prediction\n1,\n")],
    ):
        assert command("ledger", *words).exit_code == 2
    assert json.loads(command("ledger", "show", folder, "--json").stdout) == shown


def test_reading_opens_the_test_and_preprocessing_spends_it_until_a_fresh_one(folder):
    split = asp.load(folder)
    assert len(split.train) + len(split.validation) == 60 - (asp.assign(range(60)) == "test").sum()
    assert split.ledger.show().test == "sealed"
    split.ledger.fit("scaler", ["train", "test"], preprocessing=True)
    assert split.ledger.show().test == "spent"
    for fresh_test, state in ((False, "spent"), (True, "sealed")):
        table = {"id": range(100 + 100 * fresh_test)}
        with pytest.warns(asp.AstrosplitWarning) if fresh_test else np.errstate():
            asp.split(table, previous=folder, fresh_test=fresh_test).write(folder, html=False)
        assert split.ledger.show().test == state
    assert asp.load(folder).test["id"].min() >= 100
    assert split.ledger.show().test == "opened"


@pytest.mark.parametrize(("tolerance", "met"), [(0.51, True), (0.5, True), (0.49, False)])
def test_the_tolerance_is_the_greatest_loss_that_passes(folder, tolerance, met):
    ledger = asp.load(folder).ledger
    ledger.declare("y", loss="mae", tolerance=tolerance)
    score = ledger.evaluate("A", "validation", off_by(0.5))
    assert (score["loss"], score["meets_tolerance"]) == (0.5, met)


@pytest.mark.parametrize(
    ("opened", "first_id", "state"),
    [(True, 0, "spent"), (False, 0, "sealed"), (True, 60, "sealed")],
)
def test_a_replacement_that_reuses_an_opened_test_is_spent(folder, opened, first_id, state):
    if opened:
        assert len(asp.load(folder).test)
    table = {"id": range(first_id, first_id + 60)}
    asp.split(table, asp.Sources("id")).write(folder, replace=True, html=False)
    assert asp.load(folder).ledger.show().test == state


def test_any_loss(folder):
    def worst_ratio(target, prediction):
        return np.max(prediction / target)

    ledger = asp.load(folder).ledger
    score = ledger.evaluate("A", "validation", off_by(2), worst_ratio)
    assert (score["loss_name"], score["loss"], score["mse"]) == ("worst_ratio", 3, 4)
    ledger.declare("class", loss="hinge", tolerance=0.2)
    losses = np.linspace(0, 1, ROWS["validation"])
    score = ledger.evaluate("A", "validation", off_by(0) | {"loss": losses})
    assert (score["loss"], score["meets_tolerance"]) == (pytest.approx(0.5), False)
    assert score["interval"][0] < 0.4 < 0.6 < score["interval"][1]


def test_eight_processes_lose_no_line(folder):
    code = "import sys, astrosplit as a\n"
    code += "for i in range(25): a.load(sys.argv[1]).ledger.fit(f'{sys.argv[2]}-{i}')"
    running = [subprocess.Popen([sys.executable, "-c", code, folder, str(n)]) for n in range(8)]
    while any(process.poll() is None for process in running):  # a rerun swaps the file meanwhile
        asp.split({"id": range(60)}, previous=folder).write(folder, html=False)
    entries = read_entries(folder)
    assert [process.returncode for process in running] == [0] * 8
    assert {e["event"] for e in entries} == {"split", "fit"}
    assert sorted(e["model"] for e in entries if "model" in e) == sorted(
        f"{n}-{i}" for n in range(8) for i in range(25)
    )


def test_a_torn_line_is_reported_and_the_rest_is_read(folder):
    ledger, path = asp.load(folder).ledger, folder / "ledger.jsonl"
    ledger.fit("A")
    ledger.fit("B")
    path.write_bytes(path.read_bytes()[:-20])
    ledger.fit("C")
    history = ledger.show()
    assert [event["text"] for event in history.events[1:]] == [
        "Fitted A on train.",
        "Fitted C on train.",
    ]
    assert "Line 3 of the ledger is torn" in history.notes[0]
    assert history.test == "unknown"
    path.write_text('{"format": 2}\n')
    with pytest.raises(asp.FileError, match="Upgrade"):
        ledger.fit("D")


def test_a_ledger_that_cannot_be_written_does_not_block_the_test(folder):
    (folder / "ledger.jsonl").unlink()
    with pytest.warns(asp.AstrosplitWarning, match="not recorded"):
        assert len(asp.load(folder).test) == (asp.assign(range(60)) == "test").sum()


def test_an_entry_reads_no_earlier_one_and_the_index_is_only_a_cache(folder, monkeypatch):
    asp.split({"id": range(60)}, previous=folder).write(folder)
    ledger, index = asp.load(folder).ledger, folder / ".astrosplit/index.sqlite"
    ledger.declare("y", "mae", tolerance=1)
    with monkeypatch.context() as patch:
        patch.setattr("astrosplit.output.ledger_file.read_entries", None)
        sizes = []
        for i in range(150):
            ledger.fit(f"m{i:03}", version=i)
            sizes.append(len(json.dumps(vars(ledger.latest))))
        assert sizes[-1] < 1.05 * sizes[50]
        for i in (0, 1):
            assert ledger.evaluate(f"m00{i}", "validation", off_by(2 - i))["version"] == str(i)
        assert ledger.select("m000,m001") == "m001"
    assert "also lists the first 116 entries" in (folder / "report.html").read_text()
    for damage in (index.unlink, lambda: index.write_bytes(b"no database" * 99)):
        damage()
        assert ledger.evaluate("m001", "test", off_by(1, "test"))["meets_tolerance"]
        shown = ledger.show()
        recent = {"events": shown.events[-40:], "evaluations": shown.evaluations[-1:]}
        assert vars(ledger.latest) == vars(shown) | recent
    assert "The final result stands: m001 version 1" in (folder / "report.html").read_text()


def test_the_paragraph_for_a_paper(folder):
    asp.split({"id": range(60), "FLATFILE": ["a", "b"] * 30}, previous=folder).write(folder)
    ledger, tested = asp.load(folder).ledger, ROWS["test"]
    ledger.fit("forest")
    errors = np.arange(tested) % 2
    low, high = ledger.evaluate("forest", "test", off_by(errors, "test"), "mae")["interval"]
    paragraph = command("ledger", "show", folder, "--methods").stdout.strip()
    for words in (
        "holding out sources, linked by id",
        f"The test set has {tested} rows of {tested} sources",
        "what is shared: flat",
        "read or scored 1 time",
        f"forest has mae {errors.mean():.3g} on test",
        f"95% interval {low:.3g} to {high:.3g} over {tested} sources",
    ):
        assert words in paragraph
    assert paragraph in html.unescape(
        re.sub("<!--.*?-->", "", (folder / "report.html").read_text())
    )
