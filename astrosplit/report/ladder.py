"""The result of `optimism`, as `to_dict` gives it, in words, as a table and as a plot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from astrosplit._core.errors import listing, printable
from astrosplit.report import svg

Result = Mapping[str, Any]
_ROW, _MARGIN = 62, 50
_VERDICTS = {True: "matters", False: "no drop seen", None: "cannot tell"}


def conclusion(result: Result) -> str:
    words = []
    for step in result["steps"][1:]:
        if step["matters"]:
            drop = _shown(step, "drop", "drop_interval")
            words.append(f"Holding out {_short(step)} worsens {result['metric']} by {drop}.")
        elif step["matters"] is None:
            few = step["too_few"] or "rows that both steps predict"
            words.append(f"For {_short(step)}, there are too few units to tell: {few}.")
    if unseen := [_short(step) for step in result["steps"] if step["matters"] is False]:
        words.append(f"Holding out {listing(unseen)} gives no drop beyond chance.")
    return " ".join(words)


def as_text(result: Result) -> str:
    table = [[*map(printable, line)] for line in _table(result)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
    said = [_method(result), "", *lines, "", conclusion(result), *result["notes"]]
    return "\n".join(map(printable, said))


def as_html(result: Result) -> str:
    """Its section of the page."""
    from astrosplit.report.page import fill

    words = {"conclusion": conclusion(result), "method": _method(result), "notes": result["notes"]}
    return fill("ladder.html", table=_table(result), plot=plot(result), **words)


def as_page(result: Result, *, whole_page: bool) -> str:
    from astrosplit.report.page import fill

    return f'{fill("head.html", whole_page=whole_page)}<div class="asp">{as_html(result)}</div>'


def plot(result: Result) -> str:
    """A rung for each step: its score, its interval, and a line to the step that it builds on."""
    steps = [step for step in result["steps"] if step["score"] is not None]
    values = [value for step in steps for value in (step["score"], *(step["interval"] or ()))]
    margin = max((max(values) - min(values)) / 20, abs(values[0]) / 1000, 1e-12)
    low, high, bottom = min(values) - margin, max(values) + margin, _ROW * len(steps)

    def across(value: float) -> float:
        return round(_MARGIN + (svg.WIDTH - 2 * _MARGIN) * (value - low) / (high - low), 1)

    ticks, places, labels = svg.ticks(low, high), dict[str, str](), []
    parts = svg.axis(map(across, ticks), (f"{own:.6g}" for own in ticks), 0, bottom)
    for i, step in enumerate(steps):
        y, colour = _ROW * i + 42, svg.COLOURS["test" if step["matters"] else "train"]
        here = places[step["name"]] = f"M{across(step['score'])} {y}"
        if base := places.get(step["builds_on"]):
            parts.append(svg.stroke(f"{base}V{y}L{here[1:]}", svg.COLOURS["excluded"]))
        if ends := step["interval"]:
            parts.append(svg.stroke(f"M{across(ends[0])} {y}H{across(ends[1])}", colour, 4))
        parts.append(svg.stroke(f"{here}h0", colour, 14, "round"))
        verdict = f": {_VERDICTS[step['matters']]}" * bool(i)
        labels.append(svg.text(0, y - 24, f"{'+ ' * bool(i)}{_short(step)[:40]}{verdict}", "start"))
    labels.append(svg.text(svg.WIDTH / 2, bottom + 42, f"{result['metric']}, with 95% intervals"))
    return svg.picture(bottom + 58, "The score as more is held out", [*parts, *labels])


def _short(step: Result) -> str:
    """Without a rule's details, which the table has."""
    return str(step["name"]).partition(", ")[0]


def _method(result: Result) -> str:
    return (
        f"{result['model']} predicts {result['target']} from {listing(result['features'])}, "
        f"cross-validated on {result['rows']:,} rows. "
        f"Each fit trains on {result['training_rows']:,}."
    )


def _table(result: Result) -> list[list[str]]:
    return [["held out", f"{result['metric']} (95%)", "drop (95%)", "verdict"]] + [
        [
            "+ " * bool(i) + step["name"],
            _shown(step, "score", "interval"),
            _shown(step, "drop", "drop_interval"),
            _VERDICTS[step["matters"]] * bool(i),
        ]
        for i, step in enumerate(result["steps"])
    ]


def _shown(step: Result, name: str, of_interval: str) -> str:
    value, interval = step[name], step[of_interval]
    if value is None:
        return ""
    size = max(map(abs, [step["score"], *(step["interval"] or ())]))
    style = ".3f" if 0.01 <= size < 100 else ".3g"
    ends = f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
    return f"{value:{style}}{ends}"
