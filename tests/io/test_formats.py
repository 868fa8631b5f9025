"""The registry: the manual's recipe for a new format, and what a run imports."""

import gzip
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from astrosplit.io.formats import REGISTRY
from tests.oracles import side
from tests.samples import saved

MANUAL = (Path(__file__).parents[2] / "docs/development.md").read_text()


def python(script, *words):
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_format_is_one_file_and_one_line(tmp_path, csv):
    section = MANUAL.partition("## Adding a format")[2].partition("\n## ")[0]
    module, line = re.findall(r"```py\n(.*?)\n```", section, re.DOTALL)
    csv(module, "added/feather.py")
    records = pd.DataFrame({"id": np.arange(60) // 2, "mag": np.arange(60.0)})
    records.to_feather(stream := io.BytesIO())
    csv(gzip.compress(stream.getvalue()), "survey/stars.feather.gz")
    csv(records.to_csv(index=False), "stars.csv")
    script = f"""
import os, sys
import astrosplit as asp, astrosplit.io
from astrosplit.io.formats import REGISTRY, Format
os.chdir(sys.argv[1])
astrosplit.io.__path__.append(os.path.abspath("added"))
REGISTRY.insert(0, {line})
asp.split("survey", asp.Sources("id")).write("copied", html=False)
asp.split("stars.csv", asp.Sources("id")).write("converted", html=False, format="feather")
print(asp.load("copied").train["mag"].to_pylist())
"""
    sides = np.array([side(str(star)) for star in records.id])
    assert python(script, tmp_path).strip() == str(records.mag[sides == "train"].tolist())
    with gzip.open(tmp_path / "copied/test.feather.gz") as copied:
        for rows in map(pd.read_feather, (copied, tmp_path / "converted/test.feather")):
            assert rows.values.tolist() == records[sides == "test"].values.tolist()


@pytest.mark.parametrize("kind", ["fits", "parquet"])
def test_only_the_format_in_use_is_imported(kind, tmp_path):
    script = """
import sys, astrosplit as asp
asp.split(sys.argv[1], asp.Sources("name")).write(sys.argv[2], html=False)
print(*sys.modules)
"""
    loaded = python(script, saved(kind, tmp_path), tmp_path / "out").split()
    assert [own.name for own in REGISTRY if f"astrosplit.io.{own.module}" in loaded] == [kind]
