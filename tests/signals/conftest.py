from dataclasses import replace

import numpy as np
import pytest

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged

START = np.datetime64("2024-03-01", "us")
MINUTE = np.timedelta64(1, "m")


def texts(values):
    return np.array(list(values), object)


def random_log(seed=0, count=120, articles=24, readers=5):
    """A shuffled log with ties, gaps of exactly the delay, gaps past every expiry, and every kind of missing value."""
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 1, 5, 10, 90, 1440, 6000], count, p=[0.2, 0.2, 0.2, 0.15, 0.17, 0.05, 0.03])
    gaps[count // 2] = 8 * 1440
    times = START + np.cumsum(gaps) * MINUTE
    catalogue = Articles(
        ids=texts(f"N{row}" for row in range(articles)),
        titles=texts([""] * articles),
        abstracts=texts([""] * articles),
        categories=texts(rng.choice(["news", "sport", "food", ""], articles).tolist()),
        subcategories=texts(rng.choice(["news", "golf", "soup", ""], articles).tolist()),
        published=np.where(rng.random(articles) < 0.5, np.datetime64("NaT", "us"), rng.choice(times, articles)),
    )
    candidates = Ragged.from_rows(rng.integers(UNKNOWN, articles, rng.integers(0, 7)) for _ in range(count))
    log = Impressions(
        articles=catalogue,
        ids=texts(map(str, range(count))),
        times=times,
        user_ids=texts(f"reader-{row}" for row in range(readers)),
        users=rng.integers(UNKNOWN, readers, count),
        histories=Ragged.from_rows(rng.integers(0, articles, rng.choice([0, 3, 70])) for _ in range(count)),
        candidates=candidates,
        clicked=rng.random(len(candidates.values)) < 0.3,
    )
    return replace(log.take(rng.permutation(count)), part_of=None)


@pytest.fixture
def make_log():
    return random_log


@pytest.fixture(params=[False, True], ids=["shown", "drawn"])
def log(request):
    """A log in time order, with candidates that were shown or drawn."""
    log = replace(random_log(), negatives_drawn=request.param)
    return log.take(np.argsort(log.times, kind="stable"))
