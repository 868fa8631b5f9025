"""A name with a line break or an escape code is shown, and a printed command can be pasted."""

import os
import shutil
import subprocess
import warnings

import numpy as np
import pytest
from astropy.table import Table
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import astrosplit as asp
from astrosplit._core.errors import shell_word
from astrosplit.cli import app

ODD = "\x1b[31m\nFORGED\u2028'$x"
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="it pastes into bash")


def assert_is_text(printed):
    assert "FORGED" in printed.upper()
    assert printed.replace("\n", "").isprintable()
    assert not any(line.strip().upper().startswith("FORGED") for line in printed.splitlines())


def pasted(line):
    """The words that a shell makes of it."""
    done = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True)
    return list(map(os.fsdecode, done.stdout.split(b"\0")[:-1]))


@needs_bash
@given(st.lists(st.text("a7 '\"\\$`!*;\n\t\x1b\x85é\u202e\udcff"), min_size=1, max_size=4))
def test_any_words_can_be_pasted(words):
    line = " ".join(map(shell_word, words))
    assert line.isprintable()
    assert pasted(line) == words


@needs_bash
@pytest.mark.parametrize("name", [ODD, "UT date", "a --b;c", "plain"])
def test_the_flag_of_a_remedy_can_be_pasted(name):
    error = asp.RequestError(name, ("Choose", f"--time {name} --regime 'z>=1' --future --replace"))
    _, remedy = error.describe().splitlines()
    expected = ["--time", name, "--regime", "z>=1", "--future", "--replace"]
    assert pasted(remedy.removeprefix("  Choose:")) == expected


@pytest.fixture
def table(tmp_path):
    star = np.arange(200) // 2
    columns = {"id": star, f"x{ODD}": star * 1.0, f"flat{ODD}": star % 20}
    Table(columns | {"kind": [f"{s % 2}{ODD}" for s in star]}).write(
        path := tmp_path / f"a{ODD}.parquet"
    )
    return path


@needs_bash
def test_the_summary_and_its_commands(table, split, tmp_path):
    flags = "--id", "id", "--classes", "kind", "--shared", f"flat{ODD}"
    run = split(table, *flags, out=tmp_path / f"out{ODD}")
    assert_is_text(run.stdout + run.stderr)
    lines = [line for line in run.stdout.splitlines() if line.strip().startswith("astrosplit ")]
    words = pasted(lines[0])
    assert str(table) in words
    assert CliRunner().invoke(app, words[1:]).exit_code == 0


def test_errors(table, split):
    assert_is_text(split(table, "--id", "absent").stderr)
    assert_is_text(split(f"{table}.gone", "--id", "id").stderr)
    with pytest.raises(asp.ColumnError) as caught:
        asp.split(table, asp.Sources("absent"))
    assert_is_text(str(caught.value))


def test_a_plot_warns_of_no_letter(table, split):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        Table({"x\x1b\nFORGED": np.arange(99.0)}).write(table, overwrite=True)
        run = split(table, "--time", "x\x1b\nFORGED", "--test-from", "80", html=True)
    assert_is_text(run.stdout)
    assert run.status == 0


def test_the_ledger_and_the_questions_to_a_folder(table, split):
    out = str(split(table, "--id", f"flat{ODD}").out)
    for words in (
        ["ledger", "fit", out, f"m{ODD}", "--used", "train"],
        ["ledger", "show", out],
        ["explain", out, "3"],
        ["diff", out, str(split(table, "--separate", f"flat{ODD}").out)],
    ):
        done = CliRunner().invoke(app, words)
        assert done.exit_code == (words[0] == "diff"), done.output
        assert_is_text(done.output)
