"""Runs the examples in the manual and in the docstrings."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import click
import duckdb
import pytest
from click.testing import CliRunner

import astrosplit
from astrosplit.cli import app

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()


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


def test_the_sql_selects_the_default_test_set():
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/hash.md").read_text(), re.DOTALL)
    ids = range(-500, 5000)
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE catalogue AS FROM range({ids.start}, {ids.stop}) t(id)")
        selected = sorted(row[0] for row in database.execute(query).fetchall())
    assert selected == list(astrosplit.split({"id": ids}, astrosplit.Sources("id")).test["id"])


def test_the_table_of_radii_is_what_its_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = Path("docs/radius.md").read_text()
    line = re.findall(r"^astrosplit (.*)", text, re.MULTILINE)[-1]
    assert f"```text\n{CliRunner().invoke(app, line).stdout}```" in text


def commands(group, above=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{above}{name} ")
        else:
            yield above + name, command


def flags_of(command):
    return {flag for own in command.params if isinstance(own, click.Option) for flag in own.opts}


def test_the_reference_has_every_flag_under_its_command_and_no_other():
    known = dict(commands(app))
    missing = {name: flags_of(command) for name, command in known.items()}
    for section in REFERENCE.split("\n## "):
        heading, _, body = section.partition("\n")
        if names := re.findall(r"`(.*?)`", heading):
            listed = set(re.findall(r"`(--?[a-z][a-z-]*)", body))
            assert listed <= set().union(*(flags_of(known[name]) for name in names)), heading
            missing |= {name: missing[name] - listed for name in names}
    assert {name: flags for name, flags in missing.items() if flags} == {}
    assert [name for name in known if f"| `astrosplit {name}" not in REFERENCE] == []


def test_the_reference_has_every_public_name_and_variable():
    assert set(re.findall(r"`asp\.(\w+)", REFERENCE)) == set(astrosplit.__all__)
    source = "".join(path.read_text() for path in ROOT.glob("astrosplit/**/*.py"))
    variable = re.compile(r"ASTROSPLIT_[A-Z_]+")
    assert set(variable.findall(REFERENCE)) == set(variable.findall(source))


def test_the_readme_links_every_page():
    linked = re.findall(r"\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text())
    assert sorted(linked) == sorted(page.name for page in ROOT.glob("docs/*.md"))
