"""Compares two output folders."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit._core.errors import listing, printable
from astrosplit._core.resources import ROW_BYTES, usable_memory
from astrosplit.api.explanation import names_of, of_group
from astrosplit.engine.group import SIDE_BITS, Groups, merge_groups, remembered_groups
from astrosplit.engine.recall import Earlier
from astrosplit.kernels.sky_tracks import NO_SPAN, joined_spans
from astrosplit.output.ledger_file import read_entries
from astrosplit.output.previous import open_split
from astrosplit.parallel.executor import Executor, Parts, ThreadExecutor
from astrosplit.parallel.tables import Columns, Tables, only
from astrosplit.releases.identifiers import NAMES
from astrosplit.releases.memory import Memory
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import CODES, CONFLICT, TEST, TWIN

_EXCEPTIONS = ("new-validation", "fresh-test", "replace", "advance")
_MOST_NAMED = 10


@dataclass(frozen=True)
class Change:
    """What became of one rule's groups."""

    kept: int
    added: int
    forgotten: int
    conflicts: int  # or twins, which are excluded too
    moved: dict[str, int]  # as "test to train"
    examples: list[str]


@dataclass(frozen=True, repr=False)
class Diff:
    """What `diff` returns. It prints as a summary.

    Attributes
    ----------
    changed : bool
        Whether any source changed side, or the two splits hold out different things.
    rules : dict
        For each rule, the groups that were ``kept``, ``added``, ``forgotten`` or ``moved``, the
        ``conflicts``, and some ``examples``.
    differences : list of str
        How the rules of the two splits differ.
    exceptions : list of str
        The changes of side that were asked for, such as a fresh test.
    """

    changed: bool
    rules: dict[str, Change]
    differences: list[str]
    exceptions: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lines = []
        for name, own in self.rules.items():
            lines.append(
                f"{name}: {own.kept:,} kept their side, {sum(own.moved.values()):,} changed side, "
                f"{own.conflicts:,} became conflicts, {own.added:,} are new, "
                f"{own.forgotten:,} are gone"
            )
            lines += [f"  {move}: {count:,}" for move, count in own.moved.items()]
            lines += [f"  such as {listing(own.examples)}"] * bool(own.examples)
        lines += [*self.differences, *(f"Deliberate: {text}" for text in self.exceptions)]
        lines.append("Sides changed." if self.changed else "No source changed side.")
        return "\n".join(map(printable, lines))


def diff(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """Compare two splits, to see whether any source changed side.

    Parameters
    ----------
    old, new : path
        Two output folders.

    Returns
    -------
    Diff
        Its ``changed`` is true if a source changed side, or the two hold out different things.

    Examples
    --------
    >>> import astrosplit as asp
    >>> _ = asp.split({"star": range(100)}, asp.Sources("star")).write("dr1")
    >>> _ = asp.split({"star": range(150)}, previous="dr1").write("dr2")
    >>> asp.diff("dr1", "dr2")
    sources: 100 kept their side, 0 changed side, 0 became conflicts, 50 are new, 0 are gone
    No source changed side.
    """
    (first, before), (second, after) = (open_split(Path(own).expanduser()) for own in (old, new))
    radii = [own.sources.radius_deg for own in (first, second) if own.sources]
    described = [
        {rule.memory_name or rule.description for rule in own.deciding} for own in (first, second)
    ]
    fits = (before.rows + after.rows) * ROW_BYTES < usable_memory()
    with closing(Executor() if fits else ThreadExecutor(None)) as executor:
        rules = {
            name: _compare(executor, name, before, after, min(filter(None, radii), default=None))
            for name in before.parts
            if name in described[0] & described[1]
        }
    differences = [f"Only {old} holds out {rule}." for rule in sorted(described[0] - described[1])]
    differences += [f"Only {new} holds out {rule}." for rule in sorted(described[1] - described[0])]
    differences += [
        f"The {name} of the two have nothing in common to compare by."
        for name, own in rules.items()
        if not (own.kept or own.moved or own.conflicts)
    ]
    inherited = read_entries(before.folder)
    deliberate = [
        e for e in read_entries(after.folder) if e["event"] in _EXCEPTIONS and e not in inherited
    ]
    changed = described[0] != described[1] or any(own.moved for own in rules.values())
    return Diff(changed, rules, differences, [f"{e['event']}. {e['text']}" for e in deliberate])


def _compare(
    executor: Executor, rule: str, before: Memory, after: Memory, radius_deg: float | None
) -> Change:
    """Both memories are linked as releases are. The later one's sides stand in `seen`."""
    old, new = (Earlier(executor, own).of(rule) for own in (before, after))
    assert old and new  # noqa: PT018
    spans, decs = zip(*executor.map("Comparing", _extent, old + new), strict=True)
    radius = radius_deg if rule == "sources" else None
    linker = Linker(
        noun="",
        salt=None,
        radius_deg=radius,
        span=joined_spans(*spans),
        some_decs=np.concatenate(decs),
    )
    sent = old.then(_as_sent, False) + new.then(_as_sent, True)
    shards = executor.shards_for(before.rows + after.rows)
    merged, _ = merge_groups(executor, linker, sent, len(sent), shards)
    groups = Groups(executor, linker, Parts.of([]), *merged)
    sides = groups.to_local(groups.to_pieces(groups.wholes.then(only, "sides", "seen")))
    counts, examples = Counter[str](), list[str]()
    for i, (part, found) in enumerate(zip(old + new, sides, strict=True)):
        own = part["groups"]
        for fate, mask in _fates(own["side"], found, is_new=i >= len(old)).items():
            groups_here = (
                np.unique(own["number"][mask]) if "number" in own else np.flatnonzero(mask)
            )
            counts[fate] += len(groups_here)
            some = groups_here[: _MOST_NAMED - len(examples)] if " to " in fate else ()
            examples += [_name(of_group(part, group)) for group in some]
    moved = {fate: count for fate, count in counts.items() if " to " in fate and count}
    return Change(
        counts["kept"], counts["added"], counts["gone"], counts["excluded"], moved, examples
    )


def _extent(part: Tables) -> tuple[Any, Any]:
    decs = part.get("places", {}).get("dec", np.zeros(0))
    return tuple(part["span"]["span"]) if "span" in part else NO_SPAN, decs[::1000].copy()


def _as_sent(part: Tables, is_new: bool) -> tuple[Tables, None]:
    tables = remembered_groups(part)[0]
    if is_new and (numbers := tables.pop(f"{NAMES}#part", None)):
        tables[f"{NAMES}#later part"] = numbers
    own = tables["groups"]
    return tables | {
        "groups": {"seen": own["sides"]} if is_new else only(own, "sides", "old_key")
    }, None


def _fates(sides: Any, found: Columns, is_new: bool) -> dict[str, Any]:
    if is_new:
        return {"added": found["sides"] == 0}
    has, kinds = found["seen"], range(TEST + 1)
    moves = {
        f"{CODES[start]} to {CODES[end]}": (sides == start) & (has & SIDE_BITS[end] > 0)
        for start in kinds
        for end in kinds
        if start != end
    }
    excluded = (has & (SIDE_BITS[CONFLICT] | SIDE_BITS[TWIN]) > 0) & (sides <= TEST)
    others = {"excluded": excluded, "gone": has == 0}
    return moves | others | {"kept": ~np.any([*moves.values(), *others.values()], axis=0)}


def _name(group: Tables) -> str:
    """An id of the group, else a position."""
    for names in names_of(group).values():
        return names[0]
    places = group.get("places", {"ra": ()})
    return f"{places['ra'][0]:.6f} {places['dec'][0]:+.6f}" if len(places["ra"]) else "a group"
