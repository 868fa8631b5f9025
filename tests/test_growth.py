"""Work is counted in calls, which no other load on the machine can change."""

import cProfile
import pstats

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMPILED_ONLY = True  # kernels that ran as Python would be counted


def save_files(folder, count):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i in range(count):
        star = rng.integers(0, 300, 5)
        columns = {"id": star, "ra": star * 1.0, "dec": star / 10, "pmra": star * 9.0}
        columns |= {"pmdec": star * 1.0, "mjd": rng.uniform(60000, 60100, 5), "ccd": star % 7}
        pq.write_table(pa.table(columns), folder / f"{i}.parquet")
    return folder


@pytest.mark.parametrize(
    "flags",
    [
        "--id id --shared ccd --cover ra --folds 3",
        "--id id --radius 1arcsec --stratify ccd --buffer 1arcsec",
        "--period night --longitude -70",
        "--future --validation 0.1 --gap 1d",
        "--id id --test-from 60080",
        "--instrument ccd",
        "--hold-out ccd=3",
    ],
)
def test_no_step_grows_with_the_square_of_the_files(split, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("ASTROSPLIT_THREADS", "1")  # the profiler sees one thread

    def calls(folder):
        with cProfile.Profile() as profile:
            assert split(folder, *flags.split()).status == 0
        return {place: own[1] for place, own in pstats.Stats(profile).stats.items()}

    few, many = save_files(tmp_path / "few", 30), save_files(tmp_path / "many", 150)
    calls(few), calls(many)  # compiles and imports
    before, after = calls(few), calls(many)
    assert not [place for place, n in after.items() if n > max(5000, 12 * before.get(place, n))]
