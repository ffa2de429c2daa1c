import pickle
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged
from kerasrec.data.simulation import simulate
from kerasrec.errors import KerasrecError
from kerasrec.signals import NAMES, SignalState

DELAY = np.timedelta64(10, "m")


def replayed(log):
    return SignalState().replay(log, clicks=True)


def after(log):
    state = SignalState()
    state.observe(log)
    return state


def halves(log, cut=80):
    return log.take(slice(cut)), log.take(slice(cut, None))


def mixed(first, second, use_second):
    """Rows of one `Ragged` or the other."""
    return Ragged.from_rows((second if other else first)[row] for row, other in enumerate(use_second))


def saved(state, folder):
    state.save(folder)
    with np.load(folder / "signals.npz") as arrays:
        return dict(arrays)


def test_nothing_from_the_delay_onwards_changes_an_impression(log, make_log):
    signals, rng = replayed(log), np.random.default_rng(0)
    for target in range(0, len(log), 4):
        other, own = make_log(target + 1), np.arange(len(log)) == target
        hidden = log.times >= log.times[target] - DELAY
        hidden &= (log.users != log.users[target]) | (log.times >= log.times[target])  # their own clicks are not
        changed = hidden & ~own
        labels = mixed(log.labels, other.labels, changed)
        moved = log.times[target] - DELAY + rng.integers(0, 20, len(log)) * np.timedelta64(1, "m")
        users = np.where((other.users == log.users[target]) & (moved < log.times[target]), UNKNOWN, other.users)
        altered = replace(
            log,
            times=np.where(changed, moved, log.times),
            users=np.where(changed, users, log.users),
            histories=mixed(log.histories, other.histories, changed),
            candidates=mixed(log.candidates, other.candidates, changed),
            clicked=(labels.values > 0) ^ own[labels.owners()],
        )
        assert_array_equal(replayed(altered)[own[labels.owners()]], signals[own[log.candidates.owners()]])


def test_an_event_shows_only_when_strictly_older_than_the_delay(make_log):
    log = make_log().take(np.full(3, make_log().candidates.lengths.argmax()))
    log = replace(log, times=log.times + np.array([0 * DELAY, DELAY, DELAY + np.timedelta64(1, "us")]))
    views = SignalState().replay(log, clicks=True, names=["views_1h"]).reshape(3, -1)
    assert views.any(axis=1).tolist() == [False, False, True]


def test_signals_follow_candidates_and_impressions_when_these_are_reordered(log):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(log))
    places = Ragged.from_lengths(np.arange(log.candidates.lengths.sum()), log.candidates.lengths)
    for _, tied in pd.Series(order).groupby([log.times[order], log.users[order]]):  # a reader's own keep their order
        order[tied.index] = np.sort(tied)
    moved = Ragged.from_rows(rng.permutation(places[row]) for row in order)
    shuffled = replace(
        log.take(order),
        candidates=replace(moved, values=log.candidates.flat()[moved.values]),
        clicked=log.labels.flat()[moved.values],
    )
    np.testing.assert_allclose(replayed(shuffled), replayed(log)[moved.values], atol=1e-6)


@pytest.mark.parametrize("clicks", [True, False])
def test_parts_blocks_and_a_server_all_equal_one_replay(log, clicks, monkeypatch):
    whole = SignalState().replay(log, clicks)
    streamed, server = SignalState(), SignalState()
    parts = [streamed.replay(log.take(rows), clicks) for rows in np.array_split(np.arange(len(log)), 17)]
    assert_array_equal(np.concatenate(parts), whole)
    served = []
    for row in range(len(log)):
        request = log.take(slice(row, row + 1))
        served.append(server.read(replace(request, clicked=None), clicks))
        server.observe(request, clicks)
    assert_array_equal(np.concatenate(served), whole)
    monkeypatch.setattr("kerasrec.signals.events.BLOCK", 16)
    assert_array_equal(SignalState().replay(log, clicks), whole)


def test_reading_and_using_a_copy_change_nothing(log):
    earlier, later = halves(log)
    state = after(earlier)
    state.read(later)
    state.copy().observe(later)
    assert state.until == earlier.times.max()
    assert_array_equal(state.replay(later, clicks=True), after(earlier).replay(later, clicks=True))


def test_a_later_log_may_number_its_articles_and_readers_differently(log):
    earlier, later = halves(log)

    def backwards(rows, count):
        return np.where(rows == UNKNOWN, UNKNOWN, count - 1 - rows)

    renumbered = replace(
        later,
        articles=log.articles.take(slice(None, None, -1)),
        user_ids=log.user_ids[::-1],
        users=backwards(later.users, len(log.user_ids)),
        histories=replace(later.histories, values=backwards(later.histories.values, len(log.articles))),
        candidates=replace(later.candidates, values=backwards(later.candidates.values, len(log.articles))),
    )
    assert_array_equal(after(earlier).replay(renumbered, clicks=True), after(earlier).replay(later, clicks=True))


def test_nothing_is_counted_twice(log, tmp_path):
    tie = np.flatnonzero(np.diff(log.times) == np.timedelta64(0, "us"))[-1] + 1
    earlier, later = halves(log, tie)
    after(earlier).save(tmp_path)
    state = SignalState.load(tmp_path)
    assert later.times[0] == state.until
    assert state.accepts(later)
    for overlapping in (earlier, log.take(slice(tie - 1, None))):
        assert not state.accepts(overlapping)
        with pytest.raises(KerasrecError, match="already hold"):
            state.replay(overlapping, clicks=True)
        with pytest.raises(KerasrecError, match="already hold"):
            state.observe(overlapping)
    with pytest.raises(KerasrecError, match="later events"):
        state.read(earlier)


def test_empty_logs_and_wrong_settings(log, tmp_path):
    state, nothing = SignalState(), log.take(slice(0))
    assert state.replay(nothing, clicks=True).shape == state.read(nothing).shape == (0, len(NAMES))
    state.save(tmp_path)
    assert SignalState.load(tmp_path).until is None
    with pytest.raises(KerasrecError, match="no labels"):
        state.replay(replace(log, clicked=None), clicks=True)
    with pytest.raises(KerasrecError, match="delay"):
        SignalState(timedelta(minutes=-1))


def test_a_loaded_state_continues_where_the_saved_one_stopped(log, tmp_path):
    earlier, later = halves(log)
    state = SignalState(timedelta(minutes=7))
    state.observe(earlier)
    unsaved = state.copy()
    state.save(tmp_path)
    loaded = SignalState.load(tmp_path)
    assert (loaded.delay, loaded.until) == (timedelta(minutes=7), earlier.times.max())
    assert_array_equal(loaded.replay(later, clicks=True), unsaved.replay(later, clicks=True))


def test_damaged_files_are_refused(log, tmp_path):
    with pytest.raises(KerasrecError, match="cannot be read"):
        SignalState.load(tmp_path)
    arrays, path = saved(after(log), tmp_path), tmp_path / "signals.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(KerasrecError, match="cannot be read"):
        SignalState.load(tmp_path)
    newer = np.frombuffer(arrays["header"].tobytes().replace(b'"version": 2', b'"version": 3'), np.uint8)
    for part, message in [({"header": newer}, "another version"), ({"table": arrays["table"][:2]}, "do not fit")]:
        np.savez(path, **arrays | part)
        with pytest.raises(KerasrecError, match=message):
            SignalState.load(tmp_path)


def test_a_forgotten_reader_is_a_stranger(log, tmp_path):
    earlier = replace(log, times=log.times[0] + np.arange(len(log)) * DELAY / 2)
    later, reader = replace(earlier, times=earlier.times + np.timedelta64(12, "h")), 2
    name, state = log.user_ids[reader], after(earlier)
    remembered = state.read(later)
    assert name.encode() in saved(state, tmp_path)["header"].tobytes()
    state.forget(name)
    state.forget("a stranger")
    assert name.encode() not in saved(state, tmp_path)["header"].tobytes()
    assert not np.array_equal(state.read(later), remembered)
    renamed = replace(later, user_ids=np.where(log.user_ids == name, "a stranger", log.user_ids))
    assert_array_equal(state.replay(later, clicks=True), after(earlier).replay(renamed, clicks=True))


def test_the_state_stops_growing_although_ids_keep_changing(log):
    state, sizes = SignalState(), []
    for month in range(10, 16):
        articles = replace(log.articles, ids=log.articles.ids + f"-{month}")
        times = log.times + np.timedelta64(60 * month, "D")
        state.observe(replace(log, articles=articles, user_ids=log.user_ids + f"-{month}", times=times))
        sizes.append(len(pickle.dumps(state)))  # Not `save`, which would expire rows itself.
    assert sizes[-1] == pytest.approx(sizes[0], rel=0.05)


def test_only_the_latest_100_visits_of_a_reader_are_read(log):
    robot = replace(log.take(np.zeros(150, int)), users=np.zeros(150, int), negatives_drawn=False)
    robot = replace(robot, times=robot.times + np.arange(150) * DELAY / 10, candidates=Ragged.from_rows([[0]] * 150))
    views = SignalState().replay(robot, clicks=False, names=["reader_views"])
    assert np.expm1(views.max()) == pytest.approx(100, abs=0.01)


def test_an_overlapped_split_is_rebuilt_from_the_splits_before_it():
    data = simulate(impressions=120, readers=10, articles=60, candidates=4)
    state = after(data.train)
    expected = state.replay(data.dev, clicks=True)
    assert_array_equal(state.before(data.dev).replay(data.dev, clicks=True), expected)
    assert state.before(data.train).until is None
    with pytest.raises(KerasrecError, match="Give the rows from 2024-03-13"):
        state.before(replace(data.dev, previous=None))


def test_a_week_of_earlier_rows_is_enough_to_rebuild_from(log):
    log = replace(log, times=log.times[0] + np.arange(len(log)) * np.timedelta64(6, "h"), part_of=None)
    state, given = after(log), replace(log.take(slice(50, None)), part_of=None)
    assert state.before(given.take(slice(28, None))).until == given.times[27]
    with pytest.raises(KerasrecError, match="already hold"):
        state.before(given.take(slice(27, None)))


def test_catching_up_without_clicks_reads_no_new_label(log):
    earlier, later = halves(log)
    flipped = replace(log, clicked=~log.clicked, part_of=None)
    states = [after(earlier).before(whole.take(slice(100, None)), clicks=False) for whole in (log, flipped)]
    assert states[0].until > earlier.times.max()
    assert_array_equal(*(state.read(later.take(slice(20, None))) for state in states))


def test_a_file_that_does_not_say_when_its_events_began(log, tmp_path):
    log = replace(log, times=log.times[0] + np.arange(len(log)) * DELAY, part_of=None)
    arrays = saved(after(log), tmp_path)
    header = re.sub(rb'"since": [^,]*,', b"", arrays["header"].tobytes())
    np.savez(tmp_path / "signals.npz", **arrays | {"header": np.frombuffer(header, np.uint8)})
    assert SignalState.load(tmp_path).before(log).until is None
    with pytest.raises(KerasrecError, match="already hold"):
        SignalState.load(tmp_path).before(replace(log.take(slice(60, None)), part_of=None))


def test_made_up_impressions_are_scored_and_not_counted(log):
    made_up = np.arange(len(log)) % 3 == 0
    signals, theirs = replayed(replace(log, made_up=made_up)), made_up[log.candidates.owners()]
    assert_array_equal(signals[~theirs], replayed(log.take(np.flatnonzero(~made_up))))
    for row in np.flatnonzero(made_up)[::5]:
        state = after(log.take(np.flatnonzero(~made_up[:row])))
        assert_array_equal(signals[log.candidates.owners() == row], state.read(log.take(slice(row, row + 1))))
