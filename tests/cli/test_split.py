import os
import pty
import subprocess
import sys

import pytest

from tests.conftest import complaints

STARS = {"star": range(50), "ra": range(50), "dec": 0.5, "mjd": range(60000, 60050), "t": range(50)}


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        ("", ["No rule", "--id COLUMN", "--radius 1arcsec"]),
        ("--id stra", ["no column 'stra'", "Did you mean 'star'", "star, ra, dec"]),
        ("--id star+nope", ["no column 'nope'"]),
        ("--id star --id nope", ["no column 'nope'"]),
        ("--radius 1", ["no unit", "--radius 1arcsec"]),
        ("--radius 1kg", ["not an angle"]),
        ("--radius -1arcsec", ["between 0.5mas and 180deg"]),
        ("--radius 0arcsec", ["between 0.5mas and 180deg"]),
        ("--radius 1arcsec --ra alpha", ["no column 'alpha'"]),
        ("--radius 1arcsec --dec mjd", ["impossible Dec", "'60000' in row 0"]),
        ("--radius 2deg", ["came out empty", "1 source", "separations of up to 2deg"]),
        ("--id star --test 0.0001", ["test side came out empty", "--balance"]),
        ("--id star --test 20", ["not a fraction", "20%"]),
        ("--id star --test 1e999999999", ["not a fraction"]),
        ("--id star --test 0.6 --validation 0.4", ["nothing to train on"]),
        ("--id star --buffer 63", ["no unit"]),
        ("--id star --buffer 90deg", ["train side came out empty", "buffer"]),
        ("--id star --cell-order 30", ["0 to 29"]),
        ("--id star --gap 3d", ["--gap belongs to a rule"]),
        ("--id star --folds 1", ["from 2"]),
        ("--id star --folds 45", ["folds came out empty"]),
        ("--period night", ["longitude", "60000 (2023-02-25)"]),
        ("--period fortnight", ["no period"]),
        ("--period 30", ["not a length of time"]),
        (
            "--period month --time t",
            ["does not say what 't' counts from", "0 to 49", "--time-format"],
        ),
        ("--test-from 2023-03-01 --time t", ["counts from"]),
        ("--test-from 70000", ["70000 (2050-07-13)", "60049 (2023-04-15)"]),
        ("--test-from 03/04/2023", ["neither a value", "2023-09-13"]),
        ("--test-from 60020 --validation-from 60030", ["Validation must start before"]),
        ("--test-from 60020 --validation 0.1", ["--validation-from"]),
        ("--test-from 60020 --gap -1d", ["from zero up"]),
        ("--test-from 60020 --stratify star", ["no choice of groups"]),
        ("--regime t", ["Quote it"]),
        ("--hold-out star", ["COLUMN=A,B"]),
        ("--hold-out dec=WFC3", ["No row has dec 'WFC3'", "0.5 (50 rows)"]),
        ("--validate-on star=1", ["--hold-out star=VALUE"]),
        ("--instrument dec", ["1 dec value", "2 sides need 2 groups"]),
    ],
)
def test_bad_requests_exit_2_with_cause_and_remedy(csv, split, flags, phrases):
    assert split(csv(STARS), *flags.split()).refused(*phrases)


def test_absent_and_repeated_inputs(csv, split, tmp_path):
    assert split(tmp_path / "none.fits", "--id", "star").refused("no file")
    assert split(csv(STARS), csv(STARS), "--id", "star").refused("twice")


def test_users_text_stays_text(csv, split):
    run = split(
        csv({"[bold]id": ["\x1b[2J[/red]"] * 60 + list("abcdefghijklmnop")}), "--id", "[bold]id"
    )
    assert "id: [bold]id" in run.stdout
    assert "[/red]" in run.stdout
    assert "\x1b" not in run.stdout


def command(*arguments):
    return [sys.executable, "-m", "astrosplit", *map(str, arguments)]


def test_help_has_groups_and_examples_and_imports_nothing_heavy():
    words = [sys.executable, "-X", "importtime", *command("split", "--help")[1:]]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("New sources", "Other times", "Examples"))
    assert "numpy" not in done.stderr


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(csv, tmp_path):
    words = command("split", csv(STARS), "--id", "star", "--no-html", "--out", tmp_path / "out")
    piped = subprocess.run(words, capture_output=True, text=True, check=True)
    assert (complaints(piped), "\x1b" in piped.stdout) == ("", False)
    assert "50 groups" in piped.stdout

    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=writer, check=True, env=environment)
    os.close(writer)
    assert b"Reading" in os.read(reader, 65536)
    os.close(reader)
