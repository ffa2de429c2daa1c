"""Options are small frozen dataclasses, from which the commands make their flags."""

import math
from dataclasses import field, fields
from typing import Any

from kerasrec.errors import KerasrecError

MODELS = (
    *("lstur_ini", "lstur_con", "cne_sue", "nrms", "naml", "npa", "tanr", "fastformer", "mins"),
    *("miner", "caum", "dkn", "pp_rec", "live_ranker"),
)
"""The zoo. Each name is a builder in `kerasrec.zoo`."""


def option(default: Any, description: str, least: float | None = None, most: float = math.inf) -> Any:
    """A field that is also a flag, with its allowed range if it is a number."""
    return field(default=default, metadata={"help": description, "range": None if least is None else (least, most)})


class Checked:
    """Refuses a dataclass whose numbers lie outside their ranges."""

    def __post_init__(self) -> None:
        for setting in fields(self):  # type: ignore[arg-type]
            value, bounds = getattr(self, setting.name), setting.metadata.get("range")
            if bounds and value is not None and not bounds[0] <= value <= bounds[1]:
                allowed = f"at least {bounds[0]}" if bounds[1] == math.inf else f"between {bounds[0]} and {bounds[1]}"
                raise KerasrecError(f"{setting.name} must be {allowed}, but is {value}.")
