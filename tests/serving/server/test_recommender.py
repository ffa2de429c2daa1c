"""The rules and the other parts of a recommender that are plain NumPy."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import batched

import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, Recommender, backend
from kerasrec.serving import explaining, scorer
from tests.serving.own_models import columns_model, enriched
from tests.support import article_rows, clean, make_articles, make_log, newsroom, scrambled, tiny

ARTICLES = newsroom().articles
READ = list(ARTICLES.ids[:5])
UNREAD = list(ARTICLES.ids[5:])


@pytest.fixture
def recommender(model):
    return Recommender(model, ARTICLES, shortlist=16)


@pytest.fixture
def archive(model):
    """With no events and no times of publication, any article may be recommended."""
    return Recommender(model, undated(ARTICLES), shortlist=16)


def undated(articles):
    return replace(articles, published=np.full(len(articles), None, "datetime64[us]"))


def ids(results):
    return [result.id for result in results]


def test_a_list_is_the_top_of_the_unread_catalogue(archive, model):
    scores = kerasrec.score(model, make_log(ARTICLES, [("stranger", READ, UNREAD)]))
    listed = archive.recommend(READ, 40)
    assert ids(listed) == [UNREAD[place] for place in np.argsort(-scores)[:40]]
    assert [article.score for article in listed] == pytest.approx(np.sort(scores)[::-1][:40], abs=1e-4)
    assert set(ids(archive.recommend(READ, 1000))) == set(UNREAD)
    assert len(archive.recommend(READ, 1000, keep_read=True)) == len(ARTICLES)
    assert archive.recommend(ARTICLES.ids) == archive.recommend_batch([]) == archive.rank([]) == []


def test_unknown_ids_leave_a_history_and_rank_last(recommender):
    assert recommender.recommend(["gone", *READ]) == recommender.recommend(READ)
    ranked = recommender.rank(["gone", *UNREAD[:2]], READ)
    assert (ranked[-1].id, ranked[-1].score, ranked[-1].title) == ("gone", -np.inf, "")


def test_block_and_pin(archive):
    plain = ids(archive.recommend(READ, 1000))
    listed = archive.recommend(READ, 4, block=[plain[0], "gone"], pin=[plain[-1], READ[0], plain[1]])
    assert ids(listed) == [plain[-1], plain[1], plain[2], plain[3]]
    assert [article.pinned for article in listed] == [True, True, False, False]
    assert ids(archive.recommend(READ, 2, pin=plain[::-1], max_per_category=1)) == plain[:-3:-1]


@pytest.mark.parametrize("cap", [1, 2])
def test_the_cap_looks_past_the_shortlist_and_counts_pins(archive, cap):
    plain = archive.recommend(READ, 1000)
    seen, expected = Counter(), []
    for article in [plain[-1], *plain[:-1]]:
        seen[article.category] += 1
        expected += [article.id] * (seen[article.category] <= cap)
    assert ids(archive.recommend(READ, 16, max_per_category=cap, pin=[plain[-1].id])) == expected[:16]


def test_age_counts_back_from_the_time_of_the_list(recommender):
    time = np.datetime64("2024-03-15")
    recommender.add_articles([{"id": "undated", "title": "When?"}])
    ages = (time - ARTICLES.published) / np.timedelta64(1, "h")
    assert set(ids(recommender.recommend(k=1000, time=time))) == {*ARTICLES.ids[ages >= 0], "undated"}
    recent = recommender.recommend(k=1000, time="2024-03-15T01:00+01:00", max_age_hours=48)
    assert set(ids(recent)) == set(ARTICLES.ids[(ages >= 0) & (ages <= 48)]) != set()


def test_diversity_trades_score_for_categories(model):
    plain, varied = (Recommender(model, ARTICLES).recommend(READ, 8, diversity=amount) for amount in (0, 0.9))
    assert varied[0] == plain[0]
    assert len({article.category for article in plain}) < len({article.category for article in varied})
    assert sum(article.score for article in plain) > sum(article.score for article in varied)


def test_a_stranger_gets_the_new_and_the_much_clicked(recommender):
    listed = recommender.recommend(k=5)
    assert len({article.category for article in listed}) >= 4
    assert all(recommender.published(article.id) > np.sort(ARTICLES.published)[-30] for article in listed)
    oldest = ARTICLES.ids[ARTICLES.published.argmin()]
    recommender.observe([{"clicked": [oldest], "time": "2030-01-01"}] * 9)
    assert recommender.recommend(["gone"], user="stranger", time="2030-01-01")[0].id == oldest
    assert recommender.recommend(time="2030-01-09")[0].id == listed[0].id


def test_a_stranger_gets_an_order_without_clicks_or_times(model):
    listed = Recommender(model, clean().articles).recommend(k=4)
    assert len({article.score for article in listed}) == 4
    assert len({article.category for article in listed}) >= 3


def test_added_articles_score_as_if_they_had_always_been_there(recommender, model, monkeypatch):
    rows = article_rows(ARTICLES)
    grown = Recommender(model, make_articles([(rows[0][0], "A first draft", "", "", "")]))
    for part in rows[1:2], rows[2:90], rows[90:], rows[:1]:
        grown.add_articles(make_articles(part))
    monkeypatch.setattr(scorer, "_BULK", 10)
    expected = {article.id: article.score for article in Recommender(model, ARTICLES).rank(UNREAD, READ)}
    assert {article.id: article.score for article in grown.rank(UNREAD, READ)} == pytest.approx(expected, abs=1e-4)
    assert article_rows(grown.articles) == rows


def test_threads_share_a_recommender_while_articles_arrive(recommender):
    expected = recommender.rank(UNREAD, READ)
    with ThreadPoolExecutor(4) as pool:
        additions = pool.map(lambda i: recommender.add_articles([{"id": i, "title": "New"}]), range(60), chunksize=1)
        assert all(ranked == expected for ranked in pool.map(lambda _: recommender.rank(UNREAD, READ), range(30)))
        assert len(list(additions)) == len(recommender) - len(ARTICLES)


@pytest.mark.parametrize("name", ["model", "live_model"])
def test_a_forgotten_reader_is_a_stranger(request, name):
    recommender, train = Recommender(request.getfixturevalue(name), ARTICLES), newsroom().train
    user, asked = train.user_ids[train.users[train.times.argmax()]], {"time": train.times.max() + 60_000_000}
    anonymous = recommender.rank(UNREAD, READ, **asked)
    known = recommender.rank(UNREAD, READ, user=user, **asked)
    recommender.forget(user)
    assert recommender.rank(UNREAD, READ, user=user, **asked) == anonymous != known
    assert Recommender(recommender.model, ARTICLES).rank(UNREAD, READ, user=user, **asked) == known


def test_live_ranker_counts_late_events_and_later_clicks(live_model):
    until = live_model.signals.until
    together, apart = (Recommender(live_model, ARTICLES) for _ in range(2))
    before = together.rank(UNREAD[:4], READ, time="2030-01-01T00:05")
    event = {"shown": UNREAD[:4], "time": "2030-01-01"}
    together.observe([{**event, "clicked": UNREAD[:1]}])
    apart.observe([event])
    apart.observe([{"clicked": UNREAD[:1], "time": "2020-01-01"}])
    after = [recommender.rank(UNREAD[:4], READ, time="2030-01-01T00:05") for recommender in (together, apart)]
    assert before != after[0] == after[1]
    assert live_model.signals.until == until


def test_a_text_model_chooses_among_what_is_current(recommender, archive):
    time = ARTICLES.published.max()
    current = ARTICLES.ids[time - ARTICLES.published < np.timedelta64(48, "h")]
    assert set(ids(recommender.recommend(READ, 5, time=time))) <= set(current)
    assert not set(ids(archive.recommend(READ, 5, time=time))) <= set(current)
    archive.observe([{"clicked": [name], "time": time} for name in UNREAD[:8]])
    assert set(ids(archive.recommend(READ, 5, time=time))) <= set(UNREAD[:8])


def test_an_old_date_in_an_undated_catalogue_is_not_new(archive):
    before = ids(archive.recommend(k=3, diversity=0))
    last = archive.recommend(k=1000, diversity=0)[-1].id
    archive.add_articles([{"id": last, "published": "2001-01-01"}])
    assert ids(archive.recommend(k=3, diversity=0)) == before


@pytest.mark.parametrize("build", [lambda: scrambled(tiny("cne_sue", newsroom().train)), columns_model])
def test_a_scorer_that_is_no_dot_product_finds_its_best_articles_in_a_catalogue_of_many_shortlists(build):
    recommender = Recommender(build(), undated(enriched(newsroom().train).articles), shortlist=32)
    readers = [{"history": ARTICLES.ids[start : start + 1 + start // 9]} for start in range(0, 100, 10)]
    assert recommender.shortlist_recall(readers, time="2030-01-01") >= 0.95
    assert len(recommender.recommend(k=40)) == 40
    assert set(ids(recommender.recommend(READ, block=UNREAD[3:]))) == set(UNREAD[:3])
    assert recommender.recommend(ARTICLES.ids) == []


def test_a_recommender_leaves_the_settings_of_the_process_alone(model):
    backend.prepare.cache_clear()
    Recommender(model, ARTICLES).recommend(READ)
    assert backend.prepare.cache_info().misses == 0


def test_bad_input_is_refused_and_changes_nothing(model, live_model):
    recommender = Recommender(model, clean().articles)
    before = recommender.recommend()
    calls = {
        "list of article ids": lambda: recommender.recommend("N1,N2"),
        "text or a whole number": lambda: recommender.rank([1.0]),
        "k must be": lambda: recommender.recommend(k=0),
        "no field 'blok'": lambda: recommender.recommend(blok=["N1"]),
        "blocked and pinned": lambda: recommender.recommend(block=["N1"], pin=["N1"]),
        "Cannot pin 'gone'": lambda: recommender.recommend(pin=["N1", "gone"]),
        "between 0 and 1": lambda: recommender.recommend(diversity=float("nan")),
        "whole number, not 1.5": lambda: recommender.recommend(max_per_category=1.5),
        "no article has one": lambda: recommender.recommend(max_age_hours=1),
        "not a time": lambda: recommender.recommend(time="yesterday"),
        "no article 'gone'": lambda: recommender.similar("gone"),
        "no column for article_id": lambda: recommender.add_articles([{"title": "A"}]),
        "other content": lambda: recommender.add_articles([{"id": "A", "title": "1"}, {"id": "A", "title": "2"}]),
        "not shown": lambda: recommender.observe([{"clicked": ["N5"]}, {"shown": ["N1"], "clicked": ["N2"]}]),
        "up to 2,048": lambda: Recommender(live_model, ARTICLES).rank(UNREAD * 15),
        "model of kerasrec": lambda: Recommender(model.scorer, ARTICLES),
    }
    for message, call in calls.items():
        with pytest.raises(KerasrecError, match=message):
            call()
    assert (len(recommender), recommender.recommend()) == (12, before)


def test_the_page_being_read_is_the_last_click(recommender):
    expected = recommender.recommend(READ, explain=True)
    assert recommender.recommend(READ[:-1], article=READ[-1], explain=True) == expected
    assert recommender.recommend(READ, article=READ[-1], explain=True) == expected
    assert recommender.rank(UNREAD, READ[:-1], article=READ[-1]) == recommender.rank(UNREAD, READ)


def test_each_reader_of_a_batch_has_their_own_rules_and_errors(recommender):
    good = [{"history": READ, "k": 3, "explain": True}, {"max_per_category": 1, "block": []}, {"article": READ[0]}]
    bad = [{"pin": ["gone"]}, {"k": 0}, {"context": {"device": "app"}}, {"blok": []}, "N1"]
    outcomes = recommender.recommend_batch([*good, *bad, *good * 4], 5, block=UNREAD[-9:], return_errors=True)
    assert all(isinstance(outcome, KerasrecError) for outcome in outcomes[3:8])
    expected = [ids(recommender.recommend(**{"k": 5, "block": UNREAD[-9:], **reader})) for reader in good]
    assert [ids(outcome) for outcome in outcomes[:3] + outcomes[8:]] == expected * 5
    assert [any(article.because for article in outcome) for outcome in outcomes[:3]] == [True, False, False]
    with pytest.raises(KerasrecError, match="Cannot pin"):
        recommender.recommend_batch([*good, bad[0]])


def test_signals_can_be_saved_and_restored(live_model):
    first, second = (Recommender(live_model, ARTICLES) for _ in range(2))
    first.observe(newsroom().dev)
    asked = {"candidates": UNREAD[-9:], "time": newsroom().dev.times.max()}
    expected = first.rank(**asked)
    assert second.rank(**asked) != expected
    second.signals = saved = first.signals
    first.observe([{"clicked": UNREAD[-1:], "time": "2030-01-01"}])
    assert (second.rank(**asked), saved.until) == (expected, asked["time"])


def test_other_threads_get_their_turns_during_an_explanation(recommender, monkeypatch):
    """Each rest is spent on another thread's request, which would wait for ever if the lock were held."""
    history, answers = list(ARTICLES.ids[:50]), []
    expected = recommender.recommend(history, explain=True)
    with ThreadPoolExecutor(1) as pool:

        def other(*_):
            answers.append(pool.submit(recommender.recommend, READ).result(timeout=60))

        monkeypatch.setattr(explaining, "sleep", other)
        assert (recommender.recommend(history, explain=True), answers) == (expected, [])  # alone, it does not rest
        monkeypatch.setattr(explaining, "batched", lambda *x, **named: other() or batched(*x, **named))
        assert recommender.recommend(history, explain=True) == expected
    assert len(answers) == 1 + 4  # one before, and one after each 15 clicks
