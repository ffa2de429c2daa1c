"""The next-click task: is the article that a reader clicked among those recommended just before?"""

from dataclasses import dataclass, field

import numpy as np

from kerasrec.data.clicks import clicks_of
from kerasrec.data.histories import Histories
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.past import DELAY, Past
from kerasrec.settings import QUESTIONS

K = 10
"""The length of a list."""
VISIT = np.timedelta64(30, "m")
"""A click is the first of a visit if its reader made none for this long."""


class Questions:
    """A seeded sample of a log's clicks, each of which asks for a list from the whole catalogue.

    Args:
        log: A labelled log.
        earlier: The log before it. The default is the data set's split before it.
        count: The most clicks to draw.
        seed: Equal seeds draw equal clicks.
        delay: Everybody else's events are hidden for this long.

    Attributes:
        clicks: The sample in time order: a row per click, with its reader, time, history and attributes.
        answers: Each click's article, as a row of `log.articles`.
        every: All of the log's clicks.
    """

    def __init__(
        self,
        log: Impressions,
        earlier: Impressions | None = None,
        count: int = QUESTIONS,
        *,
        seed: int = 0,
        delay: np.timedelta64 = DELAY,
    ) -> None:
        if not isinstance(count, int | np.integer) or count < 1:
            raise KerasrecError(f"The number of questions must be a whole number of at least 1, not {count!r}.")
        self.log, self.every = log, clicks_of(log) if len(log) else log
        if not self.every:
            raise KerasrecError("The log holds no click on a known article, so there is no next click to ask for.")
        self.past = Past(log, log.previous() if earlier is None and log.previous else earlier, delay)
        # A model comes with all events before the log, and at first some of those should still be hidden.
        clear = np.flatnonzero(self.every.times >= self.past.start + self.past.delay)
        rows = np.random.default_rng(seed).permutation(clear if len(clear) else len(self.every))[:count]
        self.clicks = self.every.take(np.sort(rows))
        self.answers = self.clicks.candidates.flat()

    def __len__(self) -> int:
        return len(self.clicks)

    def begin_visits(self) -> np.ndarray:
        """Whether each click is the first of a visit."""
        own, asked = self.past.own, self.clicks
        theirs = np.isin(own.users, asked.users)
        histories = Histories(own.users[theirs], own.times[theirs], own.candidates.values[theirs])
        read = histories.before(asked.users, asked.times)
        later = np.flatnonzero(read.lengths)
        first = np.ones(len(asked), bool)
        first[later] = asked.times[later] - histories.times[read.stops[later] - 1] > VISIT
        return first

    def answerable(self) -> np.ndarray:
        """Whether a list may hold each click's article: it is available, and the reader has not read it."""
        read = self.clicks.histories
        again = np.bincount(read.owners(), read.flat() == self.answers[read.owners()], len(self)) > 0
        return ~again & (self.past.available[self.answers] <= self.clicks.times)


@dataclass(frozen=True, eq=False)
class Listed:
    """A ranker's answer to each of some `Questions`."""

    name: str
    lists: np.ndarray
    """`(questions, 10)`: rows of the log's articles, best first. A short list is filled up with -1."""
    settings: dict[str, float] = field(default_factory=dict)
    """What was chosen for a baseline on the validation part."""
    reads_signals: bool = True
    """Whether the ranker knows what is being read. If not, a verdict against it says so."""

    @property
    def label(self) -> str:
        return self.name


def reciprocal_ranks(lists: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """One over the place of each answer in its list, or 0 if it is not there."""
    found = (lists == answers[:, None]) & (lists != UNKNOWN)
    return np.where(found.any(axis=1), 1 / (found.argmax(axis=1) + 1), 0)
