"""The ledger says `sealed` and "stands" only where it knows."""

import json
import shutil

import numpy as np
import pytest

import astrosplit as asp
from tests.releases.test_releases import command

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

STARS = {"id": np.arange(200)}
BY_ID = asp.Sources("id")


def written(out, *rules, table=STARS, **options):
    asp.split(table, *rules, **options).write(out, html=False)
    return asp.load(out).ledger


@pytest.fixture
def ledger(tmp_path):
    return written(tmp_path / "a", BY_ID, validation=0.2)


def score(ledger, model, on="test", error=0, **options):
    target = np.ones(len(asp.load(ledger.folder).groups(on)))
    return ledger.evaluate(model, on, {"target": target, "prediction": target + error}, **options)


def stands(ledger):
    return "stands" in str(ledger.show())


def test_a_study_in_good_order_stands(ledger):
    ledger.declare("y", "mae", 1)
    for model, error in (("A", 2), ("B", 1)):
        ledger.fit(model)
        score(ledger, model, "validation", error)
    score(ledger, ledger.select("A,B"))
    assert "The final result stands: B" in ledger.show().summary
    assert "no fit" not in str(ledger.show())


@pytest.mark.parametrize("name", ["auc", "ROC_AUC", "accuracy", "f1", "log-loss", "my-score"])
def test_the_best_model_is_chosen(ledger, name):
    ledger.declare("kind", name, tolerance=0.5)
    target = np.arange(len(asp.load(ledger.folder).validation)) % 2
    for model, right in (("bad", 0.1), ("good", 0.9)):
        given = {"target": target, "prediction": np.where(target, right, 1 - right)}
        found = ledger.evaluate(model, "validation", given | {"loss": 0 * target + right})
        assert found["meets_tolerance"] == (model == "good")
    assert ledger.select("bad,good") == "good"


def test_what_an_earlier_release_records_later_counts(ledger, tmp_path):
    second = written(tmp_path / "b", previous=ledger.folder)
    third = written(tmp_path / "c", previous=second.folder)
    ledger.fit("A")
    assert third.show().test == "sealed"
    assert len(asp.load(ledger.folder).test)
    second.fit("B")  # which copies that reading, and must not double it
    assert [(own.show().test, own.show().looks) for own in (second, third)] == [("opened", 1)] * 2
    ledger.fit("A", "test")
    assert second.show().test == third.show().test == "spent"
    assert score(third, "B")["role"] == "development"
    shutil.rmtree(ledger.folder)
    assert third.show().test == "spent"


@pytest.mark.parametrize("change", ["removed", "made anew", "overwritten by its heir"])
def test_it_cannot_tell_once_that_release_is_out_of_reach(ledger, tmp_path, change):
    second = written(tmp_path / "b", previous=ledger.folder)
    shutil.rmtree(ledger.folder)
    if change == "made anew":
        written(ledger.folder, BY_ID, salt="other")
    elif change == "overwritten by its heir":
        second = asp.load(second.folder.rename(ledger.folder)).ledger
    assert second.show().test == "unknown"
    assert "cannot tell" in second.show().summary
    second.fit("A")
    score(second, "A")
    assert not stands(second)


def test_releases_that_move_together_stay_in_reach(tmp_path):
    written(tmp_path / "here/a", BY_ID)
    written(tmp_path / "here/b", previous=tmp_path / "here/a")
    there = (tmp_path / "here").rename(tmp_path / "there")
    assert asp.load(there / "b").ledger.show().test == "sealed"
    asp.load(there / "a").ledger.fit("A", "test")
    assert asp.load(there / "b").ledger.show().test == "spent"


@pytest.mark.parametrize(
    ("options", "used", "state"),
    [
        ({"fresh_test": True}, "test", "sealed"),
        ({"replace": True, "salt": "other"}, "train", "spent"),
        ({"replace": True}, "train", "sealed"),
    ],
)
def test_a_new_test_follows_the_old_folder_only_if_they_overlap(
    ledger, tmp_path, options, used, state
):
    table = {"id": np.arange(400)}
    second = written(tmp_path / "b", BY_ID, table=table, previous=ledger.folder, **options)
    assert second.show().test == "sealed"
    ledger.fit("A", used)
    assert second.show().test == state


@pytest.mark.parametrize(("kept", "state"), [(100, "spent"), (200, "sealed")])
def test_a_fresh_test_may_hold_stars_that_a_replacement_forgot(ledger, kept, state):
    ledger.fit("A")
    out = ledger.folder
    written(out, BY_ID, table={"id": np.arange(kept)}, salt="b", previous=out, replace=True)
    written(out, table={"id": np.arange(kept + 100)}, previous=out, fresh_test=True)
    assert ledger.show().test == state


def test_a_repeated_assignment_has_a_history(ledger, tmp_path):
    recipe = ledger.folder / "recipe.toml"
    early = written(tmp_path / "early", recipe=recipe)
    assert early.show().test == "sealed"
    assert written(tmp_path / "early", recipe=recipe).show().test == "sealed"
    ledger.fit("A", "test")
    again = written(tmp_path / "again", recipe=recipe).show()
    assert early.show().test == again.test == "spent"
    assert "This assignment has a history" in str(again)
    grown = written(tmp_path / "grown", table={"id": np.arange(300)}, recipe=recipe)
    alone = written(tmp_path / "alone", recipe=shutil.copy(recipe, tmp_path))
    assert grown.show().test == alone.show().test == "unknown"
    assert "This assignment has a history" in alone.show().summary


@pytest.mark.parametrize("is_old", [False, True])
def test_a_leak_in_the_report_marks_the_final_score(tmp_path, is_old):
    a_test_row = int(np.flatnonzero(asp.assign(STARS["id"]) == "test")[0])
    table = STARS | {"frame": [f"f{i}" for i in range(200)], "flat": ["master"] * 200}
    lineage = {"product": ["master"], "input": [f"f{a_test_row}"]}
    ledger = written(tmp_path, BY_ID, table=table, shared="flat", obs_id="frame", lineage=lineage)
    if is_old:  # its entry did not say so
        entry = json.loads((path := tmp_path / "ledger.jsonl").read_text())
        path.write_text(json.dumps({k: v for k, v in entry.items() if k != "leak"}))
    ledger.fit("A")
    score(ledger, "A")
    assert not stands(ledger)
    assert "built from a test observation" in ledger.show().summary


def test_aliases_that_later_join_the_sides_mark_the_final_score(ledger):
    ledger.fit("A")
    score(ledger, "A")
    written(ledger.folder, table={"id": np.arange(300)}, previous=ledger.folder)
    assert stands(ledger)
    split = asp.load(ledger.folder)
    aliases = {"a": [split.train["id"][0]], "b": [split.test["id"][0]]}
    written(ledger.folder, asp.Sources("id", aliases=aliases), previous=ledger.folder)
    assert not stands(ledger)
    assert "may have leaked" in ledger.methods()


def test_a_choice_among_models_with_no_fit_says_so(ledger):
    ledger.fit("A")
    for model, error in (("A", 1), ("B", 0)):
        score(ledger, model, "validation", error)
    printed = command("ledger", "select", ledger.folder, "--among", "A,B").stdout
    assert "no fit on record for B." in printed
    score(ledger, "B")
    assert not stands(ledger)


def test_a_tolerance_declared_after_a_failure_is_marked(ledger):
    ledger.fit("A")
    for tolerance in (1, 9):
        ledger.declare("y", "mae", tolerance)
        last = score(ledger, "A", error=2)
    assert (last["role"], last["declared_after_opening"]) == ("development", True)
    assert "declared after the test was opened" in ledger.show().events[-1]["text"]
    assert ledger.show().final["meets_tolerance"] is False


def test_of_many_models_tested_and_none_chosen_none_stands(ledger):
    for model in range(20):
        ledger.fit(model)
    for model in range(20):
        score(ledger, model)
        assert stands(ledger) == (model == 0)
    assert ledger.show().final is None
    assert "No model was chosen beforehand" in str(ledger.show())


def test_scores_name_their_version_and_a_function_needs_a_name(ledger):
    for version in (1, 2):
        ledger.fit("A", version=version)
        score(ledger, "A", "validation")
    score(ledger, "A", "validation", version="1")
    with pytest.raises(asp.RequestError, match="no name"):
        score(ledger, "A", loss=lambda target, prediction: 0)
    assert [own["version"] for own in ledger.show().evaluations] == ["1", "2", "1"]
    assert "A version 2 has mse" in str(ledger.show())


@pytest.mark.parametrize(("z", "regime"), [(3.5, "extrapolation"), (0.5, "interpolation")])
def test_the_domain_is_checked_on_the_rows_of_the_side(tmp_path, z, regime):
    table = STARS | {"z": np.where(asp.assign(STARS["id"]) == "test", z, 0.5), "mjd": [6e4] * 200}
    ledger = written(tmp_path, BY_ID, table=table)
    ledger.declare("y", domain="z=0:1")
    assert score(ledger, "A")["regime"] == regime
    ledger.declare("y", domain="absent=0:1")
    assert score(ledger, "A")["regime"] is None


def test_a_fit_after_a_reading_leaves_the_test_open_and_one_after_a_score_spends_it(ledger):
    assert len(asp.load(ledger.folder).test)
    ledger.fit("A")
    assert ledger.show().test == "opened"
    assert "A fit followed the reading of the test." in ledger.show().notes
    assert score(ledger, "A")["role"] == "final"
    ledger.fit("A")
    assert ledger.show().test == "spent"


def test_an_emptied_ledger_cannot_tell(ledger):
    (ledger.folder / "ledger.jsonl").write_text("")
    assert ledger.show().test == "unknown"
