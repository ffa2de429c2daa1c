from dataclasses import replace

import numpy as np
import pytest

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged
from kerasrec.evaluation import metrics
from kerasrec.report.variety import variety


def log_of(newsroom, categories, lists):
    """The first candidate of each list is clicked."""
    log, candidates = newsroom.dev.take(slice(len(lists))), Ragged.from_rows(lists)
    articles = replace(log.articles, categories=np.resize(np.array(categories, object), len(log.articles)))
    clicked = np.isin(np.arange(len(candidates.values)), candidates.starts)
    return replace(log, articles=articles, candidates=candidates, clicked=clicked)


@pytest.mark.parametrize("block", [2, 1000])
def test_a_worked_example(newsroom, block, monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK", block)
    log = log_of(newsroom, ["a", "a", "b", "c", ""], [[0, 1, 2, 3], [0, 2, 4], [0, UNKNOWN]])
    # Article 0 has 3 clicks, so the smoothed shares are 4/8 for it and 1/8 for each of the other four.
    expected = {"diversity": (2 / 3 + 1) / 2, "coverage": 4 / 5, "novelty": (3 * 1 + 4 * 3) / 7}
    assert variety(log, [-np.arange(9.0)], k=3, seed=0) == [pytest.approx(expected)]


def test_ties_ignore_file_order_and_no_categories_give_no_diversity(newsroom):
    [found] = variety(log_of(newsroom, [""], [range(6)] * 100), [np.zeros(600)], k=2, seed=0)
    assert (found["coverage"], found["diversity"]) == (1, None)
