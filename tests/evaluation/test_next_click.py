from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kerasrec
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import counting
from kerasrec.evaluation.past import Past
from kerasrec.evaluation.questions import Listed, Questions
from kerasrec.report.lists import measure_lists
from tests.support import article_rows, newsroom, with_articles

START, MINUTE = pd.Timestamp("2024-03-13"), pd.Timedelta(minutes=1)


def page_views(rows, published=None):
    """From `(reader, minute, article)` rows."""
    events = pd.DataFrame(rows, columns=["user_id", "timestamp", "article_id"])
    events["timestamp"] = START + events.timestamp * MINUTE
    articles = pd.DataFrame({"id": [f"N{n}" for n in range(60)], "title": "A story", "published": published})
    return kerasrec.load_dataset(articles=articles, events=events, columns="clicked=", dev_share=0.3)


def wandering(pace, follow=0.0, count=900):
    """The news moves on by an article every `pace` minutes, and a share of the clicks is decided by the last one."""
    rng, last, rows = np.random.default_rng(0), {}, []
    for minute in np.sort(rng.uniform(0, 900, count)):
        reader = f"U{minute // 5}-{rng.integers(2)}"
        current = int(minute / pace + rng.exponential(8)) % 60
        last[reader] = (7 * last[reader] + 1) % 60 if reader in last and rng.random() < follow else current
        rows.append((reader, minute, f"N{last[reader]}"))
    return rows


def test_the_baselines_agree_with_counting_each_question_afresh():
    questions = Questions(page_views(rows := wandering(20, follow=0.5)).dev, count=25)
    most_read, read_next, newest = counting.list_baselines(questions)
    half_life, next_half_life, weight = read_next.settings.values()
    ids, clicks = questions.log.articles.ids, questions.clicks
    for question, time in enumerate(clicks.times):
        cutoff, read = (time - START) / MINUTE - 10, list(ids[clicks.histories[question]])
        counts, after, last, first = Counter(), Counter(), {}, {}
        for reader, minute, article in (row for row in rows if row[1] < cutoff):
            counts[article] += 2 ** ((minute - cutoff) / half_life)
            if read and last.get(reader) == read[-1]:
                after[article] += 2 ** ((minute - cutoff) / next_half_life)
            last[reader], first[article] = article, first.get(article, minute)
        mixed = {x: counts[x] / counts.total() + weight * after[x] / (after.total() + 1) for x in counts}
        for baseline, scores in (most_read, counts), (read_next, mixed), (newest, first):
            expected = sorted(scores.keys() - set(read), key=scores.get, reverse=True)[:10]
            assert list(ids[baseline.lists[question]]) == expected, baseline.name


def test_settings_follow_the_earlier_clicks_and_not_the_logs_own():
    def settings(rows):
        return counting.list_baselines(Questions(page_views(rows).dev, count=20))[1].settings

    fast, slow = wandering(3), wandering(1e9)
    assert settings(fast)["half_life_minutes"] < settings(slow)["half_life_minutes"]
    assert settings(fast[:640] + slow[640:]) == settings(fast)
    assert settings(wandering(1e9, follow=0.9))["next_weight"] > settings(slow)["next_weight"]


def test_popularity_counts_an_earlier_log_with_another_catalogue():
    data = newsroom()
    earlier = with_articles(data.train, [("gone", "", "", "", ""), *article_rows(data.articles)[::-1]])
    heat, half_life = counting.popularity(Past(data.dev, earlier), data.dev)
    times, clicked = (
        np.concatenate([column(log)[log.labels.flat()] for log in (data.train, data.dev)])
        for column in (lambda log: log.times[log.candidates.owners()], lambda log: log.candidates.flat())
    )
    shown_at = data.dev.times[data.dev.candidates.owners()]
    known = (clicked == data.dev.candidates.flat()[:, None]) & (times < shown_at[:, None] - np.timedelta64(10, "m"))
    halvings = (times - data.dev.times.min()) / np.timedelta64(half_life, "m")
    expected = np.logaddexp2.reduce(np.where(known, halvings, -np.inf), axis=1)
    np.testing.assert_allclose(np.where(heat > heat.min(), heat, -np.inf), expected)
    assert half_life == counting.popularity(Past(data.dev, data.train), data.dev)[1] > 60


def test_figures_and_slices_of_lists_whose_answers_are_known():
    rows = [(f"early{n}", n / 9, f"N{n}") for n in range(14)]
    rows += [
        ("too soon", 89, "N1"),
        ("a", 100, "N1"),
        ("a", 105, "N2"),
        ("a", 140, "N3"),
        ("a", 141, "N1"),
        ("b", 150, "N50"),
    ]
    log = page_views(rows).train.whole
    questions = Questions(log.take(slice(-6, None)))
    lists = np.full((5, 10), -1)
    lists[0, :2], lists[1, :4], lists[2, 0] = [1, 9], [5, 6, 7, 2], 9
    result = measure_lists(questions, [Listed("mine", lists), Listed("most read", lists)])
    mine, twin, *_ = result["rankers"]
    assert (result["hit_rate"], result["mrr"], result["answerable"]) == (0.4, 0.25, 0.6)
    assert (mine["coverage"], mine["under_an_hour"], twin["label"]) == (0.5, 0, "most read #2")
    assert mine["overlap"] == 6 / 7  # all but N2
    assert mine["median_age_hours"] == pytest.approx((105 - 6 / 9) / 60)
    assert {x["name"]: (x["questions"], x["rankers"]["mine"]["mrr"]["value"]) for x in result["slices"]} == {
        "first of a visit": (3, pytest.approx(1 / 3)),
        "later in a visit": (2, 1 / 8),
        "known": (3, pytest.approx(1 / 12)),
        "stranger": (2, 1 / 2),
    }


def test_refusals():
    log = newsroom().dev
    for wrong in np.zeros((5, 3), int), np.zeros((5, 10)), np.full((5, 10), 150):
        with pytest.raises(KerasrecError, match=r"must have the shape \(5, 10\)"):
            measure_lists(Questions(log, count=5), [Listed("mine", wrong)])
    with pytest.raises(KerasrecError, match="at least 1"):
        Questions(log, count=0)
    with pytest.raises(KerasrecError, match="no click"):
        Questions(replace(log, clicked=np.zeros_like(log.clicked)))
    with pytest.raises(KerasrecError, match="no labels"):
        Questions(replace(log, clicked=None))
