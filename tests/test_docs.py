"""Runs the examples in the manual and in the docstrings."""

import doctest
import importlib
import inspect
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
from astrosplit.rules.rule import Rule
from tests.archives.conftest import loopback_only  # noqa: F401
from tests.conftest import complaints

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()
PAGES = sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^(?:\.venv/bin/|python3 .*/)?astrosplit (.*)", re.MULTILINE)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def check_command(line, shown):
    run = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
    printed = run.stdout + complaints(run)
    assert run.exit_code == int(line.partition("# exits")[2] or 0), printed
    assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), f"{line}\n{printed}"


def check_session(text, names):
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    test.globs = names
    assert not doctest.DocTestRunner(optionflags=LOOSELY).run(test, clear_globs=False).failed


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda p: p.name)
@pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
def test_pages_print_what_they_show_and_their_links_lead_somewhere(page, clone):
    """What needs an archive is run by tests/archives/test_manual.py."""
    text, names = re.sub(r"\\\n *", "", page.read_text()), {}
    for language, code, shown in BLOCK.findall(text) * (page.name != "archives.md"):
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            check_session(code, names)
        elif language == "sh":
            for line in COMMAND.findall(code):
                check_command(line, f"...{shown.strip().removesuffix('.')}...")
        elif language == "console":
            for step in re.split(r"^\$ astrosplit ", code, flags=re.MULTILINE)[1:]:
                check_command(*step.split("\n", 1))
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target


@pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
def test_docstrings(tmp_path, monkeypatch):
    found = pkgutil.walk_packages(astrosplit.__path__, "astrosplit.")
    names = [own.name for own in found if not re.search(r"__main__|t\.archives", own.name)]
    modules = map(importlib.import_module, ["astrosplit", *names])
    tests = [t for own in modules for t in doctest.DocTestFinder().find(own) if t.examples]
    assert len(tests) > 20
    runner = doctest.DocTestRunner(optionflags=LOOSELY)
    for test in tests:
        (tmp_path / test.name).mkdir()
        monkeypatch.chdir(tmp_path / test.name)
        if "astrosplit as asp" in test.docstring:  # as a user pastes it
            test.globs = {}
        runner.run(test)
    assert runner.failures == 0


@pytest.mark.parametrize("name", astrosplit.__all__)
def test_a_public_name_has_an_example_and_explains_each_parameter(name):
    public = getattr(astrosplit, name)
    text = inspect.cleandoc(public.__doc__)
    assert re.search(r"\nExamples\n-+\n.*>>> import .*astrosplit as asp", text, re.DOTALL)
    assert re.search(rf":: astrosplit\.{name}\b", (ROOT / "docs/api.rst").read_text())
    if inspect.isfunction(public) or issubclass(public, Rule):
        section = re.search(r"\nParameters\n-+\n(.*?)\n\n", text, re.DOTALL)[1]
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", section, re.MULTILINE)))
        assert set(listed) >= set(inspect.signature(public).parameters)


def test_the_sql_selects_the_default_test_set():
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/hash.md").read_text(), re.DOTALL)
    ids = range(-500, 5000)
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE catalogue AS FROM range({ids.start}, {ids.stop}) t(id)")
        selected = sorted(row[0] for row in database.execute(query).fetchall())
    assert selected == list(astrosplit.split({"id": ids}, astrosplit.Sources("id")).test["id"])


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
    assert sorted(linked) == [page.name for page in PAGES if "{include}" not in page.read_text()]
