import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

WATCHED_RUN = """
import os, sys

def forbid_sockets(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        print(event, file=sys.stderr, flush=True)
        os._exit(9)  # no library can catch this

def loaded(*names):
    return [name for name in names if name in sys.modules]

sys.addaudithook(forbid_sockets)
import astrosplit
from astrosplit.cli import app

def run(*words):
    assert not app(list(words), standalone_mode=False), words

for command in (["resolve"], ["fetch", "vizier"], ["fetch", "tap"], ["fetch", "mast"]):
    run(*command, "--help")
assert not loaded("numpy", "astropy")
out = sys.argv[1]
run("split", "examples/survey.csv", "--radius", "1arcsec", "--future", "--out", out)
run("audit", "--train", f"{out}/train.csv", "--test", f"{out}/test.csv", "--radius", "1arcsec")
assert not loaded("astroquery", "pyvo", "requests")
"""


def test_import_help_split_and_audit_open_no_socket_and_load_no_client(tmp_path):
    command = [sys.executable, "-c", WATCHED_RUN, tmp_path / "out"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "out/report.html").exists()
