"""The development row that each leaking test row matches, and the pictures of such pairs."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from astrosplit.auditing.leaks import MOST_EXAMPLES, KeyedRows, Overlap
from astrosplit.columns.copies import Pictures
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up
from astrosplit.kernels.nearest_mates import nearest_mates
from astrosplit.kernels.sorting import factorize
from astrosplit.parallel.routing import by_key
from astrosplit.parallel.tables import Tables, taken
from astrosplit.rules.rule import Linker
from astrosplit.rules.sides import TEST

_MOST_PAIRS, _THUMBNAIL_PIXELS = 12, 200


@dataclass(frozen=True)
class Matches:
    rows: Partitions
    overlaps: Mapping[str, Overlap]  # of each kind of leak that has matches
    linker: Linker | None  # which reads the positions

    def of(self, kind: str, leaking: Array) -> tuple[Array, Array]:
        """For some leaking rows, which ascend: the nearest match or -1, and its arcsec or NaN."""
        matches, arcsec = np.full(len(leaking), -1), np.full(len(leaking), np.nan)
        overlap, rows = self.overlaps.get(kind), self.rows
        for keyed in overlap.keyed if overlap and len(leaking) else ():
            assert overlap is not None
            few = None
            if len(leaking) <= MOST_EXAMPLES:  # only their groups need be sent
                few = np.concatenate([*rows.map("Matching", _keys_of, keyed, leaking)])
            given = keyed, overlap.bits, overlap.outcomes, self.linker, few
            sent = rows.data.then(_suspects, *given)
            shards = rows.executor.shards_for(rows.count * (few is None))
            received, _ = rows.executor.shuffle("Matching", sent, by_key, shards)
            for own in rows.executor.map("Matching", _match, received):
                at = np.searchsorted(leaking[:-1], own["row"])
                found = (leaking[at] == own["row"]) & (own["match"] >= 0)
                matches[at[found]], arcsec[at[found]] = own["match"][found], own["arcsec"][found]
        return matches, arcsec

    def examples(self, offending: Mapping[str, Array]) -> tuple[list[dict[str, Any]], list[Any]]:
        """The first leaks of each kind, and some of them with the `pictures` of both rows."""
        examples, pairs = list[dict[str, Any]](), dict[tuple[int, int], dict[str, Any]]()
        for kind, leaking in offending.items():
            matches, arcsec = self.of(kind, leaking[:MOST_EXAMPLES])
            for row, match, apart in zip(leaking, matches, arcsec.tolist(), strict=False):
                own, other = self.rows.places(np.array([row, match]))
                own |= {f"match_{k}": value if match >= 0 else None for k, value in other.items()}
                own |= {"separation_arcsec": None if np.isnan(apart) else apart}
                examples.append({"kind": kind, **own})
                pairs |= {(row, match): examples[-1]} if match >= 0 else {}
        chosen = sorted(pairs, key=lambda own: pairs[own]["kind"] != "identical-pixels")
        del chosen[_MOST_PAIRS:]
        drawn = _thumbnails(self.rows.pictures, np.unique(chosen))
        return examples, [
            pairs[own] | {"pictures": [drawn[row] for row in own]}
            for own in chosen
            if all(row in drawn for row in own)
        ]


def _keys_of(data: Dataset, keyed: KeyedRows, rows: Array) -> Array:
    labels = keyed[0][
        rows[(rows >= data.first_row) & (rows < data.first_row + data.rows)] - data.first_row
    ]
    return keyed[1][labels[labels >= 0]].astype(np.uint64)


def _suspects(
    data: Dataset, keyed: KeyedRows, bits: Array, codes: Array, linker: Linker | None, few: Any
) -> tuple[Tables, None]:
    labels, keys = keyed[0], keyed[1].astype(np.uint64)
    wanted = np.ones(len(keys), bool) if few is None else np.isin(keys, few)
    rows = np.flatnonzero(look_up(np.append(wanted, False), labels))
    rows = rows[(codes[rows] <= TEST) & (bits[rows] & 1 << TEST > 0)]
    own = {"key": keys[labels[rows]], "row": rows + data.first_row, "code": codes[rows]}
    if linker and len(rows):
        return {"rows": own | taken(linker.positions(data.aside())._asdict(), rows)}, None
    return {"rows": own | dict.fromkeys(("ra", "dec"), np.full(len(rows), np.nan))}, None


def _match(tables: Tables) -> dict[str, Array]:
    own = tables["rows"]
    asks = own["code"] == TEST
    mates, degrees = nearest_mates(factorize(own["key"])[0], own["ra"], own["dec"], asks)
    match = np.append(own["row"], -1)[mates]
    return {"row": own["row"][asks], "match": match, "arcsec": degrees * 3600}


def _thumbnails(sets: Sequence[Pictures], rows: Array) -> dict[int, str]:
    """As data addresses. A row that has several pictures shows its first."""
    drawn: dict[int, str] = {}
    for own in sets:
        if (wanted := np.isin(own.rows, np.setdiff1d(rows, [*drawn]))).any():
            found = own.pictures(wanted)
            drawn |= {row: _as_png(pixels) for row, pixels in found if min(pixels.shape[-2:]) > 1}
    return drawn


def _as_png(pixels: Array) -> str:
    from PIL import Image

    step = max(pixels.shape[-2:]) // _THUMBNAIL_PIXELS or 1
    bands = (own := pixels[..., ::step, ::step]).reshape(-1, *own.shape[-2:])
    bands = bands[: 3 if len(bands) in (3, 4) else 1]
    if bands.dtype != np.uint8:
        finite = bands[np.isfinite(bands)].astype(float)
        low, high = np.percentile(finite, [1, 99.5]) if len(finite) else (0, 1)
        bands = np.nan_to_num((bands - low) / (high - low or 1)).clip(0, 1) ** 0.5 * 255
    picture = (
        np.moveaxis(bands.astype(np.uint8), 0, -1) if len(bands) == 3 else bands[0].astype("u1")
    )
    Image.fromarray(picture).save(stream := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
