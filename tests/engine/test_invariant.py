"""What a split writes passes an audit, and holds no star on two sides, whatever the files hide."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given
from hypothesis import strategies as st

import astrosplit as asp
from tests.oracles import ARCSEC, scatter
from tests.partitioning import partitions_of

TRAPS = ["twins", "spelling", "renumbered", "hours", "radians", "zero", "no id", "column"]
LINKS = [{"id": "id"}, {"radius": "1arcsec"}, {"id": "id", "radius": "2arcsec"}]


def survey(rng, traps):
    """Two files of the same stars. `star` is the truth, and no file holds it."""
    count = 150
    ra, dec = scatter(rng, rng.uniform(0, 360), rng.choice([-90, 0, 40]), 0.5, count)
    first, second = (
        pd.DataFrame({"star": own, "id": own + 100, "ra": ra[own], "dec": dec[own]}).assign(
            dec=lambda t: (t.dec + rng.uniform(-0.2, 0.2, len(t)) * ARCSEC).clip(-90, 90),
            id=lambda t: t.id.astype(object),
        )
        for own in (rng.integers(0, count, 250), rng.integers(0, count, 120))
    )
    if "twins" in traps:
        second.loc[second.star % 50 == 0, "id"] += 5000
    if "renumbered" in traps:
        second["id"] += 9000
    if "spelling" in traps:
        second["id"] = [rng.choice(["TIC {}", "tic_0{}", "TIC-{}"]).format(n) for n in second.id]
    if "no id" in traps:
        second.loc[second.index % 9 == 0, "id"] = "-999"
    if "zero" in traps:
        first.loc[first.index % 11 == 0, ["ra", "dec"]] = 0
    if "hours" in traps:
        second["ra"] /= 15
    elif "radians" in traps:
        second[["ra", "dec"]] = np.radians(second[["ra", "dec"]])
    return first, second.rename(columns={"id": "name"} if "column" in traps else {})


@pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")
@given(
    st.integers(0, 2**32),
    st.sets(st.sampled_from(TRAPS), max_size=3),
    st.sampled_from(LINKS),
    st.sampled_from([None] * 5 + [200]),
    st.sampled_from([{}, {"validation": 0.2}, {"balance": True}]),
)
def test_a_written_split_passes_the_audit(seed, traps, links, partition_rows, shares):
    tables = survey(np.random.default_rng(seed), traps)
    with tempfile.TemporaryDirectory() as name, partitions_of(partition_rows):
        files, out = [Path(name, f"{own}.csv") for own in "ab"], Path(name, "out")
        for table, file in zip(tables, files, strict=True):
            table.drop(columns="star").to_csv(file, index=False)
        try:
            result = asp.split(files, asp.Sources(**links), **shares)
        except asp.AstrosplitError:
            event("refused")
            assert traps & {"renumbered", "hours", "radians", "column"}
            return
        result.write(out, html=False)
        sides = {
            own.name: own for own in out.iterdir() if own.name in ("train", "validation", "test")
        }
        assert not asp.audit(**sides).leaked
        assert not asp.audit(**sides, **links).leaked
        rows = pd.concat(tables).assign(side=np.asarray(result.labels))
    placed = rows[(rows.side != "excluded") & (rows.ra != 0)]
    assert placed.groupby("star").side.nunique().max() == 1
    assert len(placed) > 0.8 * len(rows)
