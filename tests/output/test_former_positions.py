import numpy as np
import pytest
from astropy.io import fits

from tests.oracles import image


@pytest.mark.parametrize("flags", [[], ["--labels-only"]])
def test_stars_that_were_remembered_at_their_plates_keep_their_sides(tmp_path, split, flags):
    """A file with no fibre is placed as those with one used to be."""
    paths = [image(tmp_path / f"in/{i:02}.fits", RA=10.0 + i, DEC=5.0) for i in range(30)]
    old = split(tmp_path / "in", "--radius=1arcsec", "--test=0.5", *flags)
    recipe, before = old.out / "recipe.toml", old.assignments.split.to_numpy()
    recipe.write_text(recipe.read_text().replace(" from RA, DEC", " (deg)"))
    torn = [np.flatnonzero(before == side)[0] for side in ("train", "test")]
    for i, path in enumerate(paths):
        with fits.open(path, "update") as hdus:
            hdus[0].header.update(PLUG_RA=100.0 if i in torn else 10.3 + i, PLUG_DEC=5.5)

    expected = np.where(np.isin(np.arange(30), torn), "excluded", before).tolist()
    new = split(tmp_path / "in", "--previous", old.out)
    assert new.assignments.split.tolist() == expected
    assert split(tmp_path / "in", "--previous", new.out).assignments.split.tolist() == expected
