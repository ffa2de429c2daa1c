"""A seeded, simulated newsroom. Every word, article, reader and click in it is invented."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged, ranges
from kerasrec.data.writing import joined
from kerasrec.errors import KerasrecError

CATEGORIES = ("news", "sports", "finance", "food", "travel", "health", "science", "music", "motors", "weather")
SUBCATEGORIES = 3
TOPICS = len(CATEGORIES) * SUBCATEGORIES
START = np.datetime64("2024-03-13", "us")
DAY = 86_400
TRAIN_DAYS = 6
HIT = 6.0
"""The appeal that is added to a story which most readers want."""
ARCHIVE_DAYS = 14
"""Articles appear for this long before the log starts. Histories are drawn from them."""


@dataclass(frozen=True)
class Truth:
    """What makes the readers click, which the log does not show."""

    topics: np.ndarray
    appeal: np.ndarray
    """Each article's, for every reader alike."""
    tastes: np.ndarray
    """Each reader's two favourite topics."""
    activity: np.ndarray
    """Each reader's share of the visits."""
    live: int
    """How many of the newest articles an impression draws on: about two days' worth."""

    def utility(self, users: np.ndarray, articles: np.ndarray, newest: np.ndarray) -> np.ndarray:
        """How much each reader wants each of a row of articles, before chance. `newest` is the latest one out."""
        topic = np.arange(TOPICS)
        liking = 4 * (topic[:, None] // SUBCATEGORIES == topic // SUBCATEGORIES) + 1.5 * np.eye(TOPICS)
        taste = np.maximum(*(liking[self.tastes[users, which, None], self.topics[articles]] for which in range(2)))
        return taste + self.appeal[articles] - (newest[:, None] - articles) / self.live


def simulate(
    impressions: int = 4000, readers: int = 800, articles: int = 1500, candidates: int = 12, seed: int = 0
) -> Dataset:
    """Simulates six days of clicks as `train` and the seventh as `dev`.

    Each article has a topic, which shows in its words, and an appeal. Each reader has two favourite topics, which show
    in their history. An impression lists recent articles, and the reader prefers those that suit their taste, have
    appeal and are fresh.

    Args:
        impressions: The size of `train`. `dev` has a sixth as many.
        readers: How many readers there are. A few are much more active than the rest.
        articles: The size of the catalogue, which both splits share.
        candidates: The mean number of candidates in an impression.
        seed: Equal arguments give equal data.
    """
    return simulate_with_truth(impressions, readers, articles, candidates, seed)[0]


def simulate_with_truth(
    impressions: int, readers: int, articles: int, candidates: int, seed: int, hits: float = 0
) -> tuple[Dataset, Truth]:
    """What `simulate` gives, and the model of its readers, with which they can answer other lists."""
    if min(impressions, readers) < 1 or candidates < 2 or articles < 2 * candidates:
        raise KerasrecError("A simulation needs an impression, a reader, two candidates and twice as many articles.")
    rng = np.random.default_rng(seed)
    topics = rng.integers(TOPICS, size=articles)
    appeal = rng.normal(0, 0.6, articles)
    published = np.linspace(-ARCHIVE_DAYS * DAY, (TRAIN_DAYS + 1) * DAY, articles).astype(np.int64)
    catalogue = _catalogue(rng, topics, published)
    tastes = rng.integers(TOPICS, size=(readers, 2))
    histories = _histories(rng, tastes, topics[published < 0], appeal)
    read_at = _history_times(histories, published)
    user_ids = _numbered("U", readers)
    activity = rng.lognormal(0, 0.7, readers)
    if hits:
        appeal += HIT * (rng.random(articles) < hits)
    truth = Truth(topics, appeal, tastes, activity / activity.sum(), 2 * articles // (ARCHIVE_DAYS + TRAIN_DAYS + 1))

    def log(count: int, first_day: int, days: int) -> Impressions:
        seconds = np.sort(rng.integers(first_day * DAY, (first_day + days) * DAY, count))
        users = rng.choice(readers, count, p=truth.activity).astype(np.int32)
        newest = np.searchsorted(published, seconds) - 1
        shown, clicked = _lists(rng, newest, users, truth, candidates)
        times = START + seconds.astype("timedelta64[s]")
        columns = _numbered("", count), times, user_ids, users, histories.take(users), shown, clicked
        return Impressions(catalogue, *columns, "simulated", history_times=read_at)

    train, dev = log(impressions, 0, TRAIN_DAYS), log(max(impressions // TRAIN_DAYS, 1), TRAIN_DAYS, 1)
    return Dataset("simulated newsroom", {"train": lambda: train, "dev": lambda: dev}, lambda: catalogue), truth


def _catalogue(rng: np.random.Generator, topics: np.ndarray, published: np.ndarray) -> Articles:
    count = len(topics)
    syllables = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
    per_topic = int(np.clip(count // 50, 8, 1000))
    common = TOPICS * per_topic
    codes = rng.choice(len(syllables) ** 3, 2 * common, replace=False)
    words = pa.array(
        ["".join(syllables[digit] for digit in np.unravel_index(code, [len(syllables)] * 3)) for code in codes]
    )

    def texts(lengths: np.ndarray) -> np.ndarray:
        owners = np.repeat(topics, lengths)
        topical = common + owners * per_topic + _zipf(rng, per_topic, len(owners))
        chosen = np.where(rng.random(len(owners)) < 0.4, topical, _zipf(rng, common, len(owners)))
        return pc.utf8_capitalize(joined(words, chosen, lengths)).to_numpy(zero_copy_only=False)

    names = np.array([f"{name}{number + 1}" for name in CATEGORIES for number in range(SUBCATEGORIES)], object)
    return Articles(
        ids=_numbered("N", count),
        titles=texts(3 + rng.poisson(9, count)),
        abstracts=texts(np.ceil(rng.gamma(3, 12, count)).astype(np.int64) * (rng.random(count) > 0.05)),
        categories=np.array(CATEGORIES, object)[topics // SUBCATEGORIES],
        subcategories=names[topics],
        published=START + published.astype("timedelta64[s]"),
    )


def _histories(rng: np.random.Generator, tastes: np.ndarray, topics: np.ndarray, appeal: np.ndarray) -> Ragged:
    """One history per reader, from the archive whose `topics` are given."""
    readers = len(tastes)
    lengths = np.minimum(rng.lognormal(3, 1, readers).astype(np.int64), 400) * (rng.random(readers) > 0.02)
    owners = np.repeat(np.arange(readers, dtype=np.int32), lengths)
    # An urn, in topic order, that holds appealing articles several times.
    order = np.argsort(topics, kind="stable").astype(np.int32)
    urn = np.repeat(order, np.ceil(np.exp(2 * appeal[order])).astype(np.int64))
    bounds = np.searchsorted(topics[urn], np.arange(TOPICS + 1))
    wanted = tastes[owners, rng.integers(2, size=len(owners), dtype=np.int8)]
    sizes = np.diff(bounds)[wanted]
    loyal = (rng.random(len(owners), np.float32) < 0.8) & (sizes > 0)
    draws = np.where(loyal, bounds[wanted], 0) + rng.integers(np.where(loyal, sizes, len(urn)))
    return Ragged.from_lengths(urn[draws], lengths)


def _history_times(histories: Ragged, published: np.ndarray) -> np.ndarray:
    """Rising times before the log, at each of which the articles that were read so far had appeared."""
    owners = histories.owners()
    apart = owners * (ARCHIVE_DAYS + 1) * DAY  # so that one reader's maximum does not run into the next's
    newest = np.maximum.accumulate(published[histories.values] + apart) - apart
    progress = (np.arange(len(owners)) - histories.starts[owners] + 1) / (histories.lengths[owners] + 1)
    return START + np.floor(newest * (1 - progress)).astype("timedelta64[s]")


def _lists(
    rng: np.random.Generator, newest: np.ndarray, users: np.ndarray, truth: Truth, mean: int
) -> tuple[Ragged, np.ndarray]:
    """Each impression's candidates and clicks, given the newest article at its time and its reader."""
    longest = min(8 * mean, int(newest.min()) + 1)
    lengths = np.minimum(2 + np.rint(rng.gamma(1.5, (mean - 2) / 1.5, len(newest))).astype(np.int64), longest)
    shown = Ragged.from_lengths(np.empty(lengths.sum(), np.int32), lengths)
    clicked = np.zeros(len(shown.values), bool)
    truth = replace(truth, live=max(longest, truth.live))
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        # Sorted draws plus their ranks are distinct. Squaring favours fresh articles.
        draws = np.sort(rng.random((len(rows), length), np.float32), axis=1) ** 2
        ages = rng.permuted((draws * (truth.live - length)).astype(np.int64) + np.arange(length), axis=1)
        articles = newest[rows, None] - ages
        utility = truth.utility(users[rows], articles, newest[rows]) + rng.gumbel(size=ages.shape)
        clicks = np.minimum(rng.geometric(0.7, len(rows)), max(length // 4, 1))
        threshold = np.sort(utility, axis=1)[np.arange(len(rows)), -clicks]
        places = ranges(shown.starts[rows], lengths[rows])
        shown.values[places] = articles.ravel()
        clicked[places] = (utility >= threshold[:, None]).ravel()
    return shown, clicked


def _zipf(rng: np.random.Generator, ranks: int, count: int) -> np.ndarray:
    """Ranks from 0, with a probability of about 1 / (rank + 1)."""
    return ((ranks + 1) ** rng.random(count)).astype(np.int64) - 1


def _numbered(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in range(1, count + 1)], object)
