"""What every reader returns: articles, impressions, and a data set's splits."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from kerasrec.data.attributes import Attributes
from kerasrec.data.ragged import Ragged, slices
from kerasrec.errors import KerasrecError

UNKNOWN = -1
"""In place of a row number: a candidate that the articles table lacks, or an anonymous reader."""

FIELDS = {
    "article_id": "ids",
    "title": "titles",
    "abstract": "abstracts",
    "category": "categories",
    "subcategory": "subcategories",
    "published": "published",
}
"""The columns that every catalogue has, and the array of `Articles` that holds each."""


@dataclass(frozen=True, eq=False)
class Articles:
    """A catalogue, one row per article. Text columns are object arrays of `str`, with `""` for an empty field."""

    ids: np.ndarray
    titles: np.ndarray
    abstracts: np.ndarray
    categories: np.ndarray
    subcategories: np.ndarray
    published: np.ndarray
    """`datetime64[us]`, `NaT` where unknown."""
    attributes: Attributes = field(default_factory=Attributes)
    """The table's other columns."""

    def __len__(self) -> int:
        return len(self.ids)

    def has(self, name: str) -> bool:
        return name in FIELDS or name in self.attributes

    def column(self, name: str) -> pa.Array:
        """One of `FIELDS`, or any other column of the table."""
        return pa.array(getattr(self, FIELDS[name])) if name in FIELDS else self.attributes.require(name, "articles")

    def take(self, rows: np.ndarray | slice) -> Articles:
        columns = {name: getattr(self, name)[rows] for name in FIELDS.values()}
        return Articles(**columns, attributes=self.attributes.take(rows))


@dataclass(frozen=True, eq=False)
class LoneClicks:
    """The clicks that happened apart from any list, in time order: page views, and clicks later than their list."""

    times: np.ndarray = field(default_factory=lambda: np.zeros(0, "datetime64[us]"))
    users: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    articles: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    attributes: Attributes = field(default_factory=Attributes)

    def __len__(self) -> int:
        return len(self.times)

    def before(self, time: np.datetime64) -> Self:
        rows = slice(np.searchsorted(self.times, time))
        return type(self)(self.times[rows], self.users[rows], self.articles[rows], self.attributes.take(rows))


@dataclass(frozen=True, eq=False)
class Impressions:
    """A log. An impression is one list of candidates shown to one reader, and is keyed by position."""

    articles: Articles
    ids: np.ndarray
    """Each impression's id as text. Ids may repeat."""
    times: np.ndarray
    """`datetime64[us]`, in UTC where the file gives a zone."""
    user_ids: np.ndarray
    """Distinct reader ids as text. A part of a log keeps the whole log's list."""
    users: np.ndarray
    """Each impression's row in `user_ids`, or `UNKNOWN`."""
    histories: Ragged
    """Rows of `articles` that the reader clicked earlier, oldest first. A reader's equal histories share one window."""
    candidates: Ragged
    """Rows of `articles`, or `UNKNOWN`, in file order."""
    clicked: np.ndarray | None
    """A boolean beside each of `candidates.values`, or `None` when the log has no labels."""
    format: str = "mind"
    """`mind`, `ebnerd`, `events` or `simulated`."""
    negatives_drawn: bool = False
    """The log held clicks alone, so the other candidates were drawn and were never shown."""
    notes: tuple[str, ...] = ()
    """What a report must say about how the log was read."""
    unknown_history_ids: int = 0
    """How many distinct ids left the whole log's histories because the articles table lacks them."""
    history_times: np.ndarray | None = None
    """When each of `histories.values` was clicked, or `None` where the files do not say, as in MIND."""
    attributes: Attributes = field(default_factory=Attributes)
    """The events' other columns, such as the device, with a value per impression."""
    click_times: np.ndarray | None = None
    """When each of `candidates.values` was clicked, or `NaT`. `None` if every click has the time of its impression."""
    lone_clicks: LoneClicks = field(default_factory=LoneClicks)
    """Those of the whole log. A part keeps them all, and the signals take each when their clock reaches it."""
    made_up: np.ndarray | None = None
    """Marks the impressions that nobody saw. They are scored, and the signals do not count them."""
    unshown: np.ndarray | None = None
    """Marks the impressions that hold clicks alone, such as page views among a server's events."""
    other_events: dict[str, int] = field(default_factory=dict)
    """How many rows of the whole log were passed over, by the name of their event."""
    part_of: Impressions | None = field(default=None, repr=False)
    """The log that this one was taken from. Its earlier rows feed the signals."""
    previous: Callable[[], Impressions] | None = field(default=None, repr=False)
    """Reads the data set's split before this one."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def labels(self) -> Ragged:
        """Whether each candidate was clicked, in the shape of `candidates`."""
        if self.clicked is None:
            raise KerasrecError("The log has no labels: it does not say which candidates were clicked.")
        return replace(self.candidates, values=self.clicked)

    @property
    def whole(self) -> Impressions:
        """The log that this one is a part of, or itself."""
        return self if self.part_of is None else self.part_of

    def reader_ids(self) -> np.ndarray:
        """The ids of the readers who have an impression here. `user_ids` may hold others too."""
        return self.user_ids[np.flatnonzero(np.bincount(self.users[self.users != UNKNOWN]))]

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the impressions, over the same articles. Consecutive ones share this log's arrays."""
        if isinstance(rows, np.ndarray) and len(rows) > 1 and rows[0] >= 0 and (np.diff(rows) == 1).all():
            rows = slice(rows[0], rows[-1] + 1) if rows.dtype.kind == "i" and rows[-1] < len(self) else rows
        return replace(
            self,
            ids=self.ids[rows],
            times=self.times[rows],
            users=self.users[rows],
            histories=self.histories.take(rows),
            candidates=self.candidates.take(rows),
            attributes=self.attributes.take(rows),
            made_up=None if self.made_up is None else self.made_up[rows],
            unshown=None if self.unshown is None else self.unshown[rows],
            part_of=self.whole,
        )

    def labelled_at(self, time: np.datetime64) -> Self:
        """The log with the labels that its impressions before `time` had then: later clicks have not happened yet."""
        if self.clicked is None or self.click_times is None:
            return self
        places = self.candidates.take(np.flatnonzero(self.times < time)).positions()
        clicked = self.clicked.copy()
        clicked[places[self.click_times[places] >= time]] = False
        return replace(self, clicked=clicked, part_of=self.whole)

    def chunks(self) -> Iterator[Self]:
        """The log in consecutive parts, so that work on its candidates takes bounded memory."""
        return map(self.take, slices(len(self)))

    def latest_clicks(self, count: int) -> Self:
        """The log with each history cut to its last `count` clicks."""
        return replace(self, histories=self.histories.last(count))

    def mentioned_articles(self) -> np.ndarray:
        """The catalogue rows that some history or candidate list holds."""
        return np.flatnonzero(self.histories.holds(len(self.articles)) | self.candidates.holds(len(self.articles)))

    def times_shown(self) -> np.ndarray:
        """How many candidate lists hold each article."""
        bins = len(self.articles) + 1  # the first takes `UNKNOWN`
        return np.sum([np.bincount(part.candidates.flat() + 1, minlength=bins) for part in self.chunks()], axis=0)[1:]

    def fingerprint(self) -> str:
        """A hash of the articles and impressions. It does not depend on the files' format or the arrays' layout."""
        digest = hashlib.sha256()

        def add(values: np.ndarray) -> None:
            digest.update(json.dumps(values.tolist()).encode() if values.dtype == object else values.astype("<i8").data)

        for name in FIELDS.values():
            add(getattr(self.articles, name))
        for column in (self.ids, self.times, np.append(self.user_ids, "")[self.users]):
            add(column)
        for lists in (self.histories, self.candidates, *([] if self.clicked is None else [self.labels])):
            add(lists.lengths)
            add(lists.checksums())
        if len(self) and len(lone := self.lone_clicks.before(self.times.max())):
            for column in (lone.times, np.append(self.user_ids, "")[lone.users], lone.articles):
                add(column)
        return digest.hexdigest()[:16]

    def split_by_time(self, share: float) -> tuple[Self, Self]:
        """The earlier impressions, and about `share` of them that are all strictly later.

        A click that came once the later part had begun is no label of the earlier part.
        """
        if not 0 < share < 1:
            raise KerasrecError(f"The share to hold out must lie between 0 and 1, not {share}.")
        moments = np.sort(self.times)
        after_first = np.searchsorted(moments, moments[0], side="right") if len(self) else 0
        if after_first == len(self):
            raise KerasrecError("The log cannot be split by time, because it holds fewer than two distinct times.")
        boundary = moments[max(len(self) - max(round(share * len(self)), 1), int(after_first))]
        later = self.times >= boundary
        return self.take(np.flatnonzero(~later)).labelled_at(boundary), self.take(np.flatnonzero(later))
