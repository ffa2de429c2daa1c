"""The entries of the log, and the clock that dates them."""

import json
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

SECOND = 1_000_000
DAY = 86_400 * SECOND
DRIFT = 60 * SECOND
"""How far apart two clocks may be before one of them counts as wrong."""


def now() -> int:
    """Microseconds since 1970, in UTC, as every time in the store is."""
    return int(time.time() * SECOND)


def micros(moment: np.datetime64) -> int:
    return int(moment.astype("datetime64[us]").astype(np.int64))


def spelled(moment: int) -> str:
    return f"{np.datetime64(moment, 'us')}Z"


class Kind(StrEnum):
    EVENT = "event"
    """The key is its id, if it has one. The body may hold `shown`, `clicked`, `history` and `context`."""
    ARTICLE = "article"
    """The key is its id, and the body holds the fields that change. `"published": null` dates a new one on arrival."""
    TAKEDOWN = "takedown"
    """The key is the article's id."""
    ERASURE = "erasure"
    """The key is `Store.pseudonym` of the reader."""


@dataclass(slots=True)
class Entry:
    kind: Kind
    key: str | None = None
    body: dict[str, Any] = field(default_factory=dict)
    time: int = field(default_factory=now)
    reader: str | None = None
    experiment: str | None = None
    model: str | None = None
    answer: str | None = None
    """With `experiment` and `model`, the answer that an event names."""
    number: int = 0
    """Its place in the log, from 1."""

    def as_row(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in self.__dataclass_fields__}
        clicks = len(self.body.get("clicked", ())) if self.kind is Kind.EVENT else 0
        return row | {"kind": self.kind.value, "body": json.dumps(self.body), "clicks": clicks}

    def check(self) -> None:
        """Raises `ValueError` for one that no server can have written."""
        if type(self.time) is not int or abs(self.time) >= 2**58:
            raise ValueError("its time is not a number of microseconds")
        if not isinstance(self.body, dict):
            raise ValueError("its body is not a JSON object")
        if not (isinstance(self.key, str | None) and isinstance(self.reader, str | None)):
            raise ValueError("its key or its reader is not text")
        if self.kind is not Kind.EVENT:
            if not self.key:
                raise ValueError("it has no key")
            return
        lists = self.body.get("shown", []), self.body.get("clicked", [])
        if not any(lists) or not all(type(ids) is list and {str}.issuperset(map(type, ids)) for ids in lists):
            raise ValueError("it needs lists of ids that were shown or clicked")
        if not isinstance(self.body.get("context", {}), dict):
            raise ValueError("its context is not a JSON object")


def fold(entries: list[Entry], posted: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Merges articles' entries into `posted`, the fields of each id, and returns those that changed, with their ids."""
    for entry in entries:
        fields = posted.setdefault(str(entry.key), {})
        published = entry.body.get("published") or fields.get("published") or spelled(entry.time)
        fields |= entry.body | ({"published": published} if "published" in entry.body else {})
    return [{**posted[name], "id": name} for name in dict.fromkeys(str(entry.key) for entry in entries)]
