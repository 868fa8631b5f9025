"""What the user asked the report to look at."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from astrosplit._core.arguments import as_tuple, as_values
from astrosplit._core.errors import RequestError, suggestion
from astrosplit.columns.observations import HeaderOptions
from astrosplit.columns.time_names import parse_longitude
from astrosplit.columns.times import TimeOptions
from astrosplit.io.inputs import absolute

TIME_SETTINGS = ("longitude", "time_format", "time_scale")


@dataclass(frozen=True)
class ReportOptions:
    """See `astrosplit.split` for the meaning of each field."""

    shared: Any = ()
    lineage: Any = ()
    obs_id: str | None = None
    calibrations: Any = ()
    cover: Any = ()
    classes: str | None = None
    time: str | None = None
    longitude: Any = None
    time_format: str | None = None
    time_scale: str | None = None
    names: Any = None

    def __post_init__(self) -> None:
        for name in ("shared", "cover"):
            object.__setattr__(self, name, tuple(map(str, as_tuple(getattr(self, name)))))
        for name in ("lineage", "calibrations"):
            object.__setattr__(self, name, tuple(map(absolute, as_tuple(getattr(self, name)))))
        object.__setattr__(self, "names", ",".join(map(str, as_values(self.names))) or None)
        if self.longitude is not None:
            object.__setattr__(self, "longitude", parse_longitude(self.longitude))
        TimeOptions(self.time_format, self.time_scale)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> ReportOptions:
        """From the keyword arguments that a call has left over."""
        known = [field.name for field in fields(cls)]
        for name in set(arguments) - set(known):
            raise RequestError(
                f"There is no argument {name!r} here.{suggestion(name, known)}",
                "What links or cuts rows belongs to a rule, as in Sources(id='star').",
            )
        return cls(**arguments)

    @property
    def header_options(self) -> HeaderOptions:
        names = tuple(map(str.strip, self.names.split(","))) if self.names else ()
        return HeaderOptions(self.calibrations, self.longitude, names)

    @property
    def time_options(self) -> TimeOptions:
        return TimeOptions(self.time_format, self.time_scale, self.longitude)
