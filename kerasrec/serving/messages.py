"""What goes into a `Recommender` and what comes out, in outside ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from numbers import Integral
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from kerasrec.errors import KerasrecError

Time = datetime | np.datetime64 | str
History = Sequence[str | Mapping[str, Any]]
"""The articles that a reader clicked, oldest first: each an id, or `{"id": ..., "time": ...}`."""


def as_id(value: Any, role: str) -> str:
    """An id as text. Whole numbers are welcome, since many sites number their articles."""
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise KerasrecError(f"An id in {role} must be text or a whole number, not {type(value).__name__}.")
    return str(value)


def as_ids(values: Any, role: str, convert: Callable[[Any, str], Any] = as_id) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise KerasrecError(f"{role} must be a list of article ids, not {type(values).__name__}.")
    return tuple(value if type(value) is str else convert(value, role) for value in values)


def _as_click(entry: Any, role: str) -> str | dict[str, str]:
    """An id, or a dict of an id and a time, both as text."""
    if not isinstance(entry, Mapping):
        return as_id(entry, role)
    if entry.keys() - {"time"} != {"id"}:
        raise KerasrecError(f"A dict in {role} must have an id, and may have a time. This one has {list(entry)}.")
    name, time = as_id(entry["id"], role), entry.get("time")
    return name if time is None else {"id": name, "time": str(as_time(time))}


def as_time(time: Time | None, zone: str = "") -> np.datetime64:
    """A time in UTC. One that names no zone is in `zone`, or else in UTC. `None` is now."""
    try:
        value: Any = datetime.now(UTC) if time is None else time
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, str):
            value = datetime.fromisoformat(value)
        if zone and not value.tzinfo:
            value = value.replace(tzinfo=ZoneInfo(zone))
        return np.datetime64(value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value, "us")
    except AttributeError, OverflowError, TypeError, ValueError:
        raise KerasrecError(f"{time!r} is not a time. Give a datetime, or text such as 2024-03-13T09:05Z.") from None


def coerce[T](kind: type[T], value: T | Mapping[str, Any]) -> T:
    """A dataclass of `kind`, from one or from a mapping of its fields."""
    if isinstance(value, kind):
        return value
    names = kind.__dataclass_fields__  # type: ignore[attr-defined]
    if not isinstance(value, Mapping):
        raise KerasrecError(f"Expected a {kind.__name__} or a dict of its fields, not {type(value).__name__}.")
    if unknown := [name for name in value if name not in names]:
        raise KerasrecError(f"{kind.__name__} has no field {unknown[0]!r}. The fields are {', '.join(names)}.")
    return kind(**value)


@dataclass(frozen=True, eq=False)
class Clicks(Sequence[Mapping[str, Any]]):
    """A history that is known to be sound, such as one that a server keeps. Checking every click would take long."""

    ids: list[str]
    times: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, place: Any) -> Any:
        return {"id": self.ids[place], "time": self.times[place]}


@dataclass(frozen=True)
class Query:
    """What a request tells of a reader."""

    history: History = ()
    user: str | None = None
    """`None` for an anonymous reader."""
    _: KW_ONLY
    context: Mapping[str, Any] = field(default_factory=dict)
    """Values for the events' other columns, such as the device."""
    article: str | None = None
    """The page being read. It counts as the last click."""

    def __post_init__(self) -> None:
        if not isinstance(self.context, Mapping | None):
            raise KerasrecError(f"context must be a dict, not {type(self.context).__name__}.")
        object.__setattr__(self, "context", dict(self.context or {}))
        if not isinstance(self.history, Clicks):
            object.__setattr__(self, "history", as_ids(self.history, "history", _as_click))
        object.__setattr__(self, "user", None if self.user is None else as_id(self.user, "user") or None)
        object.__setattr__(self, "article", None if self.article is None else as_id(self.article, "article") or None)

    @cached_property
    def ids(self) -> list[str]:
        """Those of the history's articles, and last the one being read."""
        ids = self._clicks.ids
        return ids if self.article is None or ids[-1:] == [self.article] else [*ids, self.article]

    @cached_property
    def times(self) -> np.ndarray:
        """When each of `ids` was clicked. `NaT` counts as just now."""
        times = self._clicks.times
        return times if len(times) == len(self.ids) else np.append(times, np.datetime64("NaT", "us"))

    @cached_property
    def _clicks(self) -> Clicks:
        if isinstance(self.history, Clicks):
            return self.history
        ids = [click if isinstance(click, str) else click["id"] for click in self.history]
        times = [None if isinstance(click, str) else click["time"] for click in self.history]
        return Clicks(ids, np.array(times, "datetime64[us]"))

    def without(self, article: str) -> Self:
        """The query of a reader who never read an article."""
        kept = [place for place, name in enumerate(self._clicks.ids) if name != article]
        history = Clicks([self._clicks.ids[place] for place in kept], self._clicks.times[kept])
        return replace(self, history=history, article=None if self.article == article else self.article)


@dataclass(frozen=True)
class Event(Query):
    """A list that a reader was shown, with any clicks on it. With nothing `shown`, clicks that are reported later."""

    shown: Sequence[str] = ()
    clicked: Sequence[str] = ()
    time: Time | None = None
    """`None` is now."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "shown", "clicked":
            object.__setattr__(self, name, as_ids(getattr(self, name), name))
        object.__setattr__(self, "time", as_time(self.time))
        if not (self.shown or self.clicked):
            raise KerasrecError("An event needs articles that were shown, clicked or both.")
        if self.shown and (stray := set(self.clicked) - set(self.shown)):
            raise KerasrecError(f"{min(stray)!r} was clicked but not shown. Report that click in an event of its own.")


@dataclass(frozen=True)
class Reason:
    """An article of the history, and how far the score drops without it."""

    id: str
    title: str
    drop: float


@dataclass(frozen=True)
class Recommendation:
    id: str
    score: float
    title: str = ""
    category: str = ""
    pinned: bool = False
    because: tuple[Reason, ...] = ()
    explored: bool = False
    """It has its slot because it is new and has had too few views."""
    attributes: dict[str, Any] = field(default_factory=dict, hash=False)
    """The article's further fields, such as its address."""
