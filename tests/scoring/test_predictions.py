"""What the ledger takes as predictions, what it refuses, and which units it resamples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import astrosplit as asp
from tests.releases.test_releases import command

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")

RNG, KINDS = np.random.default_rng(0), np.array(["EB", "Mira", "RR Lyr"])
STAR = RNG.integers(0, 300, 2000)
TABLE = pd.DataFrame(
    {
        "star": STAR,
        "kind": np.where((asp.assign(STAR) == "train") & (STAR < 9), "nova", KINDS[STAR % 3]),
        "mjd": 60_000.2 + RNG.integers(0, 150, 2000),
        "camera": RNG.choice(["a", "b", "c"], 2000),
    }
)
ROWS = TABLE[asp.assign(STAR) == "test"].reset_index(drop=True)
CHANCES = RNG.dirichlet([1, 1, 1], 300)[ROWS.star]
TARGET = {"target": ROWS.kind}
GIVEN = pd.DataFrame(TARGET | {"prediction": KINDS[CHANCES.argmax(1)]})
COLUMNS = pd.DataFrame(CHANCES, columns=[f"p_{kind}" for kind in KINDS]).assign(**TARGET)


def stored(out, *rules, **options):
    asp.split(TABLE, *rules or [asp.Sources("star")]).write(out, html=False, **options)
    return asp.load(out)


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("split")).ledger


def test_probabilities_in_any_layout(ledger, tmp_path):
    vectors = TARGET | {"prediction": CHANCES}
    pd.DataFrame(TARGET | {"prediction": [*CHANCES]}).to_parquet(tmp_path / "lists.parquet")
    COLUMNS.iloc[:, ::-1].to_csv(tmp_path / "columns.csv")
    bare = COLUMNS.rename(columns=lambda name: name.removeprefix("p_").lower())
    for given in (vectors, bare, *tmp_path.iterdir()):
        score = ledger.evaluate("A", "test", given, "log-loss")
        assert score["loss"] == pytest.approx(sk.log_loss(ROWS.kind, CHANCES))
    for given in (COLUMNS, GIVEN, GIVEN.assign(prediction=GIVEN.prediction.str.upper())):
        score = ledger.evaluate("A", "test", given)
        assert score["loss_name"] == "accuracy"
        assert score["loss"] == pytest.approx(sk.accuracy_score(ROWS.kind, GIVEN.prediction))


@pytest.mark.parametrize("classes", [[0, 1], [2, 10], [False, True], ["Ia", "other"]])
def test_one_probability_is_that_of_the_second_class(ledger, classes):
    target, second = np.array(classes)[ROWS.star % 2], CHANCES[:, 0]
    given, hard = {"target": target, "prediction": second}, np.array(classes)[(second > 0.5) * 1]
    for loss in ("auc", sk.roc_auc_score)[: 2 if classes[1] == "other" else 1]:
        score = ledger.evaluate("A", "test", given, loss)
        assert score["loss"] == pytest.approx(sk.roc_auc_score(target, second))
        assert score["higher_is_better"]
    for found in (second, hard):
        score = ledger.evaluate("A", "test", given | {"prediction": found}, "f1")
        assert score["loss"] == pytest.approx(sk.f1_score(target, hard, pos_label=classes[1]))


def with_cell(table, column, value):
    return table.assign(**{column: table[column].mask(table.index == 3, value)})


@pytest.mark.parametrize(
    ("given", "loss", "words"),
    [
        (GIVEN[1:], "accuracy", f"{len(ROWS) - 1} predictions, and test has {len(ROWS)} rows"),
        (GIVEN.assign(star=ROWS.star)[1:], "accuracy", "one for each id"),
        (with_cell(GIVEN.assign(star=ROWS.star), "star", 999), "f1", "not in test, first '999'"),
        (with_cell(GIVEN, "prediction", "Mirra"), "f1", "unknown class in 1 row, first 'Mirra'"),
        (with_cell(GIVEN, "prediction", None), "f1", "no class in 1 row"),
        (with_cell(GIVEN, "target", None), "f1", "no class in 1 row"),
        (GIVEN.assign(prediction=CHANCES.argmax(1)), "f1", "unknown class"),
        (with_cell(COLUMNS, "p_EB", np.nan), "auc", "no number in 1 row"),
        (with_cell(COLUMNS, "p_EB", CHANCES[3, 0] / 2 + 0.5), "auc", "do not add up to 1 in 1 row"),
        (COLUMNS.drop(columns="p_EB"), "auc", "probability of the class 'EB'"),
        (GIVEN.assign(target=ROWS.star % 2, prediction=1.5), "auc", "not between 0 and 1"),
        (GIVEN.assign(target=1, prediction=0.5), "auc", "have 1 of the classes"),
        (GIVEN.assign(target=0.5, prediction=0.5), "f1", "fractions"),
        (GIVEN.assign(target=1, prediction=np.inf), "mse", "no number"),
        (GIVEN.assign(target=1, prediction=1), "r2", "not a finite number"),
        (with_cell(GIVEN.assign(target="0.5", prediction=1), "target", "#REF!"), "", "no number"),
        (GIVEN, "auc", "needs probabilities"),
        (GIVEN, "mse", "--loss accuracy"),
        (GIVEN, "acuracy", "no score 'acuracy'"),
        (GIVEN[["target"]], "f1", "no column 'prediction'"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_bad_predictions_are_refused_and_not_recorded(ledger, csv, given, loss, words):
    before, file = (ledger.folder / "ledger.jsonl").read_bytes(), csv(given.to_csv(index=False))
    flags = "--on", "test", "--predictions", file, "--loss", loss
    done = command("ledger", "evaluate", ledger.folder, "A", *flags)
    assert done.exit_code == 2
    assert words in done.stderr
    assert (ledger.folder / "ledger.jsonl").read_bytes() == before


def test_a_class_that_only_train_has_is_known(tmp_path):
    ledger, given = stored(tmp_path).ledger, with_cell(GIVEN, "prediction", "nova")
    expected = pytest.approx(sk.f1_score(given.target, given.prediction, average="macro"))
    assert ledger.evaluate("A", "test", given, "f1", classes=["nova"])["loss"] == expected
    ledger.declare("kind", "f1")
    assert ledger.evaluate("A", "test", given)["loss"] == expected


def test_predictions_with_ids_come_in_any_order_or_one_for_each(ledger):
    named = GIVEN.assign(star=ROWS.star)
    in_order = ledger.evaluate("A", "test", GIVEN)
    shuffled = ledger.evaluate("A", "test", named.sample(frac=1, random_state=0))
    assert shuffled["interval"] == in_order["interval"]
    each = named.drop_duplicates("star")[::-1]
    score = ledger.evaluate("A", "test", each)
    right = stats.binomtest((each.target == each.prediction).sum(), len(each))
    assert score["interval"] == pytest.approx(right.proportion_ci(method="wilson"), abs=0.015)
    assert np.ptp(in_order["interval"]) > np.ptp(score["interval"]) * 0.9


def test_labels_alone_still_give_groups_and_check_the_order(tmp_path):
    split, named = stored(tmp_path, labels_only=True), GIVEN.assign(star=ROWS.star)
    assert list(pd.factorize(split.groups("test"))[0]) == list(pd.factorize(ROWS.star)[0])
    assert split.ledger.show().test == "sealed"
    assert split.ledger.evaluate("A", "test", named)["units"][0]["count"] == ROWS.star.nunique()
    with pytest.raises(asp.DataError, match="not in the order"):
        split.ledger.evaluate("A", "test", named[::-1])


def test_groups_follow_the_rows_of_several_inputs(tmp_path):
    asp.split([TABLE[900:], TABLE[:900]], asp.Sources("star")).write(tmp_path, html=False)
    split = asp.load(tmp_path)
    stars = pd.concat(split.train).star
    assert list(pd.factorize(split.groups("train"))[0]) == list(pd.factorize(stars)[0])


def test_a_choice_shows_paired_differences(ledger):
    rng = np.random.default_rng(1)
    common, own = rng.uniform(0, 9, 300)[ROWS.star], rng.uniform(0, 0.2, (3, 300))[:, ROWS.star]
    for model, error in zip("XYZ", common + own + [[0], [0.1], [0.01]], strict=True):
        score = ledger.evaluate(model, "test", {"target": 0 * error, "prediction": error}, "mae")
    assert ledger.select("Y,X", "test") == "X"
    (lead,) = ledger.show().differences
    by_star = pd.Series(own[1] - own[0] + 0.1 - lead["difference"]).groupby(ROWS.star).sum()
    error = np.sqrt((by_star**2).sum()) / len(ROWS)
    assert lead["difference"] == pytest.approx(np.mean(own[1] - own[0]) + 0.1)
    assert np.ptp(lead["interval"]) == pytest.approx(4 * error, rel=0.15)
    assert np.ptp(score["interval"]) > 20 * np.ptp(lead["interval"])
    assert "chance" not in ledger.latest.events[-1]["text"]
    ledger.select("X,Z", "test")
    assert "which could be chance" in ledger.latest.events[-1]["text"]


@pytest.mark.parametrize(
    ("rules", "units", "words"),
    [
        ([asp.Periods("1d")], {"1d period": "mjd"}, "1d periods)"),
        ([asp.Sources("star"), asp.Periods("1d")], {"source": "star", "1d period": "mjd"}, " and "),
        ([asp.Holdout("camera", "a")], {"camera value": "camera"}, "too few units"),
        (
            [asp.Sources("star"), asp.Categories("camera")],
            {"source": "star", "camera value": "camera"},
            "sources; too few units for an interval over them: 1 camera value",
        ),
        ([asp.Cut("mjd", 60_140)], {"mjd range": "mjd"}, "over 10 mjd ranges"),
    ],
)
def test_the_units_are_what_the_rules_hold_out(tmp_path, rules, units, words):
    split = stored(tmp_path, *rules)
    rows = split.test
    score = split.ledger.evaluate("A", "test", {"target": rows.star, "prediction": rows.star % 7})
    found = {own["noun"]: own["count"] for own in score["units"]}
    assert found == {noun: rows[column].nunique() for noun, column in units.items()}
    assert words in split.ledger.latest.events[-1]["text"]


@pytest.mark.parametrize(
    "given",
    [
        lambda chance: {"prediction": chance[:, None]},
        lambda chance: {"p_1": chance},
        lambda chance: {"p_0": 1 - chance},
        lambda chance: {"prediction": chance > 0.5, "p_1": chance},
    ],
)
def test_the_usual_outputs_of_a_binary_classifier(ledger, given):
    target, chance = ROWS.star % 2, CHANCES[:, 0]
    right = {"auc": sk.roc_auc_score(target, chance), "f1": sk.f1_score(target, chance > 0.5)}
    for name, value in right.items():
        score = ledger.evaluate("A", "test", {"target": target} | given(chance), name)
        assert score["loss"] == pytest.approx(value)


def test_a_function_keeps_its_direction_and_takes_no_other_scores_name(tmp_path):
    ledger, target = stored(tmp_path).ledger, ROWS.star.to_numpy() % 2
    ledger.declare("parity", "auc", tolerance=0.9)
    for name, every in (("poor", 3), ("good", 20)):
        given = {"target": target, "prediction": target ^ (ROWS.star % every == 0)}
        score = ledger.evaluate(name, "test", given, sk.matthews_corrcoef)
        assert (score["loss_name"], score["tolerance"]) == ("matthews_corrcoef", None)
    assert ledger.select("poor,good", on="test") == "good"
    assert ledger.evaluate("good", "test", given, sk.roc_auc_score)["loss_name"] == "auc"
    ledger.declare("parity", sk.matthews_corrcoef, tolerance=0.5)
    assert ledger.evaluate("good", "test", given, sk.matthews_corrcoef)["meets_tolerance"]
    with pytest.raises(asp.RequestError, match="no number"):
        ledger.declare("parity", tolerance="high")


@pytest.mark.parametrize(("column", "loss"), [("kind", "accuracy"), ("mjd", "mae")])
def test_shuffled_predictions_get_no_interval_unless_they_carry_the_id(tmp_path, column, loss):
    ledger = stored(tmp_path).ledger
    ledger.declare(column, loss)
    given = ROWS.assign(target=ROWS[column], prediction=ROWS[column].to_numpy()[::-1])
    plain, shuffled = given.drop(columns="star"), given.sample(frac=1, random_state=0)
    ordered = ledger.evaluate("A", "test", plain)["interval"]
    assert ledger.evaluate("A", "test", shuffled)["interval"] == pytest.approx(ordered)
    with pytest.warns(asp.AstrosplitWarning, match="order"):
        assert ledger.evaluate("A", "test", shuffled.drop(columns="star"))["interval"] is None
