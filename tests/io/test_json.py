import json
import re

import pytest

import astrosplit as asp


@pytest.mark.parametrize("first", [2**63 - 15, 2**64 - 30, 2**64 - 15, 10**30, -(2**63) - 15])
@pytest.mark.parametrize("nested", [False, True])
def test_json_ids_beyond_int64_are_exact(first, nested, csv, tmp_path):
    ids = [*range(first, first + 30), None]
    rows = [{"id": i, "power": 1e40} for i in ids]
    text = "\n".join(json.dumps({"star": row} if nested else row) for row in rows)
    result = asp.split(csv(text, "a.jsonl"), asp.Sources("id"))
    expected = asp.split({"id": ids}, asp.Sources("id"))
    assert list(result.labels) == list(expected.labels)
    taken = list(result.test["star"]) if nested else result.test.to_dict("records")
    kind = int if 0 < first <= 2**64 - 30 else str
    assert taken == [{"id": kind(i), "power": 1e40} for i in expected.test["id"]]
    result.write(tmp_path / "out", format="csv", html=False)
    written = re.findall(r"^-?\d+", (tmp_path / "out/test.csv").read_text(), re.MULTILINE)
    assert list(map(int, written)) == expected.test["id"]


@pytest.mark.parametrize("first", [2**63, 2**70])
def test_json_ids_that_were_rounded_are_still_refused(first, csv, split):
    text = "\n".join(json.dumps({"id": first + i if i else 1e19}) for i in range(30))
    assert split(csv(text, "a.jsonl"), "--id", "id").refused("round")
