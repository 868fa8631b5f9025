"""Which dependencies the sides share: the status of each, and the purge that ends the sharing.

Each partition lists the hashes of all that its rows use, with a bit for the side that uses it.
`share_keys` unites the bits of all partitions and earlier releases, and each partition then finds
the rows that touch what the other side has.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import AstrosplitError, DataError, listing
from astrosplit.calibration.dependencies import NIGHT, Dependencies, dependency_key, report_fields
from astrosplit.calibration.keywords import (
    FOREIGN,
    PER_OBSERVATION,
    UNNAMED,
    Calibration,
    load_vocabulary,
)
from astrosplit.calibration.lineage import product_hashes, trail
from astrosplit.calibration.usage import Usage
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, rows_by_side
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.reductions import SharedKeys, share_keys
from astrosplit.parallel.tables import Columns, Tables, stacked_columns, taken
from astrosplit.releases.identifiers import NAMES
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.sides import CODES, PURGED, SIDES, TEST, TRAIN, VALIDATION, sides_of

# Memories store these bits. Each pair is development's and the test's.
_DEVELOPMENT, _TEST = 1, 2  # uses this product, or something built from it
_ELSEWHERE = 2  # the shift for doing so in another column
_AS_VALUE = 4  # the shift for having just this value
_EARLIER = 8  # the shift for an earlier release
_EVER = 1 | 1 << _EARLIER
_OBSERVED = "\0"  # before a name: what a row is, as against what it uses

# The first that applies.
DERIVED, UNIVERSAL, SHARED, UNKNOWN, SEPARATE = STATUSES = (
    "derived-from-test",
    "universal",
    "shared",
    "unknown",
    "separate",
)


@dataclass(frozen=True)
class Remedy:
    """What `command` gives, or why it is refused."""

    kind: str
    command: str
    rows: dict[str, int] | None
    status: str | None
    refused: str | None = None


@dataclass(frozen=True)
class Dependency:
    name: str
    kind: str
    pipeline: str | None
    proxy: bool
    status: str
    values: int
    test_rows_exposed: int
    rows_without_value: int
    meaning: str
    example: str | None
    remedies: list[Remedy] = field(default_factory=list)


_MEANINGS = {
    DERIVED: "A calibration of development rows was built from a test observation.",
    UNIVERSAL: "No split of these data can reveal {}.",
    SHARED: "The exposed test rows cannot reveal {}.",
    UNKNOWN: "Where its provenance is known, the test can reveal {}.",
    SEPARATE: "The test can reveal {}.",
    PER_OBSERVATION: "Each observation has a file of its own, and these may all have {}.",
    FOREIGN: "No two files have the same value, so it may be made for each observation.",
    UNNAMED: "The headers say that it was applied, and do not name its file.",
}


class _Found(NamedTuple):
    """In one partition, for each dependency."""

    keys: dict[str, Array]
    calibrations: dict[str, Calibration | AstrosplitError]
    rows_with_value: dict[str, int]
    untraced: set[str]
    in_lineage: bool | None  # whether the lineage names any row; None if there is none
    notes: Notes
    lookalikes: set[str]
    tests: dict[str, Array]  # the test rows of each value. Values come first among the keys


class _Exposure(NamedTuple):
    """In one partition. Each example is of its first such row."""

    test_rows: int
    derivation: str | None
    example: str | None
    ancestor: str | None  # that the example's row has in common with development


def examine_dependencies(
    rows: Partitions,
    recipe: Recipe,
    outcomes: Parts[Array],
    counts: Array,
    remembered: Parts[Tables] | None,
    only: str | None = None,
) -> tuple[list[Dependency], Parts[Tables] | None]:
    """The status of each, and what each side has used in this release or an earlier one."""
    shared, found = _compare(rows, recipe, outcomes, remembered, only)
    asked, calibrations = {*map(dependency_key, _asked(recipe))}, dict[str, Calibration]()
    for key in dict.fromkeys(key for own in found for key in own.calibrations):
        seen = [own.calibrations[key] for own in found if key in own.calibrations]
        if error := next((own for own in seen if isinstance(own, AstrosplitError)), None):
            if key in asked:
                raise error
            rows.notes.not_checked.append(f"The dependency {key}: {error.cause}")
        elif named := [own for own in seen if isinstance(own, Calibration)]:
            spellings = dict.fromkeys(name for own in named for name in own.name.split("|"))
            calibrations[key] = (
                replace(named[0], name="|".join(spellings)) if key == NIGHT else named[0]
            )
    exposures = []
    if calibrations:
        exposures = [
            *rows.aside().map(
                "Examining", _expose, recipe, [*calibrations], outcomes, found, shared.answers
            )
        ]
    dependencies = []
    for key, calibration in calibrations.items():
        bits = (own[NAMES + key]["bits"] for own in shared.distinct)
        values = int(sum(np.count_nonzero(own & 3 * _EVER << _AS_VALUE) for own in bits))
        exposed, derivations, examples, ancestors = zip(
            *(own[key] for own in exposures if key in own), strict=True
        )
        with_value = sum(own.rows_with_value.get(key, 0) for own in found)
        without = int(counts[: TEST + 1].sum()) - with_value
        status, example = UNKNOWN if without else SEPARATE, next(filter(None, derivations), None)
        if example:
            status = DERIVED
        elif sum(exposed):
            status = UNIVERSAL if values == 1 and not any(ancestors) else SHARED
            example, ancestor = next(own for own in zip(examples, ancestors, strict=True) if own[0])
            if ancestor:
                users = rows.aside().map("Examining", _first_user, recipe, key, ancestor, outcomes)
                example += next(filter(None, users), ", which an earlier release used")
        doubt = calibration.doubt if status in (UNKNOWN, SEPARATE) and key not in asked else None
        if doubt == FOREIGN and values < min(len(rows.files), with_value):
            doubt = None
        status = UNKNOWN if doubt else status
        meaning = _meaning(doubt or status, calibration.kind, recipe)
        if values or key in asked or doubt == UNNAMED:
            what = calibration.name, calibration.kind, calibration.pipeline, calibration.proxy
            dependencies.append(
                Dependency(*what, status, values, sum(exposed), without, meaning, example)
            )
    _note_limits(rows.notes, dependencies, [*found])
    dependencies.sort(key=lambda d: (STATUSES.index(d.status), -d.test_rows_exposed, d.name))
    return dependencies, shared.distinct.then(
        _as_remembered
    ) if calibrations or remembered else None


def purged(
    rows: Partitions,
    recipe: Recipe,
    name: str,
    outcomes: Parts[Array],
    remembered: Parts[Tables] | None,
    checked: bool,
) -> Parts[Array]:
    """Exclude the development rows that use, or are, anything that a test row depends on.

    With `remembered`, exclude instead the rows of both sides that so touch the other side's past.
    """
    shared, found = _compare(rows, recipe, outcomes, remembered, name)
    for error in (
        e for own in found for e in own.calibrations.values() if isinstance(e, Exception)
    ):
        raise error
    after = rows.aside().map(
        "Purging",
        _purge,
        recipe,
        dependency_key(name),
        outcomes,
        found,
        shared.answers,
        bool(remembered),
    )
    had, has = (own.then(histogram, len(CODES)).total() for own in (outcomes, after))
    for side in (side for side in (TRAIN, VALIDATION) if checked and had[side] and not has[side]):
        raise DataError(
            f"The {CODES[side]} side came out empty: all of its rows share {name} with the test.",
            ("Hold out some of its values instead", f"--separate {name}"),
        )
    return after


def keys_used(data: Dataset, recipe: Recipe, outcomes: Array | None) -> Tables:
    """All keys that these rows touch, each with its `tests`: the test rows that have that value."""
    codes = np.zeros(data.rows, np.uint8) if outcomes is None else outcomes
    tables, found = _list_uses(data, recipe, codes, None)
    return {
        name: {"key": own["key"], "tests": np.pad(tests, (0, len(own["key"]) - len(tests)))}
        for name, own in tables.items()
        for tests in [found.tests[name]]
    }


def after_both(
    earlier: Dependency, today: Dependency, recipe: Recipe, old: Columns | None, new: Columns | None
) -> Dependency:
    """Over all batches so far. `new` has today's keys, and `old` those of them known before."""
    values, exposed = earlier.values, earlier.test_rows_exposed + today.test_rows_exposed
    found = [earlier, today]
    if new:
        before, tests = np.zeros((2, len(new["key"])), np.int64)
        if old:
            at = new["order"].searchsorted(old["order"])
            before[at], tests[at] = old["bits"], old["tests"]
        values += int(np.sum((new["bits"] >> _AS_VALUE > 0) & (before >> _AS_VALUE == 0)))
        tested = before & (_TEST | _TEST << _ELSEWHERE) > 0
        if (late := tested & _is_shared(new["bits"]) & ~_is_shared(before)).any():
            example = "this batch's development uses what an earlier test row depends on"
            status = UNIVERSAL if values == 1 else SHARED
            meaning = _meaning(status, today.kind, recipe)
            found.append(replace(today, status=status, meaning=meaning, example=example))
            exposed += int(tests[late].sum())
    worst = min(found, key=lambda own: STATUSES.index(own.status))
    if worst.status == UNIVERSAL and values > 1:
        worst = replace(worst, status=SHARED, meaning=_meaning(SHARED, today.kind, recipe))
    without = earlier.rows_without_value + today.rows_without_value
    return replace(worst, values=values, test_rows_exposed=exposed, rows_without_value=without)


def _is_shared(bits: Array) -> Array:
    here, elsewhere = bits & 3, bits >> _ELSEWHERE & 3
    return (here > 0) & (here | elsewhere == _DEVELOPMENT | _TEST)


def _meaning(status: str, kind: str, recipe: Recipe) -> str:
    kinds = load_vocabulary(recipe.report_options.calibrations).kinds
    return _MEANINGS[status].format(kinds.get(kind, kinds["other"]))


def with_test_as_development(uses: Tables) -> Tables:
    return {
        k: own | {"bits": (own["bits"] | own["bits"] >> 1) & 0b010101} for k, own in uses.items()
    }


def _asked(recipe: Recipe) -> list[str]:
    return [*recipe.report_options.shared, *recipe.acted_on]


def _compare(
    rows: Partitions,
    recipe: Recipe,
    outcomes: Parts[Array],
    remembered: Parts[Tables] | None,
    only: str | None,
) -> tuple[SharedKeys, Parts[_Found]]:
    sent = rows.data.then(_list_uses, recipe, outcomes, only)
    if remembered:
        sent += remembered.then(
            lambda part: (
                {
                    k: own | {"bits": own["bits"] << _EARLIER}
                    for k, own in part.items()
                    if k != "groups"
                },
                None,
            )
        )
    shared, found = share_keys(rows.executor, "Examining", sent)
    rows.aside().add_notes(own.notes for own in found.first(len(rows)))
    return shared, found.first(len(rows))


def _usages(data: Dataset, recipe: Recipe, only: str | None) -> dict[str, Usage | AstrosplitError]:
    """Of all dependencies, unless one is wanted and no lineage can tie it to the others."""
    options = recipe.report_options
    known = Dependencies.of(data, options)
    if only and not known.lineage:
        names = [
            next(
                (own for own in _asked(recipe) if dependency_key(own) == dependency_key(only)), only
            )
        ]
    else:
        data.load(lambda table: report_fields(table, options))
        names = [*known.recognised, *_asked(recipe)]
    found: dict[str, Usage | AstrosplitError] = {}
    for name in names:
        try:
            found[dependency_key(name)] = known.usage(name)
        except AstrosplitError as error:
            found[dependency_key(name)] = error
    return found


def _with_others(usages: dict[str, Usage | AstrosplitError], key: str) -> list[Usage]:
    """One dependency, and then those whose values may have the same ancestors."""
    own = usages.get(key)
    if not isinstance(own, Usage):
        return []
    others = [u for u in usages.values() if isinstance(u, Usage) and u is not own and u.related]
    return [own, *(others if own.lineage and own.related else ())]


def _list_uses(
    data: Dataset, recipe: Recipe, outcomes: Array, only: str | None
) -> tuple[Tables, _Found]:
    usages, known = _usages(data, recipe, only), Dependencies.of(data, recipe.report_options)
    in_lineage = known.rows_in_lineage() if known.lineage or known.options.obs_id else None
    lookalikes = set() if only else known.lookalikes
    in_lineage = in_lineage if known.lineage else None
    found = _Found({}, {}, {}, set(), in_lineage, known.data.notes, lookalikes, {})
    tables, sides = {}, sides_of(outcomes)
    for key, usage in usages.items():
        if only and key != dependency_key(only):
            continue
        if not isinstance(usage, Usage):
            found.calibrations[key] = usage
            continue
        values, lineage = usage.values, usage.lineage
        users = rows_by_side(values.codes, values.count, sides, len(SIDES))[:-1]
        bits = (users[:, :TEST].any(axis=1) * _DEVELOPMENT + (users[:, TEST] > 0) * _TEST).astype(
            np.uint16
        )
        pieces = [
            {"key": values.hashes, "bits": bits << _AS_VALUE | (0 if usage.related else bits)}
        ]
        for bit, mask in (
            ((_DEVELOPMENT, sides < TEST), (_TEST, sides == TEST)) if usage.related else ()
        ):
            used, observed = [*usage.ancestry(mask)], usage.observed(mask)
            pieces += [
                _keys([*used, *_marked(observed)], bit),
                _keys([*_marked(used), *observed], 0),
            ]
            for other in _with_others(usages, key)[1:]:
                pieces.append(
                    _keys((n for n in other.ancestry(mask) if n in lineage), bit << _ELSEWHERE)
                )
        tables[NAMES + key], found.tests[NAMES + key] = stacked_columns(pieces), users[:, TEST]
        found.keys[key], found.rows_with_value[key] = (
            tables[NAMES + key]["key"],
            int(users[:, : TEST + 1].sum()),
        )
        found.calibrations[key] = replace(usage.calibration, extract=None)  # which cannot be sent
        if not (lineage and all(n in lineage.inputs for own in usage.nodes for n in own)):
            found.untraced.add(key)
    return tables, found


def _keys(names: Iterable[str], bit: int) -> Columns:
    hashes = product_hashes(names)
    return {"key": hashes, "bits": np.full(len(hashes), bit, np.uint16)}


def _marked(names: Iterable[str]) -> list[str]:
    return [_OBSERVED + name for name in names]


def _as_remembered(distinct: Tables) -> Tables:
    united = {
        k: own | {"bits": (own["bits"] | own["bits"] >> _EARLIER) & 0xFF}
        for k, own in distinct.items()
    }
    return {k: taken(own, own["bits"] > 0) for k, own in united.items()}


@dataclass(frozen=True)
class _Theirs:
    """What the other side has used or been, as far as one partition's rows can touch it."""

    keys: Array
    bits: Array
    side: int  # its bit, for today, for earlier releases, or for both

    def among(self, names: Iterable[str], shift: int = 0, mark: str = "") -> list[str]:
        names = list(names)
        found = np.isin(product_hashes(mark + own for own in names), self.hashes(shift))
        return [names[i] for i in np.flatnonzero(found)]

    def hashes(self, shift: int = 0) -> Array:
        return self.keys[self.bits & self.side << shift > 0]

    def touched(self, usage: Usage, own_column: bool) -> list[str]:
        """The ancestors of a dependency's values that they have too."""
        nodes = usage.ancestry()
        if not own_column:
            return self.among(node for node in nodes if node in usage.lineage)
        return [
            *self.among(nodes),
            *self.among(nodes, _ELSEWHERE),
            *self.among(nodes, mark=_OBSERVED),
        ]

    def rows_touching(self, usages: list[Usage]) -> Array:
        own = usages[0]
        if not own.related:
            return own.values.rows_using(np.isin(own.values.hashes, self.hashes()))
        return np.any([u.rows_depending_on(self.touched(u, u is own)) for u in usages], axis=0)


def _purge(
    data: Dataset,
    recipe: Recipe,
    key: str,
    outcomes: Array,
    found: _Found,
    answers: Tables,
    earlier: bool,
) -> Array:
    usages, after = _with_others(_usages(data, recipe, key), key), outcomes.copy()
    rules = [(outcomes < TEST, _TEST << _EARLIER), (outcomes == TEST, _DEVELOPMENT << _EARLIER)]
    for own, side in rules if earlier else [(outcomes < TEST, _TEST)]:
        theirs = _Theirs(found.keys[key], answers[NAMES + key]["bits"], side)
        rows = theirs.rows_touching(usages)
        if usages[0].related:
            rows |= usages[0].rows_among(theirs.among(usages[0].observed(own)))
        after[rows & own] = PURGED
    return after


def _expose(
    data: Dataset, recipe: Recipe, keys: list[str], outcomes: Array, found: _Found, answers: Tables
) -> dict[str, _Exposure]:
    every, test, exposures = (
        _usages(data, recipe, keys[0] if len(keys) == 1 else None),
        outcomes == TEST,
        {},
    )
    for key in (key for key in keys if key in found.keys):
        usages, shared = _with_others(every, key), (found.keys[key], answers[NAMES + key]["bits"])
        theirs = _Theirs(*shared, _DEVELOPMENT * _EVER)
        exposed, example, ancestor = theirs.rows_touching(usages) & test, None, None
        if exposed.any():
            example, ancestor = _common_ground(usages, theirs, int(exposed.argmax()))
        derivation = _derivation(usages[0], outcomes, *shared) if usages[0].related else None
        exposures[key] = _Exposure(int(np.count_nonzero(exposed)), derivation, example, ancestor)
    return exposures


def _ancestry_of(usage: Usage, row: int) -> dict[str, str | None]:
    code = usage.values.codes[row]
    return usage.lineage.ancestors(usage.nodes[code] if code >= 0 else ())


def _path(ancestry: dict[str, str | None], node: str) -> str:
    return " <- ".join(trail(ancestry, node)[::-1])


def _common_ground(usages: list[Usage], theirs: _Theirs, row: int) -> tuple[str, str | None]:
    """What a test row shares, and the ancestor whose user is yet to be found."""
    values = usages[0].values
    if not usages[0].related or (
        values.codes[row] >= 0 and values.hashes[values.codes[row]] in theirs.hashes(_AS_VALUE)
    ):
        return f"test and development both use {values.show(row)}", None
    for usage in usages:
        own, touched = _ancestry_of(usage, row), {*theirs.touched(usage, usage is usages[0])}
        for common in (node for node in own if node in touched):
            return f"test uses {_path(own, common)}", common
    raise AssertionError("An exposed row has something in common with development.")


def _first_user(
    data: Dataset, recipe: Recipe, key: str, ancestor: str, outcomes: Array
) -> str | None:
    """The end of an example: how the first such development row depends on the ancestor."""
    usages, found = _with_others(_usages(data, recipe, key), key), []
    for usage in usages:
        for row in np.flatnonzero(usage.rows_depending_on([ancestor]) & (outcomes < TEST))[:1]:
            found.append((row, f"; development uses {_path(_ancestry_of(usage, row), ancestor)}"))
        for row in np.flatnonzero(usage.rows_among([ancestor]) & (outcomes < TEST))[:1]:
            found.append((row, ", a development observation"))
    return min(found)[1] if found else None


def _derivation(usage: Usage, outcomes: Array, keys: Array, bits: Array) -> str | None:
    """A path from a development row's calibration to a test observation, if there is one."""
    tested = {*_Theirs(keys, bits, _TEST * _EVER).among(usage.ancestry(), mark=_OBSERVED)}
    if (rows := usage.rows_depending_on(tested) & (outcomes < TEST)).any():
        own = _ancestry_of(usage, int(rows.argmax()))
        path = _path(own, next(node for node in own if node in tested))
        return f"development uses {path}, a test observation"
    used = _Theirs(keys, bits, _DEVELOPMENT << _EARLIER).among(usage.observed(outcomes == TEST))
    return (
        f"development in an earlier release used {min(used)}, a test observation" if used else None
    )


def _note_limits(notes: Notes, dependencies: list[Dependency], found: list[_Found]) -> None:
    untraced = [
        own.name
        for own in dependencies
        if own.kind not in (NIGHT, "instrument", "pipeline version") and not own.proxy
        if any(dependency_key(own.name) in one.untraced for one in found)
    ]
    if untraced:
        notes.not_checked.append(
            f"What the values of {listing(sorted(untraced), 6)} were built from: give a --lineage."
        )
    if unread := {k for own in found for k in own.lookalikes} - {
        d.name.upper() for d in dependencies
    }:
        notes.not_checked.append(
            f"Unknown keywords that look like calibrations: {listing(sorted(unread), 30)}."
        )
    notes.not_checked.append(
        "Other calibrations, and the origin of the labels: name their columns with --shared."
    )
    if all(own.in_lineage is False for own in found):
        notes.not_checked.append(
            "Whether a calibration was built from a test observation: no row is named in the "
            "lineage. --obs-id COLUMN says what names the rows."
        )
    if not any(own.kind == NIGHT for own in dependencies):
        notes.not_checked.append("Shared nights: this check needs a time and --longitude.")
