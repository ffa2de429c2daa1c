"""Recommenders that are fed only the events of their own lists, on the simulated newsroom."""

from dataclasses import replace

import pytest

from kerasrec.data.simulation import simulate_with_truth
from tools.closed_loop import Options, run_day, start, train

OPTIONS = Options(hits=0)


@pytest.fixture(scope="module")
def newsroom():
    return simulate_with_truth(OPTIONS.impressions, OPTIONS.readers, OPTIONS.articles, 12, OPTIONS.seed, OPTIONS.hits)


def day(model, newsroom, options=OPTIONS, **rules):
    return run_day(start(model, newsroom[0]), *newsroom, options, **rules)


@pytest.fixture(scope="module")
def most_read(newsroom):
    return day("most_read", newsroom)


def test_exploration_brings_a_new_story_into_the_most_read(newsroom, most_read):
    blind = day("most_read", newsroom, explore=0)
    assert most_read.explored == pytest.approx(0.02, abs=0.004)
    assert most_read.story_minutes < 12 * 60 < blind.story_minutes
    assert most_read.new_shown > 0.8 > 0.1 > blind.new_shown


def test_live_ranker_shows_new_articles_and_is_clicked_more_than_the_most_read(newsroom, most_read):
    live = day(train(newsroom[0]), newsroom)
    assert live.new_shown > 0.9
    assert live.clicked.mean() > most_read.clicked.mean() + 0.03


def test_live_ranker_that_has_seen_liked_stories_keeps_a_new_one_at_the_top():
    newsroom = simulate_with_truth(OPTIONS.impressions, OPTIONS.readers, OPTIONS.articles, 12, 0, Options().hits)
    model = train(newsroom[0])
    liked, ordinary = (day(model, newsroom, replace(OPTIONS, appeal=appeal)) for appeal in (OPTIONS.appeal, 0))
    assert liked.story_minutes < 12 * 60
    assert liked.story_share > ordinary.story_share + 0.2
