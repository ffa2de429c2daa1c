from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import metrics
from kerasrec.evaluation.metrics import METRICS, impression_metrics, ranking_metrics, ranks


def measure(scores, *labels):
    return ranking_metrics(np.array(scores), Ragged.from_rows(labels))


def random_log(seed, count=25):
    """Odd seeds give many ties. Some impressions are empty or have one class."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 30, count)
    scores = rng.normal(size=lengths.sum())
    return scores.round() if seed % 2 else scores, Ragged.from_lengths(rng.random(len(scores)) < 0.25, lengths)


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_scikit_learn(seed):
    scores, labels = random_log(seed)
    found = impression_metrics(scores, labels)
    for row in range(len(labels)):
        truth, guess = labels[row], scores[labels.starts[row] : labels.stops[row]]
        expected = [np.nan] * 3
        if 0 < truth.sum() < len(truth):
            expected = [roc_auc_score(truth, guess), *(ndcg_score([truth], [guess], k=k) for k in (5, 10))]
        np.testing.assert_allclose([found[name][row] for name in ("auc", "ndcg@5", "ndcg@10")], expected, atol=1e-12)


def test_every_click_counts_in_mrr():
    expected = {"auc": 0.5, "mrr": 0.625, "ndcg@5": 0.877215, "ndcg@10": 0.877215, "impressions": 1, "skipped": 0}
    assert measure([4, 3, 2, 1], [1, 0, 0, 1]) == pytest.approx(expected, abs=1e-6)


def test_ties_give_the_mean_over_their_orders():
    labels = [0, 1, 0, 1, 0, 0, 1]
    orders = [measure([9, 8, 7, *order], labels) for order in permutations(range(4))]
    expected = {name: np.mean([order[name] for order in orders]) for name in orders[0]}
    assert measure([9, 8, 7, 0, 0, 0, 0], labels) == pytest.approx(expected)


@pytest.mark.parametrize("score", [0.0, -np.inf, np.inf])
def test_equal_scores_are_chance_wherever_the_click_is(score):
    first, last = measure([score] * 3, [1, 0, 0]), measure([score] * 3, [0, 0, 1])
    assert first == last
    assert (first["auc"], first["mrr"]) == pytest.approx((0.5, (1 + 1 / 2 + 1 / 3) / 3))


def test_an_unknown_candidate_is_last():
    assert measure([-np.inf, -1e300, 0], [1, 0, 0])["mrr"] == pytest.approx(1 / 3)


def test_impressions_are_never_pooled():
    scores, labels = random_log(1)
    assert ranking_metrics(scores + 100 * labels.owners(), labels) == ranking_metrics(scores, labels)
    assert measure([1, 0, 5, 6, 7, 8], [1, 0], [1, 0, 0, 0])["auc"] == 0.5


def test_impressions_with_one_class_are_skipped_and_counted():
    found = measure([1, 0, 1, 2, 1, 2], [1, 0], [0, 0], [], [1, 1])
    assert found == dict.fromkeys(METRICS, 1.0) | {"impressions": 1, "skipped": 3}


@pytest.mark.parametrize("block", [1, 7, 100])
def test_neither_blocks_nor_the_order_of_rows_matter(block, monkeypatch):
    scores, labels = random_log(3)
    expected = impression_metrics(scores, labels)
    backwards = labels.take(slice(None, None, -1))
    monkeypatch.setattr(metrics, "BLOCK", block)
    for name, values in impression_metrics(scores[backwards.positions()], backwards).items():
        np.testing.assert_allclose(values[::-1], expected[name])


def test_ranks_start_at_one_and_keep_the_order_of_ties():
    candidates = Ragged.from_rows([[0] * 4, [], [0] * 2])
    assert ranks(np.array([1, -np.inf, 2, 1, 0, 9]), candidates).tolist() == [2, 4, 1, 3, 2, 1]


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([np.nan, 1], [[1, 0]], "1 of 2 scores are NaN"),
        ([1, 2, 3], [[1, 0]], "each of 2 candidates"),
        ([1, 2, 3], [[0, 0], [1]], "none of the 2 impressions"),
        ([], [[]], "none of the 1 impressions"),
        ([], [], "none of the 0 impressions"),
    ],
)
def test_refuses_what_cannot_be_measured(scores, labels, message):
    with pytest.raises(KerasrecError, match=message):
        measure(scores, *labels)
