import numpy as np
import pandas as pd

from tests.oracles import separations


def test_each_leak_stands_beside_its_nearest_development_row(audit, csv, partition_rows):
    rng = np.random.default_rng(0)
    stars = rng.integers(0, 12, 70)
    rows = pd.DataFrame({"id": stars, "set": rng.choice(["train", "validation", "test"], 70)})
    rows["ra"], rows["dec"] = (stars + rng.normal(0, 1e-4, (2, 70))) * [[1], [-1]]
    rows["ra"] %= 360
    rows.loc[len(rows)] = 99, "test", 200, 0
    flags = "--split-column", "set", "--id", "id", "--radius", "3arcsec"
    run = audit(csv(rows.to_csv(index=False)), *flags)
    leaks = pd.read_parquet(run.out / "leaks.parquet")
    arcsec = 3600 * separations(rows.ra.to_numpy(), rows.dec.to_numpy())
    arcsec[:, rows.set == "test"] = np.inf
    assert leaks.kind.nunique() == 3
    assert leaks.match_row.tolist() == arcsec[leaks.row].argmin(axis=1).tolist()
    np.testing.assert_allclose(leaks.separation_arcsec, arcsec[leaks.row].min(axis=1), 1e-6)
    told = run.report["leaks"]
    assert told["test_share"] == leaks.row.nunique() / sum(rows.set == "test") < 1
    examples = pd.DataFrame(told["examples"])
    assert examples.match_row.tolist() == leaks.groupby("kind").head(20).match_row.tolist()
