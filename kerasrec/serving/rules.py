"""An editor's say in a list."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.serving.messages import as_ids
from kerasrec.settings import Checked, option

MOST_READ = "most_read"
"""The name of the recommender that has no model."""
MOST_RESULTS = 1000
COLD_DIVERSITY = 0.5
HOUR = np.timedelta64(1, "h")


@dataclass(frozen=True)
class Rules(Checked):
    """The keyword arguments of `Recommender.recommend`, and the flags of `kerasrec recommend`."""

    block: tuple[str, ...] = option((), "Articles to leave out, with any that have the same title.")
    pin: tuple[str, ...] = option((), "Articles to put first, in this order, for a reader who has not read them.")
    filter: dict[str, Any] | None = option(None, "Fields, each with the values that it may have.")  # noqa: RUF009
    max_age_hours: float | None = option(None, "Leave out older articles, and those with no time of publication.", 0)
    max_per_category: int | None = option(None, "The most articles of one category.", 1)
    diversity: float | None = option(
        None,
        "From 0, the order of the scores, to 1, each article as unlike those above it as can be. The default is 0, or "
        f"{COLD_DIVERSITY} where a model without signals knows nothing of the reader.",
        0,
        1,
    )
    keep_read: bool = option(False, "Allow articles that are in the history.")
    explore: float = option(0.02, "The share of the slots that go to new articles with too few views.", 0, 1)

    def __post_init__(self) -> None:
        for name, kind in ("max_age_hours", Real), ("max_per_category", Integral), ("diversity", Real):
            if not isinstance(value := getattr(self, name), kind | None):
                raise KerasrecError(f"{name} must be a {'whole ' * (kind is Integral)}number, not {value!r}.")
        if not isinstance(self.explore, Real):
            raise KerasrecError(f"explore must be a number, not {self.explore!r}.")
        super().__post_init__()
        for name in "block", "pin":
            object.__setattr__(self, name, tuple(dict.fromkeys(as_ids(getattr(self, name), name))))
        if both := set(self.block) & set(self.pin):
            raise KerasrecError(f"{min(both)!r} is both blocked and pinned.")
        if not isinstance(self.filter, Mapping | None):
            raise KerasrecError(f"filter must be a dict of fields and values, not {type(self.filter).__name__}.")
        object.__setattr__(self, "filter", {name: _as_values(x, name) for name, x in (self.filter or {}).items()})


def as_count(value: Any, name: str, most: int, least: int = 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise KerasrecError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def matcher(wanted: Iterable[Any]) -> Callable[[Any], bool]:
    """Tells whether an attribute is one of a filter's values or, if it is a list, holds one."""
    keys = set(map(_key, wanted))

    @cache
    def matches(value: Any) -> bool:
        return not keys.isdisjoint(map(_key, (value or [None]) if isinstance(value, tuple) else [value]))

    return matches


def _as_values(values: Any, name: str) -> tuple[Any, ...]:
    listed = tuple(values) if isinstance(values, list | tuple | set | frozenset | np.ndarray) else (values,)
    if odd := [value for value in listed if not isinstance(value, str | Real | np.bool_ | None)]:
        raise KerasrecError(f"The filter on {name!r} takes text, numbers and booleans, not {type(odd[0]).__name__}.")
    return listed


def _key(value: Any) -> str:
    """One spelling of a value, since a CSV file and a flag give as text what JSON gives as a number or a boolean."""
    text = "" if value is None else str(value).casefold()
    return {"true": "1", "false": "0"}.get(text, text if isinstance(value, str) else text.removesuffix(".0"))
