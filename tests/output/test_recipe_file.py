import shutil
from pathlib import Path

import numpy as np
import pytest

import astrosplit as asp
from tests.oracles import labels


@pytest.fixture
def survey(csv):
    rng = np.random.default_rng(0)
    star = rng.integers(0, 200, 3000)
    columns = {"star": star, "ra": star * 1.0, "dec": 0.0, "mjd": rng.uniform(59000, 60000, 3000)}
    return csv(columns | {"site": rng.choice(list("ABCD"), 3000), "z": rng.random(3000)})


@pytest.mark.parametrize(
    "flags",
    [
        '--id star --id site+star --salt a"\\b --test 1/3 --validation 10% --missing 7 --folds 3',
        "--radius 1arcsec --cell-order 9 --buffer 1.5deg --stratify z --bins 0.3,0.6",
        "--id star --future --gap 10d --longitude 20",
        "--period 30d --instrument site --balance",
        "--hold-out site=A --validate-on site=B --regime z<=0.3",
    ],
)
def test_a_recipe_reproduces_its_split(survey, split, flags):
    first = split(survey, *flags.split())
    again = split(survey, "--recipe", first.out / "recipe.toml")
    assert again.assignments.equals(first.assignments)
    assert (again.out / "recipe.toml").read_text() == (first.out / "recipe.toml").read_text()
    assert "is the one that the recipe records" in again.stdout
    assert split(survey, *flags.split(), "--recipe", first.out).assignments.equals(
        first.assignments
    )


def test_a_flag_may_not_contradict_the_recipe(survey, split):
    recipe = split(survey, "--id", "star").out / "recipe.toml"
    for flags in ("--test 0.3", "--id site", "--id star --radius 1arcsec", "--future", "--balance"):
        assert split(survey, "--recipe", recipe, *flags.split()).refused("contradicts the recipe")
    assert labels(asp.split(survey, recipe=recipe)) == labels(
        asp.split(survey, asp.Sources("star"))
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 99", "Upgrade"),
        ('hash = "md5-v2"', "Upgrade"),
        ("test = ", "cannot be read"),
        ("tets = 0.1", "Did you mean 'test'"),
        ("rules = 3", "[[rules]]"),
        ('balance = "no"', "balance cannot be"),
        ('[[rules]]\nkind = "stars"', "not one of sources"),
        ('[[rules]]\nkind = "sources"\nradius = 1', "no unit"),
        ('[[rules]]\nkind = "categories"', "column"),
    ],
)
def test_a_bad_recipe_is_refused(survey, split, csv, text, cause):
    assert split(survey, "--recipe", csv(text, "recipe.toml")).refused(cause)


@pytest.mark.parametrize("name", ["format_1", "format_2", "format_2_in_parts"])
def test_a_stored_folder_opens_and_gives_the_same_sides(split, tmp_path, name):
    stored, here = tmp_path / "stored", Path(__file__).with_name("earlier")
    shutil.copytree(here / name, stored / "out")
    shutil.copy(here / "survey.csv", stored)
    before = {name: (stored / "out" / name).read_bytes() for name in ("train.csv", "test.csv")}
    assert "is the one" in split(stored / "survey.csv", "--recipe", stored / "out").stdout
    assert split(stored / "survey.csv", out=stored / "out").status == 0
    assert {name: (stored / "out" / name).read_bytes() for name in before} == before
    assert asp.load(stored / "out").ledger.show().events[1]["text"] == "Fitted A on train."
    assert asp.explain(stored / "out", 0).names["detection"][0] == "0"
