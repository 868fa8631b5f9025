"""What the package needs, and what it says of itself."""

import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

import astrosplit

ROOT = Path(__file__).parents[1]
WITHOUT_EXTRAS = """
import sys
for name in "astroquery pyvo requests urllib3 dask distributed matplotlib scipy sklearn".split():
    sys.modules[name] = None
from astrosplit import *
from astrosplit.cli import main

split(sys.argv[1], Sources(radius="1arcsec")).write("out")
try:
    fetch_tap("http://127.0.0.1:1", "SELECT 1")
except RequestError as error:
    print(error)
sys.argv[1:] = ["resolve", sys.argv[1], "--id", "kind", "--out", "aliases.csv"]
main()
"""


def test_the_main_job_needs_no_extra_and_the_archives_name_theirs(tmp_path):
    words = [sys.executable, "-c", WITHOUT_EXTRAS, ROOT / "examples/survey.csv"]
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "out/report.html").exists(), run.stderr
    assert run.returncode == 2
    assert "extra [archives]" in run.stdout
    assert "extra [archives]" in run.stderr


def test_the_citation_is_of_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert cited["version"] == project["version"] == astrosplit.__version__
    assert cited["license"] == project["license"]
