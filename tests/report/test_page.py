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
    assert [tag for tag, _ in tags if tag in ("svg", "img")] == ["svg"] * 2
    assert [heading.split()[0] for heading in re.findall(r"<h2>(.*?)</h2>", page)] == [
        *["What", "The", "Sky", "Along", "What", "What", "How"],
        *["Coverage", "Classes", "What", "Not", "For"],
    ]
    assert page.index("No test row has") < page.index("What to do") < page.index("<table")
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
    assert sizes[1] < 1.1 * sizes[0] < 200_000


@pytest.mark.parametrize("mjd", [[60000.0] * 4, [np.nan] * 4, [-600000, 0, 1, 2900000]])
def test_degenerate_pictures(mjd):
    table = {"id": list("abcd"), "ra": [0.0] * 4, "dec": [90.0] * 4, "mjd": mjd}
    page = asp.split(table, asp.Sources("id", trust_id=True), balance=True).report.to_html()
    assert page.count("<svg") == (1 if np.isnan(mjd).all() else 2)


def test_the_gravest_dependencies_come_first_and_the_harmless_are_folded():
    star = np.arange(200)
    is_test = np.asarray(asp.assign(star)) == "test"
    table = {
        "star": star,
        "BIASFILE": np.where(is_test, "b1.fits", "b2.fits"),
        "DARKFILE": np.where(is_test & (star > 100), "d1.fits", "d2.fits"),
        "PFLTFILE": [f"p{i % 2}.fits" for i in star],
        "LFLTFILE": [f"l{i % 3}.fits" for i in star],
        "IDCTAB": ["i.fits"] * 200,
    }
    page = asp.split(table, asp.Sources("star")).report.to_html()
    shown, _, folded = page.partition("<details ><summary>Universal, unknown or separate")
    kinds = re.compile(r'<summary><b>(.*?)</b> <span class="status (.*?)"')
    assert kinds.findall(shown) == [("flat", "shared"), ("dark", "shared")]
    assert kinds.findall(folded) == [("distortion", "universal"), ("bias", "separate")]
    assert shown.index("<td>LFLTFILE") < shown.index("<td>PFLTFILE") < shown.index("<b>dark")


def test_a_leak_is_followed_by_what_to_do():
    page = asp.audit(train={"star": [1, 2]}, test={"star": [2, 3]}, id="star").to_html()
    assert page.index("Leak: ") < page.index("Do not quote a score") < page.index("<table")
    assert "Fit on train" not in page


def test_the_verdict_counts_what_it_cannot_tell():
    train, test = {"star": [1, 2], "flat": ["a", "b"]}, {"star": [3], "flat": [""]}
    report = asp.audit(train=train, test=test, id="star", shared="flat")
    assert report.verdict.endswith("0 of 1 examined. The files do not tell for 1 of them.")
