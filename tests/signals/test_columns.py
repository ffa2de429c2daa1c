"""The signals against a slow transcription that keeps no state: it rereads the whole log for each candidate."""

from collections import namedtuple
from dataclasses import replace
from datetime import timedelta
from math import inf, log1p
from math import log as ln

import numpy as np
import pytest

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged
from kerasrec.data.simulation import simulate
from kerasrec.signals import NAMES, SignalState, without_clicks
from kerasrec.signals.columns import COUNTED

HOUR, DAY, WEEK = 60, 1440, 10080  # in minutes
SPANS = {"3m": 3, "15m": 15, "1h": HOUR, "6h": 6 * HOUR, "48h": 2 * DAY}
Event = namedtuple("Event", "time reader names exposure clicked shares")


def names_of(log, row):
    articles = log.articles
    return (
        ("", "", "") if row == UNKNOWN else (articles.ids[row], articles.categories[row], articles.subcategories[row])
    )


def shares_of(log, index, row):
    history = [names_of(log, click) for click in log.histories[index][-500:]]
    return [
        sum(name != "" and click[level] == name for click in history) / max(len(history), 1)
        for level, name in enumerate(names_of(log, row))
    ]


def unbroken(events, cutoff):
    """The events since the last silence of more than a week."""
    kept = []
    for event in reversed(events):
        if (kept[-1].time if kept else cutoff) - event.time > WEEK:
            break
        kept.append(event)
    return kept


def transcribe(log, delay):
    minutes = (log.times - log.times.min()) / np.timedelta64(1, "m")
    events = [
        Event(minutes[i], log.users[i], names_of(log, row), 1 / len(log.candidates[i]), y, shares_of(log, i, row))
        for i in np.argsort(minutes)
        for row, y in zip(log.candidates[i], log.labels[i], strict=True)
    ]
    rows = [one(log, minutes, events, i, row, minutes[i] - delay) for i in range(len(log)) for row in log.candidates[i]]
    assert set(rows[0]) == set(COUNTED)
    return np.array([[row[name] for name in COUNTED] for row in rows])


def one(log, minutes, events, index, row, cutoff):
    def total(events, span, weight=lambda event: 1):
        return sum(weight(event) * 0.5 ** ((cutoff - event.time) / span) for event in events)

    def clicks(events, span):
        return total(events, span, lambda event: event.clicked)

    def exposure(events, span):
        return total(events, span, lambda event: event.exposure)

    def rate(events, span):
        chance = (clicks(site, span) + 1) / (exposure(site, span) + 1)
        return ln((clicks(events, span) + 1) / (exposure(events, span) * chance + 1))

    def usual_share(events, level):
        return total(events, 2 * DAY, lambda event: event.shares[level]) / (total(events, 2 * DAY) + 1) + 0.01

    def time(elapsed, longest):
        return log1p(min(elapsed, longest) / 10) / 2

    past = [event for event in events if event.time < cutoff]
    site = unbroken(past, cutoff)
    article, category, subcategory = (
        unbroken([event for event in past if name and event.names[level] == name], cutoff)
        for level, name in enumerate(names_of(log, row))
    )
    reader, length, shares = log.users[index], len(log.candidates[index]), shares_of(log, index, row)
    own = [event for event in article if event.reader == reader != UNKNOWN and cutoff - event.time <= DAY]
    visits = cutoff - minutes[(log.users == reader) & (reader != UNKNOWN)]
    away = min(visits[(visits > 0) & (visits <= DAY)], default=inf)
    first_shown = cutoff - article[-1].time if article else 0
    published = (log.times[index] - log.articles.published[row]) / np.timedelta64(1, "m") if row != UNKNOWN else -1
    signals = {
        "age": time(published if published >= 0 else first_shown, 2 * DAY),
        "idle": time(cutoff - article[0].time if article else inf, 2 * DAY),
        "list_length": log1p(length) / 2,
        "usual_list_length": ln((total(article, 6 * HOUR) + 1) / (exposure(article, 6 * HOUR) * length + 1)),
        "history_length": log1p(min(len(log.histories[index]), 50)) / 2,
        "in_history": row in log.histories[index],
        "category_share": log1p(100 * shares[1]) / 2,
        "subcategory_share": log1p(100 * shares[2]) / 2,
        "category_lift": ln((shares[1] + 0.01) / usual_share(category, 1)),
        "subcategory_lift": log1p(shares[2] / usual_share(subcategory, 2)),
        "away": time(away, DAY),
        "new_since_visit": first_shown < away,
        "reader_views": log1p(len(own)),
        "reader_idle": time(cutoff - own[0].time if own else inf, DAY),
        "reader_clicks": log1p(clicks(own, inf)),
        "has_clicks": 1,
    }
    for name, span in SPANS.items():
        signals[f"views_{name}"] = log1p(total(article, span)) / 2
        signals[f"exposure_{name}"] = log1p(4 * exposure(article, span)) / 2
        signals[f"clicks_{name}"] = log1p(clicks(article, span)) / 2
        if span >= HOUR:
            signals[f"click_rate_{name}"] = rate(article, span)
    return signals


@pytest.mark.parametrize(("seed", "delay"), [(0, 10), (1, 0)])
def test_signals_equal_the_transcription(make_log, seed, delay):
    log = make_log(seed)
    expected = transcribe(log, delay)
    assert (np.ptp(expected[:, :-1], axis=0) > 0).all(), "the log must exercise every signal"
    state = SignalState(timedelta(minutes=delay))
    state.counts_repeats = True  # test_next_click.py has the rule for repeats
    np.testing.assert_allclose(state.replay(log, clicks=True, names=COUNTED), expected, atol=1e-5)


def test_without_clicks_equals_a_replay_that_has_no_labels(log):
    blind = SignalState().replay(replace(log, clicked=None), clicks=False)
    np.testing.assert_array_equal(without_clicks(SignalState().replay(log, clicks=True)), blind)
    np.testing.assert_array_equal(SignalState().replay(log, clicks=False), blind)


def test_unlabelled_views_do_not_lower_click_rates(make_log):
    earlier, later = make_log().split_by_time(0.8)
    state = SignalState(timedelta(0))
    state.observe(replace(earlier, clicked=None))
    signals = state.read(later)
    assert signals[:, NAMES.index("views_48h")].any()
    assert not signals[:, NAMES.index("click_rate_48h")].any()


def test_signals_do_not_drift_under_steady_traffic(make_log):
    one_list = make_log().take(np.full(40 * 24, make_log().candidates.lengths.argmax()))
    hourly = replace(one_list, times=one_list.times + np.arange(len(one_list)) * np.timedelta64(1, "h"))
    signals = SignalState().replay(hourly, clicks=True).reshape(len(hourly), -1)
    np.testing.assert_allclose(signals[-1], signals[len(hourly) // 2], atol=0.01)


def test_drawn_candidates_leave_no_trace(make_log):
    log = replace(make_log(), negatives_drawn=True)
    earlier, later = log.split_by_time(0.3)
    redrawn = np.where(log.clicked, log.candidates.values, np.roll(log.candidates.values, 1))
    first, second = SignalState(), SignalState()
    first.observe(earlier)
    second.observe(replace(earlier, candidates=replace(earlier.candidates, values=redrawn)))
    signals = first.replay(later, clicks=True)
    np.testing.assert_array_equal(signals, second.replay(later, clicks=True))
    assert signals[:, NAMES.index("clicks_48h")].any()
    assert not signals[:, len(COUNTED) :].any()
    silent = [i for i, name in enumerate(NAMES) if name.startswith(("views", "exposure", "reader_views", "in_history"))]
    assert not signals[:, silent].any()


def test_a_click_that_could_not_have_been_drawn_does_not_stand_out():
    log = simulate(impressions=3, articles=30, candidates=2).train
    log = replace(
        log,
        articles=replace(log.articles, published=np.full(30, np.datetime64("NaT", "us"))),
        times=log.times[0] + np.arange(3) * np.timedelta64(1, "h"),
        candidates=Ragged.from_rows([[0], [1], [0, 1, 2]]),
        clicked=np.array([True, True, False, False, True]),
        negatives_drawn=True,
    )
    columns = [name for name in NAMES if name.startswith(("age", "idle", "click", "reader"))]
    least_clicked, _, never_clicked = SignalState().replay(log, clicks=True, names=columns)[2:]
    assert least_clicked.any()
    np.testing.assert_array_equal(never_clicked, least_clicked)
