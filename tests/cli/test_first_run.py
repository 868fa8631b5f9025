import os
import shutil
import subprocess
import sys
from pathlib import Path

import astrosplit as asp
from tests.conftest import COMPILING


def run_copy(folder, table, out):
    """The command, from a copy of the package. Its home is a file, so no cache fits there."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(table), "PYTHONPATH": str(folder)}
    words = [sys.executable, "-m", "astrosplit", "split", table, "--id", "star", "--no-html"]
    done = subprocess.run(
        [*words, "-o", folder / out], capture_output=True, text=True, env=environment, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stderr, (folder / out / "test.csv").read_text()


def test_an_install_that_cannot_be_written_compiles_each_time_and_says_so(tmp_path, csv):
    table = csv({"star": range(50)})
    copy = shutil.copytree(
        Path(asp.__file__).parent, tmp_path / "astrosplit", ignore=lambda *_: ["__pycache__"]
    )
    in_the_way = copy / "kernels" / "__pycache__"  # stops even root, as permissions would not
    in_the_way.touch()
    stars = [star for star in range(50) if asp.assign(star) == "test"]
    expected = "".join(f"{line}\n" for line in ["star", *stars])
    assert run_copy(tmp_path, table, "read-only") == (COMPILING, expected)
    in_the_way.unlink()
    assert run_copy(tmp_path, table, "first") == (COMPILING, expected)
    assert run_copy(tmp_path, table, "second") == ("", expected)
