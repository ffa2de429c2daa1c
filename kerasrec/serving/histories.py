"""The clicks that the server keeps for each reader."""

import io
import json
import struct
from collections.abc import Iterable
from itertools import pairwise
from typing import Self

import numpy as np

from kerasrec.serving.messages import Clicks
from kerasrec.store.entries import Entry

KEPT = 200
"""A reader's latest clicks."""
_CLICK = np.dtype([("article", "<i4"), ("time", "<M8[us]"), ("number", "<i8")])
_PACKED = struct.Struct("<iqq")


class Histories:
    """One thread may write while others read.

    A reader's clicks are one `bytes`, which is replaced and never changed. A million readers then take little memory,
    and a copy for a snapshot is that of one dict.
    """

    def __init__(self) -> None:
        self._clicks: dict[str, bytes] = {}
        self._articles: list[str] = []
        self._codes: dict[str, int] = {}

    def readers(self) -> list[str]:
        return list(self._clicks)

    def of(self, reader: str | None, before: int | None = None) -> Clicks:
        """A reader's clicks, oldest first. `before` is the number of an entry of the log."""
        clicks = np.frombuffer(self._clicks.get(reader or "", b""), _CLICK)
        order = clicks["time"][: None if before is None else clicks["number"].searchsorted(before)].argsort(stable=True)
        return Clicks([self._articles[code] for code in clicks["article"][order].tolist()], clicks["time"][order])

    def add(self, events: Iterable[Entry]) -> None:
        for event in events:
            if not event.reader:
                continue
            for article in event.body.get("clicked", ()):
                if (code := self._codes.setdefault(article, len(self._codes))) == len(self._articles):
                    self._articles.append(article)
                clicks = self._clicks.get(event.reader, b"")[-(KEPT - 1) * _PACKED.size :]
                # A click and the page view that it leads to are one reading.
                if not clicks or _PACKED.unpack_from(clicks, -_PACKED.size)[0] != code:
                    self._clicks[event.reader] = clicks + _PACKED.pack(code, event.time, event.number)

    def forget(self, reader: str) -> None:
        self._clicks.pop(reader, None)

    def expire(self, cutoff: int) -> bool:
        """Drops the clicks from before `cutoff`, and tells whether there were any."""
        readers, (clicks, bounds) = self.readers(), self._flat()
        stale = clicks["time"].view(np.int64) < cutoff
        for place in np.unique(bounds.searchsorted(np.flatnonzero(stale), "right") - 1).tolist():
            own = slice(bounds[place], bounds[place + 1])
            self._clicks[readers[place]] = clicks[own][~stale[own]].tobytes()
            if stale[own].all():
                self.forget(readers[place])
        return bool(stale.any())

    def copy(self) -> Self:
        copy = type(self)()
        copy._clicks, copy._articles, copy._codes = dict(self._clicks), list(self._articles), dict(self._codes)
        return copy

    def to_bytes(self) -> bytes:
        (clicks, bounds), file = self._flat(), io.BytesIO()
        used, clicks["article"] = np.unique(clicks["article"], return_inverse=True)  # an erased reader's ids go too
        names = json.dumps([self.readers(), [self._articles[code] for code in used.tolist()]])
        np.savez(file, names=np.frombuffer(names.encode(), np.uint8), clicks=clicks, bounds=bounds)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        histories = cls()
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            readers, histories._articles = json.loads(arrays["names"].tobytes())
            clicks, bounds = arrays["clicks"].tobytes(), (arrays["bounds"] * _PACKED.size).tolist()
        histories._clicks = {name: clicks[a:b] for name, (a, b) in zip(readers, pairwise(bounds), strict=True)}
        histories._codes = {name: code for code, name in enumerate(histories._articles)}
        return histories

    def _flat(self) -> tuple[np.ndarray, np.ndarray]:
        """All the clicks, and where each reader's begin and end."""
        sizes = np.fromiter(map(len, self._clicks.values()), np.int64) // _PACKED.size
        return np.frombuffer(bytearray().join(self._clicks.values()), _CLICK), np.r_[0, sizes.cumsum()]
