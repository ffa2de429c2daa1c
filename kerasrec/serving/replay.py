"""Plays a log back through a `Recommender`, and asks it for a list before each of some clicks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.evaluation.past import DELAY, NEVER, Past
from kerasrec.evaluation.questions import K, Listed, Questions
from kerasrec.models.encoding import progress_bar
from kerasrec.models.ranker import Ranker
from kerasrec.report.lists import measure_lists
from kerasrec.serving.recommender import Recommender
from kerasrec.settings import QUESTIONS
from kerasrec.signals import SignalState

_TICK = np.timedelta64(1, "us")


def evaluate_lists(
    model: Ranker, log: Impressions, earlier: Impressions | None = None, *, questions: int = QUESTIONS, seed: int = 0
) -> dict[str, Any]:
    """How often a reader's next click is among the ten articles that `recommend` gave, beside simple baselines.

    The result has the model's `hit_rate` and `mrr`, a `verdict`, and all else that a report has under `next_click`.

    Args:
        model: It does not change.
        log: A labelled log, whose clicks are the questions.
        earlier: The log before it. The default is the data set's split before it.
        questions: The most clicks to draw.
        seed: Fixes the sample and the intervals.

    Example:
        >>> result = kerasrec.evaluate_lists(model, data.dev, questions=20)
        >>> result["questions"], 0 <= result["mrr"] <= result["hit_rate"] <= 1
        (20, True)
    """
    asked = Questions(log, earlier, questions, seed=seed, delay=delay_of(model))
    return measure_lists(asked, [replay(model, asked)], seed)


def delay_of(model: Ranker) -> np.timedelta64:
    """For how long the model's recommender is blind to an event."""
    return np.timedelta64(model.signals.delay) if model.signals else DELAY


def replay(model: Ranker, questions: Questions, name: str | None = None, progress: bool = False) -> Listed:
    """The model's lists under the default rules, each from a recommender that knows all events but the delayed."""
    past, clicks, articles = questions.past, questions.clicks, questions.log.articles
    undated = np.isnat(articles.published)
    recommender = Recommender(model, articles.take(np.flatnonzero(past.appeared != NEVER)))
    recommender.signals = state = _signals_before(model, past)
    feed = _Feed(recommender, past, state.until)
    # The catalogue's file is from after the log, so it holds undated articles that did not exist yet.
    waiting = np.flatnonzero(undated & (past.appeared != NEVER) & (past.available > past.start))
    rows, lists = pd.Index(articles.ids), np.full((len(questions), K), UNKNOWN)
    with progress_bar(len(questions), "Replaying", "clicks", progress) as bar:
        for question, (time, reader) in enumerate(zip(clicks.times, _readers(model, clicks), strict=True)):
            # Signals keep the delay themselves, but exploration, for one, acts on the very latest views.
            feed.up_to(time - past.delay)
            waiting = waiting[past.available[waiting] > time]
            found = recommender.recommend(k=K, time=time, block=articles.ids[waiting], **reader)
            lists[question, : len(found)] = rows.get_indexer([article.id for article in found])
            bar.update()
    return Listed(name or model.name, lists, reads_signals=bool(model.signals))


def _signals_before(model: Ranker, past: Past) -> SignalState:
    state = model.signals
    if not state:
        state = SignalState(past.delay)
        if past.earlier:
            state = state.before(past.earlier)
            state.observe(past.earlier)
    return state.before(past.log)


def _readers(model: Ranker, clicks: Impressions) -> Iterator[dict[str, Any]]:
    """What a request would tell of the reader of each click."""
    context = {name: clicks.attributes[name].to_pylist() for name in model.context if name in clicks.attributes}
    pages = context.pop(model.signals.context.page, None) if model.signals else None
    for row, user in enumerate(clicks.users):
        history = clicks.articles.ids[clicks.histories[row]].tolist()
        if clicks.history_times is not None:
            times = replace(clicks.histories, values=clicks.history_times)[row].tolist()
            history = [{"id": article, "time": time} for article, time in zip(history, times, strict=True)]
        yield {
            "history": history,
            "user": None if user == UNKNOWN else clicks.user_ids[user],
            "article": pages and pages[row],
            "context": {name: values[row] for name, values in context.items()},
        }


class _Feed:
    """Tells a recommender of a log's events as its time passes. `until` is the time of the last that it has."""

    def __init__(self, recommender: Recommender, past: Past, until: np.datetime64 | None) -> None:
        self._recommender, self._log = recommender, past.log.whole
        self._order = np.argsort(self._log.times, kind="stable")
        self._times, lone = self._log.times[self._order], self._log.lone_clicks
        self._impressions = int(np.searchsorted(self._times, past.start))
        self._lone = 0 if until is None else len(lone.before(until + _TICK))

    def up_to(self, time: np.datetime64) -> None:
        log, lone = self._log, self._log.lone_clicks
        if (stop := int(np.searchsorted(self._times, time))) > self._impressions:
            # A log brings its lone clicks along, and its last impression would bring all the later ones.
            due = lone.before(self._times[stop - 1] + _TICK)
            self._recommender.observe(replace(log.take(self._order[self._impressions : stop]), lone_clicks=due))
            self._impressions, self._lone = stop, len(due)
        since = slice(self._lone, max(len(lone.before(time)), self._lone))
        events = [
            {"user": None if user == UNKNOWN else log.user_ids[user], "clicked": [log.articles.ids[row]], "time": when}
            for user, row, when in zip(lone.users[since], lone.articles[since], lone.times[since], strict=True)
            if row != UNKNOWN
        ]
        if events:
            self._recommender.observe(events)
        self._lone = since.stop
