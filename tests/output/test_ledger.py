import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import astrosplit as asp
from astrosplit.output.ledger_file import read_entries
from tests.releases.test_releases import command

PERFECT = {"target": [1.0, 2.0], "prediction": [1.0, 2.0]}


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
    residuals = [r for entry in read_entries(tmp_path)[0] for r in entry.get("residuals", [])]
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
    good, bad = csv(PERFECT, "good.csv"), csv(PERFECT | {"prediction": [0, 0]}, "bad.csv")

    def after(*words):
        assert command("ledger", words[0], folder, *words[1:]).exit_code == 0
        return json.loads(command("ledger", "show", folder, "--json").stdout)

    after("declare", "--observable", "y", "--loss", "mae", "--tolerance", 0.5)
    after("fit", "A", "--used", "train", "--version", "1")
    after("evaluate", "A", "--on", "validation", "--predictions", bad)
    after("evaluate", "B", "--on", "validation", "--predictions", good)
    assert after("select", "--among", "A,B", "--on", "validation")["selected"] == "B"
    assert after("evaluate", "B", "--on", "train", "--predictions", good)["test"] == "sealed"
    assert after("evaluate", "B", "--on", "test", "--predictions", bad)["test"] == "opened"
    assert after("evaluate", "C", "--on", "test", "--predictions", good)["test"] == "opened"
    assert after("fit", "B", "--used", "train")["test"] == "spent"
    after("declare", "--observable", "y", "--loss", "mae", "--tolerance", 9)
    shown = after("evaluate", "B", "--on", "test", "--predictions", good)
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
    score = ledger.evaluate("A", "validation", PERFECT | {"prediction": [1.0, 3.0]})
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
    score = ledger.evaluate("A", "validation", PERFECT | {"prediction": [3, 1]}, worst_ratio)
    assert (score["loss_name"], score["loss"], score["sse"]) == ("worst_ratio", 3, 5)
    ledger.declare("class", loss="log-loss", tolerance=0.2)
    assert (
        ledger.evaluate("A", "validation", PERFECT | {"loss": [0.1, 0.5]})["meets_tolerance"]
        is False
    )


def test_eight_processes_lose_no_line(folder):
    code = "import sys, astrosplit as a\n"
    code += "for i in range(25): a.load(sys.argv[1]).ledger.fit(f'{sys.argv[2]}-{i}')"
    running = [subprocess.Popen([sys.executable, "-c", code, folder, str(n)]) for n in range(8)]
    while any(process.poll() is None for process in running):  # a rerun swaps the file meanwhile
        asp.split({"id": range(60)}, previous=folder).write(folder, html=False)
    entries, problems = read_entries(folder)
    assert ([process.returncode for process in running], problems) == ([0] * 8, [])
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
    path.write_text('{"format": 2}\n')
    with pytest.raises(asp.FileError, match="Upgrade"):
        ledger.fit("D")


def test_a_ledger_that_cannot_be_written_does_not_block_the_test(folder):
    (folder / "ledger.jsonl").unlink()
    with pytest.warns(asp.AstrosplitWarning, match="not recorded"):
        assert len(asp.load(folder).test) == (asp.assign(range(60)) == "test").sum()


def test_a_score_on_part_of_a_side_says_so(folder):
    stored = asp.load(folder)
    rows = len(stored.validation)
    stored.ledger.evaluate("all", "validation", {"target": [1] * rows, "prediction": [1] * rows})
    assert "That side has" not in str(stored.ledger.show())
    stored.ledger.evaluate("some", "validation", PERFECT)
    assert f"(n = 2). Role: tuning. That side has {rows} rows." in str(stored.ledger.show())


def test_classes_in_words_are_asked_for_as_codes(folder):
    with pytest.raises(asp.AstrosplitError, match="as codes"):
        asp.load(folder).ledger.evaluate("A", "test", {"target": ["RR"], "prediction": ["EB"]})
