"""Folders and patterns give each file once."""

import glob
from pathlib import Path

import pytest

import astrosplit as asp
from astrosplit.io.inputs import expand

FILES = ["survey/a.csv", "survey/n[1]/b.csv", "survey/n[1]/deep/c.csv"]


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch, csv):
    monkeypatch.chdir(tmp_path)
    for i, name in enumerate([*FILES, "survey/.hidden/d.csv", "elsewhere/e.csv"]):
        csv({"id": range(30 * i, 30 * i + 30)}, name)


def names(source):
    return list(map(str, expand(source)))


@pytest.mark.parametrize(
    "pattern", ["**/*.csv", "survey/**", "*/**/deep/*", "survey/**/**/?.csv", "survey/.*/**/*.csv"]
)
def test_a_pattern_matches_what_glob_does(pattern):
    matches = sorted(set(glob.glob(pattern, recursive=True)))
    assert names(pattern) == [name for name in matches if Path(name).is_file()] != []


@pytest.mark.parametrize("source", ["survey", "survey/**/*.csv"])
def test_links_that_loop_or_repeat(source):
    links = {"self": ".", "again": ".", "up": "..", "n[1]/deep/top": "../..", "z": "n[1]"}
    for name, target in (links | {"0.csv": "a.csv", "knot.csv": "knot.csv"}).items():
        Path("survey", name).symlink_to(target)
    assert names(source) == FILES
    assert names("survey/*/a.csv") == ["survey/again/a.csv"]
    with pytest.raises(asp.RequestError, match="twice"):
        expand(["survey/a.csv", "survey/self/a.csv"])


@pytest.mark.parametrize("source", ["survey", "survey/**/*.csv"])
def test_links_to_elsewhere_are_followed(source):
    Path("survey/x").symlink_to("../elsewhere")
    for name in "yz":
        Path(f"survey/{name}.csv").symlink_to(".hidden/d.csv")
    assert names(source) == [*FILES, "survey/x/e.csv", "survey/y.csv", "survey/z.csv"]


def test_a_pattern_takes_an_earlier_output_only_if_it_matches_nothing_else(split):
    for out in ("survey/first", "survey/first", "survey/second"):
        assert split("survey/**/*.csv", "--id", "id", out=Path(out)).report["rows"] == 90
    assert names("survey/*/test/a.csv") == [f"survey/{n}/test/a.csv" for n in ("first", "second")]
    assert len(names("survey/first/**/*.csv")) == 6
