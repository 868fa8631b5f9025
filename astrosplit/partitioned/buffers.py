"""Applies a buffer in bands of Dec, each with the margin that can bear on it."""

from __future__ import annotations

import numpy as np

from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_grid import build_grid
from astrosplit.partitioned.items import Linking, remembered_part
from astrosplit.partitioned.job import Job, band_edges, bands_of, margin_copies
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.shelf import Exchange, taken
from astrosplit.releases.evidence import Places
from astrosplit.releases.exclusions import buffered_from_earlier
from astrosplit.rules.buffer import buffered

_REMEMBERED, _COPY = -2, -1  # in place of a row's number


def apply_buffer(
    job: Job, outcomes: Outcomes, some_decs: Array, earlier: Linking | None
) -> tuple[Outcomes, int]:
    """Against the places that `earlier` remembers, else among today's rows.

    Also returns the number of rows that have no position.
    """
    job = job.section()
    # A test row may exclude a validation row, which would have excluded a train row.
    reach = 2 * job.plan.recipe.buffer_deg * (1 + 1e-5)
    edges = band_edges(some_decs, job.plan.shards, reach)
    exchange = job.exchange("near", len(edges) + 1, len(earlier.remembered) if earlier else 0)
    unplaced = job.map(
        "Buffering", _send, exchange.senders, exchange, edges, reach, outcomes, earlier
    )
    job.map("Buffering", _exclude, exchange.receivers, exchange, earlier is not None)
    exchange.discard()
    return Outcomes.made(job, "Buffering", _collect, exchange, outcomes), sum(unplaced)


def _send(
    job: Job,
    exchange: Exchange,
    edges: Array,
    reach: float,
    outcomes: Outcomes,
    earlier: Linking | None,
    sender: int,
) -> int:
    if sender < len(job.plan):
        assert job.plan.recipe.sources is not None
        ra, dec = job.plan.recipe.sources.read_positions(job.plan.read(sender))
        codes, numbers = outcomes.of(sender), np.arange(len(ra), dtype=np.int32)
    else:
        assert earlier is not None
        _, ra, dec, codes = remembered_part(earlier, sender - len(job.plan))[0].evidence.places
        numbers = np.full(len(ra), _REMEMBERED, np.int32)
    placed = np.flatnonzero(~np.isnan(dec))
    own = bands_of(edges, dec[placed])
    copied, bands = margin_copies(edges, dec[placed], own, reach, reach)
    rows = taken(
        {"ra": ra, "dec": dec, "code": codes, "row": numbers}, np.append(placed, placed[copied])
    )
    rows["row"][len(placed) :] = np.minimum(rows["row"][len(placed) :], _COPY)
    exchange.send(sender, rows, np.append(own, bands))
    return len(dec) - len(placed)


def _exclude(job: Job, exchange: Exchange, from_earlier: bool, band: int) -> None:
    rows, buffer_deg = exchange.receive(band), job.plan.recipe.buffer_deg
    changes = {"sender": np.zeros(0, np.int32)}
    if rows:
        old, rows = taken(rows, rows["row"] == _REMEMBERED), taken(rows, rows["row"] != _REMEMBERED)
        positions = Positions(rows["ra"], rows["dec"])
        if from_earlier:
            places = Places(old["row"], old["ra"], old["dec"], old["code"])
            codes = buffered_from_earlier(rows["code"], positions, places, buffer_deg)
        else:
            codes = buffered(rows["code"], build_grid(*positions, buffer_deg))
        changed = (codes != rows["code"]) & (rows["row"] >= 0)
        changes = taken({"sender": rows["sender"], "row": rows["row"], "code": codes}, changed)
    exchange.replies("excluded").send(band, changes, changes["sender"])


def _collect(job: Job, exchange: Exchange, outcomes: Outcomes, partition: int) -> Array:
    codes = outcomes.of(partition).copy()
    if changes := exchange.replies("excluded").receive(partition):
        codes[changes["row"]] = changes["code"]
    return codes
