"""`astrosplit optimism`."""

from pathlib import Path
from typing import Any

from astrosplit.cli import options
from astrosplit.cli.declaring import Argument, Panels, command, value, values
from astrosplit.cli.split import split


def _as_in_split(names: str) -> list[Any]:
    return [flag for flag in split.params if flag.name in names.split()]


_PANELS: Panels = {
    "The model": [
        values("--features", "A,B", "The columns that it gets.", required=True),
        value("--target", "COL", "The column that it predicts.", required=True),
        value("--model", "NAME", "forest, nearest or linear.", default="forest", show_default=True),
        value("--metric", "NAME", "A score of the ledger: accuracy or r2 by default."),
        value("--folds", "K", "The number of folds: 5.", type=int),
    ],
    "What to hold out": [
        *_as_in_split("id radius extent extent_unit aliases trust_id buffer"),
        *_as_in_split("period test_from future gap separate hold_out"),
        values("--shared", "COL", "Then hold out this dependency too."),
        *_as_in_split("lineage obs_id calibrations"),
    ],
    "Input": _as_in_split(
        "ra dec angle_unit frame epoch no_motion time time_format time_scale longitude missing hdu"
    ),
    "Output": [
        value("--out -o", "DIR", "A folder for the result, its plot and its page.", type=Path),
        options.JSON,
    ],
}
_INPUTS = Argument(
    "inputs", "INPUT...", "Tables, or the output folder of a split.", nargs=-1, required=True
)
_EXAMPLES = [
    "optimism epochs.parquet --features g,r --target z --id id --shared flat --out ladder",
    "optimism split --features g,r --target z --shared flat",
]


@command(_INPUTS, panels=_PANELS, examples=_EXAMPLES)
def optimism(inputs: tuple[str, ...], out: Path | None, as_json: bool, **flags: Any) -> None:
    """Measure how much shared stars or calibrations raise a model's score."""
    from astrosplit.api.ladder import check_folder, measure, stored_in
    from astrosplit.cli.console import say, session
    from astrosplit.cli.recipe_flags import recipe_from

    table = inputs[0] if len(inputs) == 1 else list(inputs)
    features = [name.strip() for name in ",".join(flags["features"]).split(",") if name.strip()]
    with session(quiet=False):
        if out and (folder := stored_in(table)) and folder.resolve() == out.resolve():
            out = None  # its page gets the result in any case
        if out:
            check_folder(out)
        asked = (flags[name] for name in ("target", "model", "metric"))
        found = measure(table, recipe_from(flags), features, *asked)
        if out:
            found.write(out)
    say(found.to_dict() if as_json else repr(found))
