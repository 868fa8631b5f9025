import os
import shutil
import subprocess
import sys
from pathlib import Path

import astrosplit as asp
from tests.conftest import COMPILING


def run_copy(folder, table, out):
    """The command, from a copy of the package. Its home is that folder."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(folder), "PYTHONPATH": str(folder)}
    words = [sys.executable, "-m", "astrosplit", "split", table, "--id", "star", "--no-html"]
    done = subprocess.run(
        [*words, "-o", folder / out], capture_output=True, text=True, env=environment, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stderr, (folder / out / "test.csv").read_text()


def test_a_small_first_run_does_not_compile_and_a_large_one_says_so(tmp_path, csv):
    copy = shutil.copytree(
        Path(asp.__file__).parent, tmp_path / "astrosplit", ignore=lambda *_: ["__pycache__"]
    )
    stars = [star for star in range(50) if asp.assign(star) == "test"]
    expected = "".join(f"{line}\n" for line in ["star", *stars])
    assert run_copy(tmp_path, csv({"star": range(50)}), "small") == ("", expected)

    table = csv({"star": [*range(50)] * 8000}, "large.csv")
    expected += expected.removeprefix("star\n") * 7999
    shutil.rmtree(copy / "kernels" / "__pycache__", ignore_errors=True)
    (copy / "kernels" / "__pycache__").touch()  # stops even root, as permissions would not
    assert run_copy(tmp_path, table, "first") == (COMPILING, expected)
    assert run_copy(tmp_path, table, "second") == ("", expected)
    assert any((tmp_path / ".cache" / "astrosplit").iterdir())
