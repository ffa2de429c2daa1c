"""New articles: exploration, and `similar`."""

from dataclasses import replace

import numpy as np
import pytest

from kerasrec import Recommender
from kerasrec.serving import exploring, similarity
from tests.support import article_rows, make_articles, newsroom

NOW, HOUR = np.datetime64("2024-05-01T12:00", "us"), np.timedelta64(3600, "s")
OLD = [{"id": f"old{i}", "category": i % 6, "published": NOW - 100 * HOUR} for i in range(30)]
AGES = {"new": 1, "newer": 0.5, "stale": 30, "embargoed": -1, "down": 1, "seen": 1, "read": 1}


def ids(results):
    return [result.id for result in results]


@pytest.fixture
def site():
    """Thirty old articles fill every list by their clicks."""
    new = [{"id": name, "category": 0, "published": NOW - age * HOUR} for name, age in AGES.items()]
    site = Recommender("most_read", [*OLD, *new])
    site.remove(["down"])
    site.observe({"user": i, "clicked": [row["id"] for row in OLD], "time": NOW - HOUR / 2} for i in range(20))
    return site


def explored(site, readers=300, **options):
    lists = site.recommend_batch([{"user": f"reader{i}"} for i in range(readers)], time=NOW, **options)
    return [(slot, article.id) for listed in lists for slot, article in enumerate(listed) if article.explored]


def test_a_stated_share_of_the_slots_goes_to_new_articles_with_too_few_views(site):
    time = NOW - np.timedelta64(20, "m")
    site.observe({"user": i, "shown": ["seen"], "time": time} for i in range(2 * exploring.ENOUGH_VIEWS))
    site.observe({"user": i, "clicked": ["read"], "time": time} for i in range(2 * exploring.ENOUGH_CLICKS))
    found = explored(site)
    assert len(found) / 3000 == pytest.approx(0.02, abs=0.006)
    assert {slot for slot, _ in found} == set(range(3, 10))
    assert {name for _, name in found} == {"new", "newer"}
    assert explored(site) == found
    assert explored(site, 50, explore=0) == explored(site, 50, k=3, explore=1) == []


def test_exploration_keeps_the_rules_and_the_rest_of_the_list(site):
    plain = ids(site.recommend(time=NOW, explore=0))
    listed = site.recommend(["seen"], time=NOW, explore=0.2, block=["read"])
    assert sorted(article.id for article in listed if article.explored) == ["new", "newer"]
    assert [article.id for article in listed if not article.explored] == plain[:8]
    assert ids(site.recommend(time=NOW, explore=1, pin=plain)) == plain
    assert explored(site, 20, explore=1, filter={"category": [1, 2, 3]}) == []
    capped = site.recommend(time=NOW, explore=1, max_per_category=2)
    assert (len(capped), sum(article.category == "0" for article in capped)) == (10, 2)


def test_similar_is_on_topic_and_fresh(model, monkeypatch):
    articles, now = newsroom().articles, newsroom().articles.published.max()
    name, title, *rest = article_rows(articles)[7]
    copies = make_articles([(age, f"{title} {word}", *rest) for age, word in (("old", "zz"), ("new", "zzz"))])
    recommender = Recommender(model, articles)
    recommender.add_articles(replace(copies, published=now - np.array([400, 0]) * HOUR))
    ranked = {article.id: article.score for article in recommender.similar(name, 1000, time=now)}
    timeless = {article.id: article.score for article in recommender.similar(name, 1000, time="2100-01-01")}
    assert next(iter(ranked)) == "new"
    assert timeless["new"] == pytest.approx(timeless["old"]) == pytest.approx(1, abs=0.01)
    assert ranked["new"] > ranked["old"] > timeless["old"]
    assert set(list(timeless)[:2]) == {"new", "old"}

    monkeypatch.setattr(similarity, "POOL", 10)
    assert set(ids(recommender.similar(name, 10, time=now))) == {"new", *articles.ids[-9:]}
    assert set(ids(recommender.similar(name, 1000, time=now, pin=["old"]))) == set(ranked)


def test_an_undated_article_is_fresh_while_it_is_read():
    rows = [{"id": i, "category": "sports" if i < 4 else "news"} for i in range(8)]
    site = Recommender("most_read", rows)
    site.observe({"user": i, "clicked": [3], "time": NOW - HOUR / 2} for i in range(5))
    assert ids(site.similar("0", 3, time=NOW)) == ["3", "1", "2"]
