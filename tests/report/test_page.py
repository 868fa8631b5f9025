import re
from html.parser import HTMLParser

import numpy as np
import pytest

import astrosplit as asp
from tests.engine.test_splitting import survey

pytestmark = pytest.mark.filterwarnings("ignore::astrosplit.AstrosplitWarning")


def tags_of(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_page_is_whole_in_order_and_keeps_users_text_as_text(csv, split):
    hostile = "<script>alert(1)</script>$\\bad{$"
    table = (
        survey(0)
        .assign(kind=lambda t: hostile + t.kind.astype(str))
        .rename(columns={"mjd": hostile})
    )
    flags = ("--id", "star", "--future", "--time", hostile, "--shared", "kind", "--classes", "kind")
    page = (split(csv(table.to_csv()), *flags, html=True).out / "report.html").read_text()
    tags = tags_of(page)
    assert not {"script", "link", "iframe", "a"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for tag, attributes in tags if tag == "img"] == [
        "data:image/png"
    ] * 2
    assert [heading.split()[0] for heading in re.findall(r"<h2>(.*?)</h2>", page)] == [
        *["Sky", "Along", "What", "What", "How", "Coverage", "Classes", "What", "Not", "For"]
    ]
    assert page.index("No test row has") < page.index("<table")
    assert "Remedies for <b>kind" in page


def test_a_notebook_gets_a_fragment_whose_size_does_not_grow_with_the_rows():
    sizes = []
    for rows in (30_000, 600_000):
        ra, dec, mjd = np.random.default_rng(0).random((3, rows))
        result = asp.split(
            {"ra": ra * 90, "dec": dec * 60, "mjd": 60000 + mjd}, asp.Sources(radius="1arcsec")
        )
        sizes.append(len(fragment := result.report._repr_html_()))
        assert "<html" not in fragment
        assert "random sample of 20,000 rows" in fragment
    assert sizes[1] < 1.1 * sizes[0] < 1_000_000


@pytest.mark.parametrize("mjd", [[60000.0] * 4, [np.nan] * 4, [-600000, 0, 1, 2900000]])
def test_degenerate_pictures(mjd):
    table = {"id": list("abcd"), "ra": [0.0] * 4, "dec": [90.0] * 4, "mjd": mjd}
    page = asp.split(table, asp.Sources("id", trust_id=True), balance=True).report.to_html()
    assert page.count("<img") == (1 if np.isnan(mjd).all() else 2)
