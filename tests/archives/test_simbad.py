import csv as csv_module

import pytest
from astropy.table import MaskedColumn, Table

import astrosplit as asp
from tests.archives.simulated import document, reply, table_xml


def saved_rows(run):
    assert run.status == 0, run.stderr
    with run.out.open(newline="", encoding="utf-8") as file:
        return [tuple(row) for row in csv_module.reader(file)]


def test_names_of_several_files_in_batches(server, ask, csv):
    first = csv({"target": ["M31", "NGC 224", "M31", None, "flat", "Twins", "m 31"]})
    second = csv({"TARGET": ["Crab", "M1", "NGC 224", "none", "sky"]}, "second.csv")
    flags = ["--id", "target", "--batch-size", 3, "--missing", "none"]
    run = ask("resolve", first, second, *flags, out="aliases.csv")
    assert saved_rows(run) == [
        ("name", "main_id"),
        ("M31", "M  31"),
        ("NGC 224", "M  31"),
        ("flat", ""),
        ("Twins", ""),
        ("m 31", "M  31"),
        ("Crab", "M   1"),
        ("M1", "M   1"),
        ("sky", ""),
    ]
    assert [len(request.upload) for request in server.sent("sync")] == [3, 3, 2]
    assert "5 of 8 names, as 2 objects" in run.stdout
    assert "'flat', 'Twins', 'sky'" in run.stderr
    assert list(run.out.parent.iterdir()) == [run.out]


def test_names_stay_text(server, ask, csv):
    sent = ["Barnard's star", "x') OR ('a", '<b> & "c", d', "\N{GREEK SMALL LETTER PI} Men", "=1+1"]
    run = ask("resolve", csv({"name": [*sent, "bell\a", "-5"]}), "--id", "name", out="a.csv")
    (request,) = server.sent("sync")
    assert request.upload["user_specified_id"].tolist() == [*sent, "-5"]
    assert "'" not in request.form["QUERY"]
    assert dict(saved_rows(run)[1:]) == {sent[0]: "NAME Barnard's star"} | dict.fromkeys(
        [*sent[1:4], "'=1+1", "bell\a", "-5"], ""
    )


@pytest.mark.parametrize("dtype", [int, float, "S12"])
def test_bare_numbers_with_a_prefix(server, dtype):
    tic = MaskedColumn([261136679, 7, 0], mask=[False, False, True]).astype(dtype)
    aliases = asp.resolve(Table({"tic": tic}), "tic", prefix="TIC", server=server.url)
    assert list(aliases.iterrows()) == [("261136679", "* pi. Men"), ("7", "")]


def test_an_overflow_in_a_later_batch_saves_nothing(server, ask, csv):
    server.hard_limit = 2
    table = csv({"name": ["M31", "M1", "Twins", "Crab"]})
    assert ask("resolve", table, "--id", "name", "--batch-size", 2).refused("limit of 2 rows")
    assert len(server.sent("sync")) == 2


@pytest.mark.parametrize("numbers", [[], [1], [1, 1], [1, 2, 3]])
def test_each_name_must_be_answered(server, ask, csv, numbers):
    fields = {"main_id": 'datatype="char" arraysize="*"', "object_number_id": 'datatype="int"'}
    server.faults["sync"] = [reply(document(table_xml([("M 1", n) for n in numbers], fields)))]
    run = ask("resolve", csv({"name": ["M1", "M31"]}), "--id", "name")
    assert run.refused("asked about 2 names", "--batch-size")


def test_bad_input_is_refused_before_asking(server, ask, csv):
    table = csv({"name": ["M31"], "blank": [None]})
    assert ask("resolve", table, "--id", "nme").refused("Did you mean 'name'?")
    assert ask("resolve", table, "--id", "blank").refused("Every cell of 'blank' is empty")
    assert ask("resolve", table, "--id", "name", "--batch-size", 0).refused("--batch-size")
    assert not ask("resolve", table, "--id", "name", "--overwrite", out=table).refused("an input")
    assert table.read_text() == "name,blank\nM31,\n"
    assert not server.requests
