from dataclasses import replace
from functools import partial

import numpy as np

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import slices
from kerasrec.signals import SignalState
from kerasrec.signals.baselines import category_affinity, popularity


def test_popularity_continues_from_the_strictly_earlier_events(make_log):
    log = make_log()
    earlier, later = log.split_by_time(0.3)
    whole = SignalState().replay(log, clicks=True, names=["clicks_6h", "click_rate_48h"])
    clicks, rate = whole[(log.times >= later.times.min())[log.candidates.owners()]].T
    np.testing.assert_equal(popularity(later, earlier), {"popularity": clicks, "click rate": rate})
    np.testing.assert_equal(popularity(later, log), {"popularity": clicks, "click rate": rate})
    alone = replace(later, part_of=None)
    np.testing.assert_equal(popularity(alone, log), {"popularity": clicks, "click rate": rate})
    assert popularity(alone, None)["popularity"].sum() < clicks.sum()


def test_category_affinity_is_the_share_of_the_last_50_clicks(make_log, monkeypatch):
    monkeypatch.setattr("kerasrec.data.log.slices", partial(slices, size=50))
    log, expected = make_log(), []
    categories = log.articles.categories
    for index in range(len(log)):
        history = categories[log.histories[index][-50:]].tolist()
        for row in log.candidates[index]:
            known = row != UNKNOWN and categories[row] and history
            expected.append(history.count(categories[row]) / len(history) if known else 0)
    np.testing.assert_allclose(category_affinity(log), expected, atol=1e-6)
