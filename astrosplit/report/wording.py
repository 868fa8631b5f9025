"""The report in sentences: for the terminal, the page, and a paper."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from astrosplit._core.errors import counted, listing, shell_word
from astrosplit.auditing.sharing import DERIVED, SHARED, UNIVERSAL, Remedy
from astrosplit.columns.angles import show_angle

if TYPE_CHECKING:
    from astrosplit.report.model import Report


def price(remedy: Remedy) -> str:
    if remedy.rows is None:
        return f"not possible. {remedy.refused}"
    rows = ", ".join(f"{count:,} {side}" for side, count in remedy.rows.items() if count)
    return f"leaves {rows}; status {remedy.status}"


def coverage_sentences(report: Report) -> Iterator[str]:
    for coverage in report.coverage:
        if coverage.test_rows_outside:
            yield (
                f"Extrapolation: {coverage.name} is outside the development range in "
                f"{counted(coverage.test_rows_outside, 'test row')}."
            )
    if near := report.neighbours:
        among = f", in a sample of {near.test_rows_measured:,}" if near.sample else ""
        yield (
            f"From a test row to the nearest development row{among}: at least "
            f"{show_angle(near.least_arcsec / 3600)}, "
            f"median {show_angle(near.median_arcsec / 3600)}."
        )


def advice(report: Report) -> Iterator[tuple[str, str | None]]:
    """What to do about the verdict, most urgent first. Each has a command, if one would do it."""
    leaks, rules = report.leaks, "--id COLUMN or --radius 1arcsec"
    for own in (own for own in report.dependencies if own.status == DERIVED):
        cures = (r.command for r in own.remedies if r.status not in (None, DERIVED))
        words = f"Build {own.name} again without test observations, or keep its users apart."
        yield words, next(cures, None)
    if leaks.kinds.get("time-order"):
        yield "Split again with --future, so that all of the test comes later.", None
    if any(rows for kind, rows in leaks.kinds.items() if kind != "time-order"):
        yield (
            "Do not quote a score on this test. Take the rows that leaks.parquet lists out of "
            f"the test, or split again by source: {'' if leaks.command else f'{rules}.'}".strip(),
            leaks.command,
        )
    elif leaks.test_rows is None:
        yield f"Check whether the test's sources were trained on: add {rules}.", None
    elif leaks.test_rows:
        yield "For a claim about new sources, split again without --report-only.", None
    if shared := [own.name for own in report.dependencies if own.status == SHARED]:
        flags = " ".join(f"--shared {shell_word(name)}" for name in shared[:2])
        given = "TABLE --id COLUMN" if report.audit else "DIR"
        yield (
            f"The sides share {listing(shared, 3)}. That is common: say so in the paper. "
            "This command measures whether it raises the score:",
            f"astrosplit optimism {given} --features A,B --target Y {flags}",
        )


def kind_of(dependency: Mapping[str, Any]) -> str:
    """A column that the user named is a kind of its own."""
    is_named = dependency["kind"] == "other" and not dependency["pipeline"]
    return str(dependency["name" if is_named else "kind"])


def methods(report: Mapping[str, Any]) -> str:
    """A paragraph for a paper, from the content of report.json."""
    sides, tool = report["sides"], f"astrosplit {report.get('version', '')}".strip()
    if report["audit"]:
        links = listing(report["columns"].get("checked as", ["rows"]))
        words = [f"We audited our split of {report['rows']:,} rows with {tool}, comparing {links}."]
    else:
        rules = "; and ".join(rule["description"] for rule in report["rules"])
        words = [f"We split {report['rows']:,} rows with {tool}, holding out {rules}."]
        words += ["A row took a side only if every rule allowed it."] * (len(report["rules"]) > 1)
    for name, noun in (("train", "training"), ("validation", "validation"), ("test", "test")):
        if rows := sides[name]["rows"]:
            groups = sides[name]["groups"]
            of = f" of {counted(groups, report['group_noun'])}" if groups else ""
            words.append(f"The {noun} set has {counted(rows, 'row')}{of}.")
    if report["excluded"]:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in report["excluded"].items())
        words.append(f"We excluded {counted(sum(report['excluded'].values()), 'row')} ({reasons}).")
    words.append(report["verdict"])
    common = [d for d in report["dependencies"] if d["status"] in (DERIVED, SHARED, UNIVERSAL)]
    if kinds := dict.fromkeys(map(kind_of, common)):
        words.append(f"The test does not probe errors in what is shared: {listing(kinds, 20)}.")
    return " ".join([*words, f"The assignment's digest begins {report['digest'][:23]}."])
