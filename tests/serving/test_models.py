"""What a recommender promises for every kind of model, on every backend."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import kerasrec
from kerasrec import backend
from tests.serving.own_models import OWN, enriched
from tests.support import awkward, scrambled, tiny


@pytest.fixture(scope="module", params=["lstur_ini", "cne_sue", "live_ranker", *OWN])  # one of each kind
def recommender(request):
    name, lengths = request.param, {"history_length": 10, "title_length": 8}  # torch runs each step in Python
    lengths |= {"abstract_length": 12} if name == "cne_sue" else {}
    model = OWN[name]() if name in OWN else scrambled(tiny(name, **lengths))
    return kerasrec.Recommender(model, enriched(awkward()).articles, shortlist=32)


def requests(log, context=()):
    """Each impression as `rank` takes it."""
    ids, times = log.articles.ids, replace(log.histories, values=log.history_times)
    for i, time in enumerate(log.times):
        history = [{"id": name, "time": at} for name, at in zip(ids[log.histories[i]], times[i], strict=True)]
        known = {name: value for name in context if (value := log.attributes[name][i].as_py()) is not None}
        reader = {"history": history, "user": log.user_ids[log.users[i]], "context": known}
        yield {**reader, "candidates": ids[log.candidates[i]], "time": time}


def scores(recommender, request):
    ranked = {article.id: article.score for article in recommender.rank(**request)}
    return [ranked[name] for name in request["candidates"]]


def test_rank_gives_the_scores_that_evaluation_uses(recommender):
    log, context = enriched(awkward()), ["device", "width"] * ("request_device" in recommender.model.features)
    log = replace(log, times=log.times + np.arange(len(log)) * np.timedelta64(7, "m"))  # around the feedback delay
    served = []
    for request, labels in zip(requests(log, context), map(log.labels.__getitem__, range(len(log))), strict=True):
        served += scores(recommender, request)
        shown = request.pop("candidates")
        recommender.observe([{**request, "shown": shown, "clicked": shown[labels]}])
    np.testing.assert_allclose(served, kerasrec.score(recommender.model, log), rtol=1e-4, atol=1e-4)


def test_a_list_and_its_reasons_agree_with_rank(recommender):
    read = ["N1", "N3", "N9", "N6"]
    asked = {"user": "U1", "time": "2031-01-01"}
    unread = {"candidates": [name for name in recommender.articles.ids if name not in read], **asked}
    listed = recommender.recommend(read, 3, explain=True, **asked)
    ranked = recommender.rank(**unread, history=read)[:3]
    assert [article.score for article in listed] == pytest.approx([article.score for article in ranked], abs=1e-4)
    assert recommender.shortlist_recall([{"history": read}], 3) == 1

    without = {name: recommender.rank(**unread, history=[i for i in read if i != name]) for name in read}
    assert any(article.because for article in listed)
    for article in listed:
        drops = {name: article.score - next(a.score for a in without[name] if a.id == article.id) for name in read}
        expected = {name: drops[name] for name in sorted(read, key=drops.get, reverse=True)[:3] if drops[name] > 1e-5}
        assert {reason.id: reason.drop for reason in article.because} == pytest.approx(expected, abs=1e-3)


def test_no_request_compiles(recommender, monkeypatch):
    compiled, shapes, predict = [], set(), backend.predict
    stages = recommender.model.stages
    parts = stages.news.encoder, stages.user_vectors, stages.scores

    def counts():
        traces = [getattr(part.predict_function, "experimental_get_tracing_count", int)() for part in parts]
        modules = [module for name, module in sys.modules.items() if name.startswith("kerasrec.")]
        loops = [x for module in modules for x in vars(module).values() if isinstance(x, Dispatcher)]
        return len(compiled), traces, {loop.__name__: len(loop.signatures) for loop in loops}

    def noting(part, inputs):
        shapes.add((part.name, *(array.shape for array in inputs.values())))
        return predict(part, inputs)

    def listener(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    monkeypatch.setattr(backend, "predict", noting)
    if backend.current() == "jax":
        import jax.monitoring

        jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        before = counts()
        rows = [{"id": i, "title": "storm " * i, "abstract": "club " * 9 * i, "category": i % 9} for i in range(1, 41)]
        recommender.add_articles(rows[:1])
        recommender.add_articles(rows)
        everything = list(recommender.articles.ids)
        recommender.observe([{"shown": everything, "user": "U1"}, {"clicked": ["N1"]}])
        for read in [], ["N1"], everything[:17]:
            assert len(recommender.rank(everything * 2, read * 4)) == 110
            assert len(recommender.recommend(read, 36, keep_read=True, explain=len(read) < 2)) == 36
        batch = recommender.recommend_batch([{"history": everything[i : 3 * i]} for i in range(17)], 2)
        alone = recommender.recommend(everything[5:15], 2)
        assert [article.score for article in batch[5]] == pytest.approx([article.score for article in alone], abs=1e-4)
        assert counts() == before
        assert len(shapes) <= 5
    finally:
        if backend.current() == "jax":
            jax.monitoring.unregister_event_duration_listener(listener)


def test_a_long_silence_is_reported_and_changes_no_mode(monkeypatch, caplog):
    monkeypatch.setattr("kerasrec.serving.activity.SILENCE", 3)
    model, log = scrambled(tiny("live_ranker")), awkward()
    request = list(requests(enriched(log)))[4]
    default, blind = (kerasrec.Recommender(model, log.articles, clicks=clicks) for clicks in (True, False))
    before = scores(default, request)
    for recommender in default, blind:
        recommender.observe([{"shown": ["N1", "N2"], "time": request["time"]}] * 600)
    assert caplog.text.count("had no click") == 1
    assert scores(default, request) == before != scores(blind, request)
