"""Runs the examples of docs/archives.md and of docstrings, on the loopback server."""

import doctest
import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import astrosplit
from astrosplit.cli import app

PAGE = (Path(__file__).parents[2] / "docs/archives.md").read_text()
ADDRESS = re.compile(r"https://[\w./-]+")
PUBLIC = [getattr(astrosplit, name) for name in astrosplit.__all__]


@pytest.fixture
def page(server, csv, tmp_path, monkeypatch):
    csv({"target": ["M31", "NGC 224", "flat"]}, "log.csv")
    csv({"tic": [261136679]}, "tess.csv")
    monkeypatch.chdir(tmp_path)
    return ADDRESS.sub(server.url, PAGE)


def test_commands(page, server):
    lines = re.findall(r"^\$ astrosplit (.*)", page, re.MULTILINE)
    for line in lines:
        mirror = ["--server", server.url] * line.startswith(("resolve", "fetch v", "fetch m"))
        result = CliRunner().invoke(app, [*shlex.split(line), *mirror], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert len(lines) == PAGE.count("\n$ ") > 0


@pytest.fixture
def local_functions(server, monkeypatch):
    for name in ("resolve", "fetch_vizier", "fetch_mast"):
        local = partial(getattr(astrosplit, name), server=server.url)
        monkeypatch.setitem(vars(astrosplit), name, local)


def test_python(page, local_functions):
    names = {}
    exec("\n".join(re.findall(r"^>>> (.*)", page, re.MULTILINE)), names)
    assert names["aliases"]["main_id"].tolist() == ["M  31", "M  31", ""]
    assert len(names["result"].labels) == len(names["stars"])


@pytest.mark.parametrize("public", [own for own in PUBLIC if ".archives." in own.__module__])
def test_docstrings(public, page, server, local_functions):
    text = ADDRESS.sub(server.url, public.__doc__)
    test = doctest.DocTestParser().get_doctest(text, {}, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert failed == 0 < attempted
