"""Successors, gathering and repeats, on logs of page views that are small enough to count by hand."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.signals import NAMES, SignalState
from kerasrec.signals.context import Context

START, MINUTE, COUNT = np.datetime64("2024-03-01T05:00", "us"), np.timedelta64(60, "s"), 400
IDS, BLANK = np.arange(COUNT).astype(str).astype(object), np.full(COUNT, "", object)
ARTICLES = Articles(IDS, BLANK, BLANK, IDS[np.arange(COUNT) % 2], BLANK, np.full(COUNT, "NaT", "datetime64[us]"))


def log_of(rows, shown=False, **columns):
    """From `(minute, reader, history, candidates)`. Every candidate is clicked."""
    minutes, users, histories, lists = zip(*rows, strict=True)
    lists, times = Ragged.from_rows(lists), START + np.array(minutes) * MINUTE
    readers, ids = np.arange(max(users) + 1).astype(str).astype(object), np.arange(len(rows)).astype(str).astype(object)
    log = Impressions(ARTICLES, ids, times, readers, np.array(users), Ragged.from_rows(histories), lists, None)
    return replace(log, clicked=lists.values >= 0, negatives_drawn=not shown, attributes=Attributes.of(columns))


def after(log, **options):
    state = SignalState(timedelta(0), **options)
    state.observe(log)
    return state


def read(state, minute, history, candidates, user=UNKNOWN, **columns):
    request = log_of([(minute, max(user, 0), history, candidates)], **columns)
    request = replace(request, users=np.array([user]), negatives_drawn=False)
    return dict(zip(NAMES, state.read(request).T, strict=True))


def gathered(state, minute, history, count):
    return state.gather(log_of([(minute, 0, history, [])]), count, lambda ids: np.array(ids, int))[0].tolist()


def test_successors_equal_their_definition():
    rng = np.random.default_rng(0)
    minutes = np.sort(rng.integers(0, 2000, 300))
    rows = [(t, UNKNOWN, rng.permutation(6)[: rng.integers(4)], [rng.integers(6)]) for t in minutes]
    signals = read(after(log_of(rows)), 2010, [3, 1], range(6))
    for span, half_life in {"15m": 15, "1h": 60, "6h": 360, "48h": 2880}.items():

        def counts(follows, half_life=half_life):
            weights = [0.5 ** ((2010 - t) / half_life) * follows(list(history)) for t, _, history, _ in rows]
            return np.bincount([row[3][0] for row in rows], weights)

        def chances(follows, counts=counts):
            return counts(follows) / (counts(follows).sum() + 4)

        every = counts(lambda history: 1)
        usual, with_1, with_3 = (every + 0.1) / (every.sum() + 10), *(chances(lambda h, x=x: x in h) for x in (1, 3))
        expected = {
            "after_last": chances(lambda history: history[-1:] == [1]),
            "after_second_last": chances(lambda history: history[-1:] == [3]),
            "after_category": chances(lambda history: bool(history) and history[-1] % 2),
            "in_visit": chances(bool),
            "with_last_few": with_1 / 2 + with_3 / 4,
            "with_recent": (with_1 + with_3) / 2,
        }
        np.testing.assert_allclose(signals[f"share_{span}"], np.log(usual) / 2, atol=1e-4)
        for group, chance in expected.items():
            lift = np.log(chance / usual + max(1 - chance.sum(), 0.05))
            np.testing.assert_allclose(signals[f"{group}_{span}"], lift, atol=1e-4, err_msg=group)


def test_a_readers_own_clicks_are_not_delayed():
    state = SignalState()
    state.observe(log_of([(0, 1, [7], [2]), (0, 2, [2], [4]), (60, 3, [], [2])]))
    own, stranger = (read(state, 61, [], [2, 4, 5], user) for user in (3, UNKNOWN))
    assert own["just_read"].tolist() == [1, 0, 0]
    assert own["last_category"].tolist() == [1, 1, 0]
    assert own["after_last_6h"].argmax() == 1
    assert own["pause"][0] < stranger["pause"][0]
    assert not stranger["after_last_6h"].any()
    np.testing.assert_array_equal(own["clicks_1h"], stranger["clicks_1h"])


def test_the_context_and_the_page_are_found_by_name_and_saved(tmp_path):
    regions = ["north", "south"] * 10
    columns = {"click_region": regions, "article_id": [8, None] * 10, "session_id": range(20)}
    log = log_of([(0, UNKNOWN, [], [i % 2]) for i in range(20)], **columns)
    after(log, context=Context.of(log)).save(tmp_path)
    state = SignalState.load(tmp_path)
    assert state.context.columns == ["click_region", "article_id"]
    for region, favourite in ("north", 0), ("south", 1):
        assert read(state, 1, [], [0, 1], click_region=[region])["in_context_1_1h"].argmax() == favourite
    assert not read(state, 1, [], [0, 1], click_region=["east"])["in_context_1_1h"].any()
    on_page, in_history = read(state, 1, [], [0, 1], article_id=[8]), read(state, 1, [8], [0, 1])
    assert on_page["after_last_1h"].tolist() == in_history["after_last_1h"].tolist()
    assert on_page["after_last_1h"][0] > 0 > on_page["after_last_1h"][1]
    with pytest.raises(KerasrecError, match="no column 'device'"):
        Context.of(log, ["device"])


@pytest.mark.parametrize("shown", [False, True])
def test_500_clicks_of_one_reader_weigh_less_than_those_of_two(shown):
    robot = [(minute // 10, 0, [9], [1]) for minute in range(500)]
    state = after(log_of([*robot, (50, 0, [9], [3] * 500), (50, 1, [9], [2]), (50, 2, [9], [2])], shown))
    signals = read(state, 51, [9], [1, 3, 2])
    for name in "clicks_48h", "after_last_48h", *["views_48h"] * shown:
        assert signals[name][0] == pytest.approx(signals[name][1], abs=0.01)
        assert signals[name][0] < signals[name][2]
    assert gathered(state, 51, [9], 1) == [2]


def test_gathering_finds_the_most_read_and_what_follows_the_history(tmp_path):
    rng = np.random.default_rng(0)
    clicks = rng.permutation(np.r_[np.arange(300), np.repeat([310, 311, 312], [30, 20, 10])])
    rows = [(0, UNKNOWN, [], [article]) for article in clicks]
    rows += [(1, UNKNOWN, [399], [0])] * 2
    after(log_of(rows)).save(tmp_path)
    state = SignalState.load(tmp_path)
    assert gathered(state, 2, [], 3) == [310, 311, 312]
    assert gathered(state, 2, [399], 3) == [0, 310, 311]
    assert gathered(state, 8 * 1440, [399], 3) == []
