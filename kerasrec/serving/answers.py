"""The id of an answer, which holds all that a later request needs to know of it.

So answering writes nothing, and an id is good on every replica, after a restart, and while the store is locked.
"""

import base64
import secrets
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from kerasrec.errors import KerasrecError

MOST_SHOWN = 10_000
"""Articles on all the pages of one list."""
_HEAD = struct.Struct("<4s8sH")


def checksum(article: str) -> int:
    return zlib.crc32(article.encode(errors="replace"))


@dataclass(frozen=True)
class Answer:
    """It tells nothing of the reader."""

    model: str
    experiment: str
    page: tuple[int, ...]
    """The `checksum` of each article."""
    earlier: tuple[int, ...] = ()
    """Those of the pages before it."""
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    def __str__(self) -> str:
        data = _HEAD.pack(bytes.fromhex(self.experiment), bytes.fromhex(self.name), len(self.page))
        data += struct.pack(f"<{len(self.page) + len(self.earlier)}I", *self.page, *self.earlier)
        return f"{self.model}.{base64.urlsafe_b64encode(data + _seal(self.model, data)).decode().rstrip('=')}"

    @classmethod
    def parse(cls, text: str, role: str) -> Self:
        model, _, encoded = text.rpartition(".")
        try:
            sealed = base64.urlsafe_b64decode(encoded + "==")
        except ValueError:
            sealed = b""
        data, count = sealed[:-4], (len(sealed) - 4 - _HEAD.size) // 4
        if count < 0 or not model.isprintable() or sealed[-4:] != _seal(model, data):
            raise KerasrecError(f"{role} must be the `request` of one of the server's answers, whole and as it came.")
        (experiment, name, length), articles = (
            _HEAD.unpack_from(data),
            struct.unpack_from(f"<{count}I", data, _HEAD.size),
        )
        return cls(model, experiment.hex(), articles[:length], articles[length:], name.hex())


def _seal(model: str, data: bytes) -> bytes:
    """Shows an id that was cut short or mistyped. It is no signature: whoever has the token may post any event."""
    return zlib.crc32(data, checksum(model)).to_bytes(4)


class Checksums:
    """Finds articles by their checksums. Where two share one, paging leaves both out, and a view is the later one's."""

    def __init__(self, articles: Iterable[str]) -> None:
        self._articles: dict[int, list[str]] = defaultdict(list)
        self.add(articles)

    def add(self, articles: Iterable[str]) -> None:
        for article in articles:
            if article not in (alike := self._articles[checksum(article)]):
                alike.append(article)

    def __contains__(self, article: str) -> bool:
        return article in self._articles.get(checksum(article), ())

    def all(self, checksums: Iterable[int]) -> list[str]:
        return [article for each in checksums for article in self._articles.get(each, ())]

    def latest(self, checksums: Iterable[int]) -> list[str]:
        return [article for each in checksums for article in self._articles.get(each, ())[-1:]]
