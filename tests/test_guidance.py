"""What the API logs, and whether its remedies can be followed."""

import logging
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import astrosplit as asp
from astrosplit.columns.dataset import TooManyRowsError

BANDS = {"mjd_g": 60000.0 + np.arange(100), "mjd_r": 60000.5 + np.arange(100)}


def test_steps_and_the_verdict_are_logged_and_nothing_is_printed(tmp_path, caplog, capsys):
    with caplog.at_level(logging.INFO, "astrosplit"):
        report = asp.split({"id": range(60)}, asp.Sources("id")).write(tmp_path, html=False)
    assert {"Reading", "Grouping", "Examining", "Writing", report.verdict} == set(caplog.messages)
    assert {(r.name, r.levelname) for r in caplog.records} == {("astrosplit", "INFO")}
    assert capsys.readouterr() == ("", "")


def test_an_ambiguous_time_is_named_in_the_cut_and_then_is_ambiguous_no_more():
    with pytest.raises(asp.AstrosplitError, match=r"Cut\('mjd_g', \.\.\.\)"):
        asp.split(BANDS, asp.Cut(future=True))
    report = asp.split(BANDS, asp.Cut("mjd_g", future=True)).report
    assert [own.name for own in report.coverage] == ["mjd_g"]
    assert "could be any" not in " ".join(report.not_checked)


def test_another_split_is_sent_to_another_folder_by_write(tmp_path):
    asp.split({"id": range(60)}, asp.Sources("id")).write(tmp_path, html=False)
    with pytest.raises(asp.AstrosplitError, match=r"in Python, \.write\('NEW'\)"):
        asp.split({"id": range(60)}, asp.Sources("id"), salt="b").write(tmp_path)


def test_a_release_too_small_to_fill_the_sides_names_what_works(tmp_path):
    first = asp.split({"id": range(60)}, asp.Sources("id"))
    first.write(tmp_path, html=False)
    with pytest.raises(asp.AstrosplitError, match=r"(?s)came out empty.*load\(DIR\)\.assign"):
        asp.split({"id": [3]}, previous=tmp_path)
    assert list(asp.load(tmp_path).assign({"id": [3]})) == [first.labels[3]]


def test_folds_of_a_dask_frame_say_to_compute_it():
    with pytest.raises(asp.AstrosplitError, match="Compute the columns"):
        asp.folds(dd.from_pandas(pd.DataFrame({"id": range(60)})), asp.Sources("id"))


def test_a_release_with_no_keys_is_told_to_check_its_columns(tmp_path):
    asp.split({"id": range(60)}, asp.Sources("id")).write(tmp_path, html=False)
    with pytest.raises(asp.AstrosplitError, match="Check the columns and --missing"):
        asp.split({"id": ["", ""]}, previous=tmp_path)


def test_an_audit_is_sent_to_another_folder_by_out(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(asp.AstrosplitError, match="out='NEW'"):
        asp.audit(train={"id": [1]}, test={"id": [2]}, id="id", out=tmp_path)


@pytest.mark.parametrize(
    "error",
    [asp.DataError("Bad.", "Mend it.", rows=[3]), TooManyRowsError(9, 5)],
)
def test_errors_reach_another_process_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.args, vars(copy)) == (type(error), error.args, vars(error))
