import base64
import struct

import numpy as np
import pytest
from astropy.io import votable
from astropy.table import Table

import astrosplit as asp
from tests.oracles import labels, side

pytestmark = pytest.mark.filterwarnings("ignore")

ID = '<FIELD name="id" datatype="char" arraysize="*"/>'
NAMES = [f"s{i}" for i in range(30)]


def document(*tables, head=""):
    body = f"{head}<RESOURCE>{''.join(tables)}</RESOURCE>"
    return f'<?xml version="1.0"?>\n<VOTABLE version="1.4">{body}</VOTABLE>'


def table(cells, fields=ID, name="t"):
    rows = "".join(f"\n <TR>{row}</TR>" for row in cells)
    data = f"<DATA><TABLEDATA>{rows}\n</TABLEDATA></DATA>"
    return f'<TABLE name="{name}" nrows="{len(cells)}">{fields}{data}</TABLE>'


def plain(names=NAMES, **options):
    return table([f"<TD>{name}</TD>" for name in names], **options)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda text: text.replace("<TD>s", "<TD>&#115;"),
        lambda text: text.replace("<TD>", "<TD><![CDATA[").replace("</TD>", "]]></TD>"),
        lambda text: text.replace("<TR>", "<!-- <TR><TD>x</TD></TR> --><TR ID='r'>"),
        lambda text: text.replace("<RESOURCE>", "<!-- <TABLEDATA> --><RESOURCE>"),
        lambda text: text.replace("<T", "<v:T").replace("</T", "</v:T"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("</TD>", " </TD >"),
    ],
)
def test_any_spelling_of_the_xml_gives_the_same_ids(csv, spelling):
    path = csv(spelling(document(plain())), "a.vot")
    assert labels(asp.split(path, asp.Sources("id"))) == list(map(side, NAMES))


def test_only_the_rows_and_their_count_change(csv, split):
    head = '<INFO name="QUERY" value="a &lt; b"/><!-- kept -->'
    run = split(csv(document(plain(), head=head), "a.vot"), "--id", "id")
    tested = [name for name in NAMES if side(name) == "test"]
    assert (run.out / "test.vot").read_text() == document(plain(tested), head=head)


def test_empty_cells_and_declared_nulls_are_missing(csv):
    field = '<FIELD name="id" datatype="int"><VALUES null="-9"/></FIELD>'
    cells = ["<TD/>", "<TD></TD>", "<TD> -9 </TD>", *(f"<TD>{i}</TD>" for i in range(20))]
    found = labels(asp.split(csv(document(table(cells, field)), "a.vot"), asp.Sources("id")))
    assert found == ["excluded"] * 3 + [side(str(i)) for i in range(20)]


@pytest.mark.parametrize("encoding", ["binary", "binary2"])
def test_binary_rows_with_arrays_and_unicode(tmp_path, split, encoding):
    lists = np.fromiter((np.ma.array(range(i % 4), "i4", mask=False) for i in range(30)), object)
    rows = Table({"list": lists, "grid": np.ones((30, 2, 3)), "flag": [True] * 30})
    rows["id"] = [f"\N{GREEK SMALL LETTER ALPHA} {name}" for name in NAMES]
    votable.from_table(rows).to_xml(str(tmp_path / "a.vot"), tabledata_format=encoding)
    run = split(tmp_path / "a.vot", "--id", "id")
    tested = np.array([side(name.replace(" ", "")) == "test" for name in rows["id"]])
    found = Table.read(run.out / "test.vot")
    assert list(found["id"]) == list(rows["id"][tested])
    assert list(map(len, found["list"])) == list(map(len, lists[tested]))
    assert split(tmp_path / "a.vot", "--id", "grid").refused("one number or text a row")


def test_a_stream_whose_rows_were_encoded_one_by_one(csv):
    stream = "\n".join(base64.b64encode(struct.pack(">i", i)).decode() for i in range(30))
    data = f'<DATA><BINARY><STREAM encoding="base64">{stream}</STREAM></BINARY></DATA>'
    path = csv(document(f'<TABLE><FIELD name="id" datatype="int"/>{data}</TABLE>'), "a.vot")
    assert labels(asp.split(path, asp.Sources("id"))) == [side(str(i)) for i in range(30)]


def test_other_tables_are_chosen_aligned_or_copied(csv, split):
    flux = '<FIELD name="flux" datatype="char" arraysize="*"/>'
    tables = [plain([], name="none"), plain(NAMES[:3], fields=flux, name="short"), plain()]
    path = csv(document(*tables, plain(fields=flux, name="long")), "a.vot")
    assert split(path, "--id", "id").refused("as long as the table", "--aligned long")
    run = split(path, "--id", "id", "--aligned", "long")
    _, short, main, long = (t.array for t in votable.parse(run.out / "test.vot").iter_tables())
    assert list(main["id"]) == list(long["flux"]) == [n for n in NAMES if side(n) == "test"]
    assert len(short) == 3
    assert any("table short" in line for line in run.report["not_checked"])
    assert split(path, "--id", "flux", "--table", "long", "--aligned", "none").report["rows"] == 30
    assert split(path, "--id", "id", "--table", "other").refused("it has short, t, long")


def test_a_time_system_gives_the_origin(csv, split):
    head = '<TIMESYS ID="t" timeorigin="2455197.5" timescale="TCB" refposition="BARYCENTER"/>'
    field = '<FIELD name="time" datatype="double" unit="d" ref="t"/>'
    path = csv(document(plain(np.arange(1700.5, 1730), fields=field), head=head), "a.vot")
    assert split(path, "--test-from", "2014-09-17").report["sides"]["test"]["rows"] == 10


def test_a_time_system_with_no_origin_gives_the_scale(csv):
    head = '<TIMESYS ID="t" timescale="TT" refposition="GEOCENTER"/>'
    field = '<FIELD name="time" datatype="char" arraysize="*" ref="t"/>'
    times = [f"2020-01-01T00:{minute:02}:00" for minute in range(30)]
    path = csv(document(plain(times, fields=field), head=head), "a.vot")
    # TT was 69 s ahead of UTC.
    assert labels(asp.split(path, asp.Cut(test_from="2020-01-01T00:20:00"))).count("test") == 8


def test_a_document_below_a_simbad_script_and_a_field_by_its_id(csv, split):
    script = "::script::::\n\nvotable open\n\n::data::::\n\n"
    text = script + document(plain(fields=ID.replace("name=", 'ID="main_id" name=')))
    tested = [name for name in NAMES if side(name) == "test"]
    for flags in ([], ["--format", "csv"]):
        run = split(csv(text, "a.txt"), "--id", "main_id", *flags)
        assert list(asp.load(run.out).test["id"]) == tested


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (document(table(["<TD>a</TD>", "<TD>b</TD><TD>c</TD>"])), "row 1"),
        (document(plain()).replace("<TD>s3", "<TD>&s3"), "not sound XML"),
        ("<!DOCTYPE html><html><body>Gateway Timeout</body></html>", "error page"),
        ('<!DOCTYPE VOTABLE [<!ENTITY a "b">]><VOTABLE/>', "entities"),
        (document(), "holds no table"),
        (
            document(f'<TABLE>{ID}<DATA><BINARY><STREAM href="rows.bin"/></BINARY></DATA></TABLE>'),
            "in another file",
        ),
    ],
    ids=range(6),
)
def test_refusals(csv, split, text, cause):
    assert split(csv(text, "a.vot"), "--id", "id").refused(cause)
