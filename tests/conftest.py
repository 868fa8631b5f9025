import gc
import inspect
import json
import os
from functools import partial, partialmethod
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from astrosplit.cli import app
from tests.kernels.both_ways import kernels_run_both_ways  # noqa: F401
from tests.partitioning import partitions_of

gc.set_threshold(50_000)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("ASTROSPLIT_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if "mix_stderr" in inspect.signature(CliRunner).parameters:  # click before 8.2
    CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)

COMPILING = "Compiling for this machine. This takes some seconds.\n"


def pytest_collection_finish():
    gc.freeze()  # all that was imported stays, so the collector need not search it again


def complaints(run):
    """Its standard error, without the notice that depends on which test came first."""
    return run.stderr.replace(COMPILING, "")


@pytest.fixture(scope="session")
def data():
    """The folder of real survey files, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ASTROSPLIT_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("the real survey files are absent; ASTROSPLIT_TEST_DATA names their folder")
    return folder


@pytest.fixture(params=[None, 4], ids=["in memory", "in partitions"])
def partition_rows(request):
    """Runs a test twice. Only files are split in partitions, so it must save its tables."""
    with partitions_of(request.param):
        yield request.param


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def report(self):
        assert self.status != 2, self.stderr
        return json.loads((self.out / "report.json").read_text())

    @property
    def assignments(self):
        assert self.status != 2, self.stderr
        return pd.read_parquet(self.out / "assignments.parquet")

    @property
    def dependencies(self):
        return {dependency["name"]: dependency for dependency in self.report["dependencies"]}

    def refused(self, *phrases):
        """Exit status 2, with a cause and a remedy that hold these phrases, and no output."""
        assert (self.status, self.stdout) == (2, ""), self.stdout + self.stderr
        assert self.stderr.startswith("error: ")
        assert len(self.stderr.splitlines()) >= 2
        for phrase in phrases:
            assert phrase in self.stderr
        return not self.out.exists()


@pytest.fixture
def split(tmp_path):
    """Runs `astrosplit split`, into a new folder unless `out` names one."""
    runs = []

    def run(*arguments, out=None, command="split", html=False):
        out = out or tmp_path / f"out{len(runs)}"
        words = [command, *map(str, arguments), "--out", str(out), *["--no-html"] * (not html)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        runs.append(Run(result.exit_code, result.stdout, complaints(result), out))
        return runs[-1]

    return run


@pytest.fixture
def audit(split):
    return partial(split, command="audit")


@pytest.fixture
def csv(tmp_path):
    """Saves text, bytes or a dict of columns as a file."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            content = pd.DataFrame(content).to_csv(index=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
