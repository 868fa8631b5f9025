import json
import re

import pytest

import astrosplit as asp
from tests.oracles import side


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


ROWS = [[2**62 + i // 2, f"é]{i}", i // 2 * 0.01, None if i == 3 else 0.5] for i in range(40)]
NAMES = ["id", "note", "x", "y"]
DESCRIBED = [{"name": name} for name in NAMES[:2]] + [
    {"name": name, "unit": "rad", "ucd": f"pos.eq.{axis};meta.main"}
    for name, axis in (("x", "ra"), ("y", "dec"))
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "whole",
    [
        {"metadata": DESCRIBED, "data": ROWS},
        {"nöte": {"data": [1]}, "data": ROWS, "columns": NAMES, "status": "data"},
        {"data": [dict(zip(NAMES, row, strict=True)) for row in ROWS], "fields": DESCRIBED},
    ],
)
def test_rows_inside_one_object_are_split_and_the_rest_is_kept(whole, indent, csv, split):
    run = split(csv(json.dumps(whole, indent=indent, ensure_ascii=False), "a.json"), "--id", "id")
    for name in ("train", "test"):
        rows = [r for r, own in zip(whole["data"], ROWS, strict=True) if side(str(own[0])) == name]
        assert json.loads((run.out / f"{name}.json").read_text()) == whole | {"data": rows}
    assert ("x, y (rad)" in run.stdout) == ("columns" not in whole)


@pytest.mark.parametrize(
    "whole",
    [
        {"columns": NAMES, "index": list(range(40)), "data": ROWS},
        {"columns": NAMES, "data": [*ROWS, [1]]},
        {"data": ROWS},
    ],
)
def test_other_objects_are_refused(whole, csv, split):
    assert split(csv(json.dumps(whole), "a.json"), "--id", "id").refused("not records")


def test_a_word_among_numbers_is_missing(csv):
    rows = [{"id": i, "ra": "NA" if i == 2 else i / 2, "dec": 5} for i in range(30)]
    result = asp.split(csv(json.dumps(rows), "a.json"), asp.Sources(radius="1arcsec"))
    assert [i for i, own in enumerate(result.labels) if own == "excluded"] == [2]
