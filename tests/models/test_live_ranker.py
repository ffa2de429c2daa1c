from dataclasses import replace

import numpy as np
import pytest

import kerasrec
from kerasrec.data.ragged import Ragged
from kerasrec.signals import NAMES
from kerasrec.training.feeding import epochs
from tests.support import newsroom, scrambled, tiny

DELAY = np.timedelta64(2, "h")


@pytest.fixture(scope="module")
def model():
    return scrambled(tiny("live_ranker", newsroom().train, feedback_delay=DELAY / np.timedelta64(1, "s")))


def by_impression(model, log, **options):
    return Ragged.from_lengths(kerasrec.score(model, log, **options), log.candidates.lengths)


def shaken(log, rows, keep, rng):
    """The log with other clicks in `rows`, and other readers, histories and candidates in all of them but `keep`."""
    others = np.setdiff1d(rows, [keep])
    clicked, candidates, order = log.clicked.copy(), log.candidates.values.copy(), np.arange(len(log))
    clicked[log.candidates.take(rows).positions()] ^= True
    places = log.candidates.take(others).positions()
    candidates[places] = rng.choice(log.candidates.flat(), len(places))
    order[others] = rng.choice(np.flatnonzero(log.users != log.users[keep]), len(others))
    changed = {"users": log.users[order], "histories": log.histories.take(order), "clicked": clicked}
    return replace(log, candidates=replace(log.candidates, values=candidates), **changed)


@pytest.mark.parametrize("seed", range(4))
def test_no_event_within_the_delay_or_later_changes_a_score(model, seed):
    log, rng = newsroom().dev, np.random.default_rng(seed)
    row = np.argsort(log.times)[rng.integers(len(log) // 2, len(log))]
    expected, late = by_impression(model, log)[row], log.times >= log.times[row] - DELAY
    hidden = late & ((log.users != log.users[row]) | (log.times >= log.times[row]))  # own clicks are not delayed
    np.testing.assert_allclose(
        by_impression(model, shaken(log, np.flatnonzero(hidden), row, rng))[row], expected, atol=1e-4
    )
    assert np.abs(by_impression(model, shaken(log, np.flatnonzero(~late), row, rng))[row] - expected).max() > 1e-2


def test_scoring_leaves_the_state_at_the_end_of_training(model):
    first = kerasrec.score(model, newsroom().dev)
    assert model.signals.until == newsroom().train.times.max()
    np.testing.assert_array_equal(kerasrec.score(model, newsroom().dev), first)


def test_parts_of_a_long_log_are_replayed_in_time_order(model, monkeypatch):
    log = newsroom().dev.take(np.random.default_rng(0).permutation(len(newsroom().dev)))
    whole = kerasrec.score(model, log)
    monkeypatch.setattr("kerasrec.evaluation.scoring._CANDIDATES_PER_PART", 200)
    np.testing.assert_allclose(kerasrec.score(model, log), whole, atol=1e-4)


def test_no_clicks_means_no_labels(model):
    log = newsroom().dev
    blind = kerasrec.score(model, log, replay_clicks=False)
    np.testing.assert_array_equal(kerasrec.score(model, replace(log, clicked=None)), blind)
    assert np.abs(kerasrec.score(model, log) - blind).max() > 1e-2
    assert kerasrec.evaluate(model, log)["mode"] == "replayed clicks"
    assert kerasrec.evaluate(model, log, replay_clicks=False)["mode"] == "no clicks"


def test_the_training_log_is_replayed_from_empty(model, monkeypatch):
    again = kerasrec.score(model, newsroom().train)
    monkeypatch.setattr(model, "signals", type(model.signals)(model.signals.delay))
    np.testing.assert_array_equal(kerasrec.score(model, newsroom().train), again)


def test_training_shows_both_modes(model):
    inputs, _, weights = next(epochs(model, newsroom().train).epoch(0))
    assert 0.4 < inputs["signals"][weights > 0][:, 0, NAMES.index("has_clicks")].mean() < 0.9
