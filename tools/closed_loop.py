"""Lets recommenders run the simulated newsroom's seventh day, fed only the events of their own lists.

    python tools/closed_loop.py

Prints a table. Everything in it is simulated: it shows how the loop behaves, not what a real site would gain.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, start_backend
from kerasrec.data.dataset import Dataset
from kerasrec.data.simulation import DAY, START, TRAIN_DAYS, Truth, simulate_with_truth
from kerasrec.serving.rules import Rules
from kerasrec.settings import Checked, option

K, TOP = 10, 3
LEAVING = 7.0
"""The utility of clicking nothing."""
PLACES = -0.5 * np.log(np.arange(1, K + 1))
"""What each slot adds to the utility: readers look less at the end of a list."""
WINDOW = 50
"""The story is at the top once half of this many lists in a row have it in their first `TOP` slots."""
SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True)
class Options(Checked):
    impressions: int = option(2000, "The size of the training log.", 1)
    readers: int = option(600, "How many readers there are.", 1)
    articles: int = option(600, "The catalogue, which is published over three weeks.", 100)
    rounds: int = option(48, "How often in the day lists are served and their events reported.", 1)
    visits: int = option(32, "Lists in a round.", 1)
    appeal: float = option(
        6.0, "That of a story which appears at 06:00. The usual is 0, and a favourite topic adds 5.5."
    )
    hits: float = option(0.03, "The share of the other articles, also in the training log, that are as liked.", 0, 1)
    seed: int = option(0, "Equal seeds give equal newsrooms and visits.")


@dataclass(frozen=True)
class Day:
    """How one recommender did."""

    clicked: np.ndarray
    """Whether each list got a click."""
    explored: float
    """The share of the slots."""
    new_shown: float
    """The share of the day's articles that were in some list."""
    story_minutes: float
    """From the story's publication until it was at the top for those who had not read it, or `inf`."""
    story_share: float
    """The share of their lists, over the rest of the day, that had it at the top."""


def run_day(
    recommender: kerasrec.Recommender, data: Dataset, truth: Truth, options: Options, views: bool = True, **rules: Any
) -> Day:
    """Every recommender meets the same visits and the same chance. Without `views`, only clicks are reported."""
    rng, articles, start = np.random.default_rng(options.seed), data.articles, START + TRAIN_DAYS * DAY * SECOND
    story = int(np.searchsorted(articles.published, start + DAY // 4 * SECOND))
    truth = replace(truth, appeal=np.where(np.arange(len(articles)) == story, options.appeal, truth.appeal))
    row_of, histories = {name: row for row, name in enumerate(articles.ids)}, _histories(data)
    names = data.split("train").user_ids
    clicked, explored, shown, at_top, minutes = [], [], set[int](), list[bool](), np.inf
    for number in range(options.rounds):
        now = start + number * DAY // options.rounds * SECOND
        newest = np.searchsorted(articles.published, [now], "right") - 1
        users = rng.choice(len(truth.activity), options.visits, replace=False, p=truth.activity)
        readers: list[dict[str, Any]] = [{"user": names[x], "history": histories[x]} for x in users]
        lists, events = recommender.recommend_batch(readers, K, time=now, **rules), []
        for user, reader, listed in zip(users, readers, lists, strict=True):
            ids = [article.id for article in listed]
            rows = np.array([row_of[name] for name in ids])
            utility = truth.utility(user[None], rows[None], newest)[0] + PLACES
            clicks = ids[(choice := np.argmax(np.append(utility, LEAVING) + rng.gumbel(size=K + 1))) : choice + 1]
            if story <= newest[0] and all(click["id"] != articles.ids[story] for click in histories[user]):
                at_top.append(story in rows[:TOP])
            if views or clicks:
                events.append({**reader, "shown": ids * views, "clicked": clicks, "time": now})
            histories[user] = [*histories[user], *({"id": name, "time": now} for name in clicks)]
            clicked.append(bool(clicks))
            explored += [article.explored for article in listed]
            shown.update(rows.tolist())
        recommender.observe(events)
        if 2 * sum(at_top[-WINDOW:]) >= WINDOW:
            minutes = min(minutes, (now - articles.published[story]) / (60 * SECOND))
    new = np.flatnonzero((start <= articles.published) & (articles.published <= now))
    shares = np.mean(explored), np.isin(new, list(shown)).mean()
    return Day(np.array(clicked), *map(float, (*shares, minutes, np.mean(at_top))))


def _histories(data: Dataset) -> dict[int, list[dict[str, Any]]]:
    """What each reader has clicked by the end of the training log."""
    log, histories = data.split("train"), defaultdict[int, list[dict[str, Any]]](list)
    assert log.history_times is not None
    ids, times, labels = log.articles.ids, replace(log.histories, values=log.history_times), log.labels
    for i, user in enumerate(log.users.tolist()):
        if user not in histories:
            histories[user] = [{"id": ids[row], "time": at} for row, at in zip(log.histories[i], times[i], strict=True)]
        histories[user] += [{"id": name, "time": log.times[i]} for name in ids[log.candidates[i][labels[i]]]]
    return histories


def train(data: Dataset) -> Any:
    """A small `live_ranker`."""
    return kerasrec.train(
        "live_ranker", data, epochs=1, questions=0, word_dim=6, filters=7, attention_dim=5, category_dim=3
    ).model


def start(model: Any, data: Dataset) -> kerasrec.Recommender:
    """A recommender that has counted the training log, as a trained model has."""
    recommender = kerasrec.Recommender(model, data.articles)
    if recommender.model is None:
        recommender.observe(data.split("train"))
    return recommender


def main(arguments: list[str]) -> None:
    flags = Flags([Options, Backend])
    if "--help" in arguments:
        print(f"{__doc__}\n{flags.help()}")
        return
    flags.parse(arguments)
    options = flags.read(Options)
    start_backend(flags.read(Backend))
    data, truth = simulate_with_truth(
        options.impressions, options.readers, options.articles, 12, options.seed, options.hits
    )
    trained = train(data)
    measures = "Lists clicked | New articles shown | Story at the top after | Lists with it at the top"
    print(f"| Events | Recommender | `explore` | {measures} |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for events, views in ("Views and clicks", True), ("Clicks alone", False):
        for model in trained, "most_read":
            for explore in Rules().explore, 0:
                recommender = start(model, data)
                day = run_day(recommender, data, truth, options, views, explore=explore)
                top = f"{day.story_minutes:.0f} min" if np.isfinite(day.story_minutes) else "never"
                cells = events, f"`{recommender.name}`", f"{explore:g}", f"{day.clicked.mean():.1%}"
                print(f"| {' | '.join(cells)} | {day.new_shown:.0%} | {top} | {day.story_share:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
