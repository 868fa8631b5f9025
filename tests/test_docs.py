"""Runs the examples in the manual and in the docstrings."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import astrosplit
from astrosplit.cli import app

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
@pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
def test_pages_run_and_their_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^astrosplit (.*)", code, re.MULTILINE):
            result = CliRunner().invoke(
                app, shlex.split(line, comments=True), catch_exceptions=False
            )
            assert result.exit_code == line.endswith("# exits 1"), result.output
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target


def test_docstrings():
    found = pkgutil.walk_packages(astrosplit.__path__, "astrosplit.")
    names = ["astrosplit", *(module.name for module in found if "__main__" not in module.name)]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.failed for result in results) == 0 < sum(r.attempted for r in results)


def test_the_example_survey_is_what_its_generator_writes():
    simulate = runpy.run_path(str(ROOT / "examples/make_survey.py"))["simulate"]
    assert simulate().to_csv() == (ROOT / "examples/survey.csv").read_text()
