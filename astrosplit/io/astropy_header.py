"""The YAML in which astropy describes a table, in ECSV, FITS, HDF5 and Parquet.

It is read as plain data: nothing that it names is imported or built.
"""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from astrosplit._core.progress import Advance
from astrosplit.io.column_notes import noted
from astrosplit.io.stored import damaged
from astrosplit.io.table import Column, Field, Table
from astrosplit.kernels.text import Text

Header = Mapping[str, Any]

_AXES = {"ra": "pos.eq.ra", "dec": "pos.eq.dec", "l": "pos.galactic.lon", "b": "pos.galactic.lat"}
_AXES |= dict.fromkeys(("lon", "lat", "sgl", "sgb"), "")


def parse_header(lines: Sequence[str], where: Any) -> Header:
    """It has `datatype`, a list of named columns, and `meta`, a mapping."""
    import yaml

    try:
        header = yaml.load(textwrap.dedent("\n".join(lines)), _loader())
        columns = [{**column, "name": str(column["name"])} for column in header["datatype"]]
        return {**header, "datatype": columns, "meta": _mapping(header.get("meta"))}
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError) as error:
        raise damaged(where, f"its YAML header does not describe columns ({error})") from error


def described(fields: Sequence[Field], header: Header | None) -> list[Field]:
    """With units, UCDs and frames, and one more field for each Time that is stored in two."""
    if header is None:
        return list(fields)
    columns = header["datatype"]
    metas = {own["name"]: _mapping(own.get("meta")) for own in columns}
    notes: dict[str, Any] = {c["name"]: {"unit": str(c["unit"])} for c in columns if c.get("unit")}
    names, times = {field.name for field in fields}, []
    mixins = _mapping(header["meta"].get("__serialized_columns__"))
    mixins |= {f"{name}.obstime": _mapping(own).get("obstime") for name, own in mixins.items()}
    for name, given in mixins.items():
        parts = _mapping(given)
        if f"{name}.jd1" in names and name not in names:
            times.append(Field(name, f"MJD {parts.get('scale')}"))
        elif "scale" in parts and parts.get("format") in ("mjd", "jd", "jyear", "unix"):
            notes.setdefault(name, {})["unit"] = f"{parts['format']} {parts['scale']}"
        elif "frame" in parts:
            equinox, epoch = _julian_year(parts.get("equinox")), _julian_year(parts.get("obstime"))
            frame = f"{parts['frame']} J{equinox}" if equinox else str(parts["frame"])
            for axis, ucd in _AXES.items():
                notes.setdefault(f"{name}.{axis}", {}).update(ucd=ucd, frame=frame, epoch=epoch)
    fields = [field._replace(**notes.get(field.name, {})) for field in fields]
    return [*(noted(field, metas.get(field.name, {})) for field in fields), *times]


def read_columns(table: Table, names: Sequence[str], advance: Advance) -> dict[str, Column]:
    """As `table.read`, with each `x.mask` applied to `x`, and `t` made of `t.jd1` and `t.jd2`."""
    own = table.fields_by(str)
    parts = {n: [f"{n}.jd1", f"{n}.jd2"] if f"{n}.jd2" in own else [n] for n in names}
    masks = {name: f"{name}.mask" for name in names if f"{name}.mask" in own}
    stored = [*(part for listed in parts.values() for part in listed), *masks.values()]
    read, columns = table.read(list(dict.fromkeys(stored)), advance), {}
    for name, listed in parts.items():
        column = read[name] if len(listed) == 1 else _mjd(*(read[part] for part in listed))
        if name in masks:
            flags = read[masks[name]].values
            masked = (
                flags.equals(b"True") | flags.equals(b"true")
                if isinstance(flags, Text)
                else flags != 0
            )
            column = Column(column.values, masked if column.null is None else masked | column.null)
        columns[name] = column
    return columns


def _mjd(whole: Column, fraction: Column) -> Column:
    from astrosplit.io.arrow import cast

    jd1, jd2 = (
        cast(c.values, "float64", c.values.empty) if isinstance(c.values, Text) else c.values
        for c in (whole, fraction)
    )
    return Column(jd1 - 2_400_000.5 + jd2, whole.null)


def _julian_year(time: Any) -> float | None:
    jd: list[Any] = [_mapping(time).get(part) for part in ("jd1", "jd2")]
    if not all(isinstance(part, float) for part in jd):
        return None
    return round(2000 + (sum(jd) - 2_451_545) / 365.25, 6)


def _mapping(given: Any) -> dict[Any, Any]:
    """An ordered map comes as a list of pairs."""
    try:
        return dict(given)
    except (TypeError, ValueError):
        return {}


@cache
def _loader() -> Any:
    import yaml

    # libyaml parses fast, but would build nested nodes until the stack overflows.
    fast: Any = getattr(yaml, "CSafeLoader", None)

    class Loader(*([yaml.composer.Composer, fast] if fast else [yaml.SafeLoader])):  # type: ignore[misc]
        def __init__(self, stream: str) -> None:
            (fast or yaml.SafeLoader).__init__(self, stream)
            self.anchors: dict[str, Any] = {}

    def untagged(loader: Any, tag: str, node: Any) -> Any:
        return loader.construct_mapping(node, deep=True) if node.id == "mapping" else None

    Loader.add_multi_constructor("", untagged)
    return Loader
