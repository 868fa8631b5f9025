import h5py
import numpy as np
import pytest

from tests.oracles import side

TESTED = np.array([side(str(i)) == "test" for i in range(40)])


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.attrs["survey"] = "simulated"
        root["id"] = np.arange(40)
        root["label"] = [f"class {i % 3}" for i in range(40)]
        images = np.arange(40 * 16, dtype="f4").reshape(40, 4, 4)
        root.create_dataset("images", data=images, chunks=(16, 4, 4), compression="gzip")
        root["images"].attrs["unit"] = "nJy"
        root["wavelength"] = np.arange(7.0)
        root["more/cutouts"] = root["images"]
        root["link"] = h5py.SoftLink("/images")
    return tmp_path / "a.h5"


def test_a_group_is_split_along_its_first_axis_and_keeps_all_else(path, split):
    run = split(path, "--id", "id", "--classes", "label")
    with h5py.File(path) as source, h5py.File(run.out / "test.h5") as test:
        for name in ("id", "label", "images", "link", "more/cutouts"):
            assert (test[name][:] == source[name][:][TESTED]).all()
        assert len(test["wavelength"]) == 7
        assert (test.attrs["survey"], test["images"].attrs["unit"]) == ("simulated", "nJy")
        assert test["images"].compression == "gzip"
    assert len(run.report["classes"]) == 3
    assert any("dataset wavelength" in line for line in run.report["not_checked"])


def test_a_dataset_as_long_elsewhere_must_be_aligned(path, split):
    with h5py.File(path, "a") as root:
        root["spectra/flux"] = np.arange(80.0).reshape(40, 2)
    assert split(path, "--id", "id").refused("--aligned spectra/flux")
    with h5py.File(split(path, "--id", "id", "--aligned", "/spectra/flux").out / "test.h5") as test:
        assert list(test["spectra/flux"][:, 0]) == list(2 * np.flatnonzero(TESTED))


def test_what_cannot_be_copied_soundly_is_refused(path, split):
    assert split(path, "--id", "images").refused("one number or text a row")
    with h5py.File(path, "a") as root:
        root["wavelength"].make_scale()
        root["images"].dims[1].attach_scale(root["wavelength"])
    assert split(path, "--id", "id").refused("points into that file", "--labels-only")
    with h5py.File(path, "a") as root:
        root["more"].attrs["pandas_type"] = "frame"
    assert split(path, "--id", "id").refused("pandas.read_hdf")


def test_a_link_to_another_file_is_refused(path, split):
    with h5py.File(path, "a") as root:
        root["cutouts"] = h5py.ExternalLink("cutouts.h5", "/x")
    assert split(path, "--id", "id").refused("every side whole", "--labels-only")
