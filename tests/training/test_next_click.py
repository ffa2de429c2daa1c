"""The next-click scorer, trained on a simulated site whose readers keep to one section and leave only page views."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kerasrec
from kerasrec import KerasrecError, Recommender
from kerasrec.batching import next_clicks
from kerasrec.data.clicks import clicks_of
from kerasrec.evaluation.scoring import Scorer
from tests.support import newsroom, tiny

START, HOUR = np.datetime64("2024-03-13", "us"), np.timedelta64(3600, "s")
SECTIONS = np.array(["news", "sports", "food", "music"])


@pytest.fixture(scope="module")
def data():
    """An article appears every ten minutes, and is read for eight hours. The catalogue has no titles."""
    rng, rows = np.random.default_rng(0), np.arange(300)
    articles = pd.DataFrame({"id": rows, "category": SECTIONS[rows % 4], "published": START + rows * HOUR // 6})
    newest, users = np.sort(rng.uniform(50, 300, 3000)), rng.integers(300, size=3000)
    read = (newest.astype(int) - rng.integers(4, 48, 3000)) // 4 * 4 + users % 4
    times = START + (newest * 600).astype("timedelta64[s]")
    events = pd.DataFrame({"user_id": users, "timestamp": times, "article_id": read, "device": users % 3})
    return kerasrec.load_dataset(articles=articles, events=events)


@pytest.fixture(scope="module")
def run(data):
    return kerasrec.train("live_ranker", data, epochs=1, category_dim=4, projection=8, questions=150)


def test_lists_from_page_views_alone_beat_the_baselines(run):
    hits = {row["label"]: row["hit_rate"]["value"] for row in run.report["next_click"]["rankers"]}
    assert hits.pop("live_ranker") > max(hits.values()) + 0.2


def test_a_reader_of_sports_gets_other_articles_than_a_stranger(run, data):
    time = data.train.times.max()
    recommender, latest = Recommender(run.model, data.articles), int((time - START) * 6 / HOUR) // 4 * 4
    history = [{"id": latest - 4 * back + 1, "time": time - back * HOUR} for back in range(16, 11, -1)]
    fan, stranger = (recommender.recommend(read, time=time, context={"device": 1}) for read in (history, []))
    assert [article.category for article in fan].count("sports") >= 8
    assert len({article.id for article in fan} & {article.id for article in stranger}) <= 5


def test_training_sees_the_shortlist_and_the_scores_of_the_server(run, data):
    model, train, now = run.model, data.train, data.train.times.max() + HOUR // 60
    click = replace(clicks_of(train).take(slice(-1, None)), times=np.array([now]))
    vectors = Scorer(model).encode(train.articles, np.arange(len(train.articles))).vectors
    ((state, asked, lists),) = next_clicks.replayed(model.signals.emptied(), train, click, vectors)
    expected = model.next_click(next_clicks.features(state, replace(asked, candidates=lists), vectors))

    ids, times = train.articles.ids, replace(click.histories, values=click.history_times)[0]
    history = [{"id": name, "time": time} for name, time in zip(ids[click.histories[0]], times, strict=True)]
    reader = {"user": click.user_ids[click.users[0]], "context": {"device": click.attributes["device"][0].as_py()}}
    served = Recommender(model, data.articles).recommend(history, time=now, explore=0, **reader)
    assert [article.id for article in served] == list(ids[lists[0][np.argsort(-expected)[:10]]])
    assert [article.score for article in served] == pytest.approx(np.sort(expected)[:-11:-1], abs=1e-3)


def test_the_scorer_is_saved_and_goes_along_into_an_update(run, data, tmp_path):
    run.model.save(tmp_path / "model.keras")
    grown = kerasrec.grow(kerasrec.load(tmp_path / "model.keras"), data.dev)
    features = np.random.default_rng(0).normal(size=(5, len(run.model.next_click.mean))).astype(np.float32)
    np.testing.assert_array_equal(grown.next_click(features), run.model.next_click(features))
    kerasrec.fit_next_click(grown, data.dev)
    np.testing.assert_array_equal(grown.next_click.mean, run.model.next_click.mean)
    assert not np.allclose(grown.next_click(features), run.model.next_click(features))
    with pytest.raises(KerasrecError, match="live=True"):
        kerasrec.fit_next_click(tiny("nrms"), newsroom().train)


@pytest.mark.parametrize("length", [1, 2, 32, 33, 256])
def test_a_sampled_row_stands_for_the_whole_shortlist(length):
    rng, clicked = np.random.default_rng(0), length // 3
    places, offsets = next_clicks._sampled(np.full(4000, length), np.full(4000, clicked), rng)
    assert (places[:, 0] == clicked).all()
    np.testing.assert_allclose(np.bincount(places.ravel(), np.exp(offsets).ravel()) / 4000, 1, atol=0.3)
