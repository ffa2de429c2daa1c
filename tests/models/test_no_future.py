"""From files to scores and lists: no ranker sees an event before it has happened and the delay has passed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kerasrec
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.counting import list_baselines
from kerasrec.evaluation.questions import Questions
from kerasrec.serving.replay import replay
from kerasrec.signals import SignalState
from kerasrec.signals.baselines import popularity
from tests.support import scrambled, tiny

START, MINUTE = pd.Timestamp("2024-03-13"), pd.Timedelta(minutes=1)
DELAY = 10 * MINUTE
ARTICLES = pd.DataFrame({"id": [f"N{n}" for n in range(12)], "category": ["news", "sport", "food"] * 4})
ARTICLES["title"] = ARTICLES.category + " story " + ARTICLES.id


def random_events(seed, start=START, minutes=600, lists=60):
    """Lists with clicks from at once to hours later, and page views. Many share a minute."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(lists):
        user, time = f"U{rng.integers(6)}", start + rng.integers(minutes // 5) * 5 * MINUTE
        shown = rng.choice(ARTICLES.id, 4, replace=False)
        rows += [(f"{seed}-{number}", user, time, item, "view") for item in shown]
        for item in shown[: rng.integers(3)]:
            rows.append((f"{seed}-{number}", user, time + rng.choice([0, 5, 40, 200]) * MINUTE, item, "click"))
        rows.append(("", user, time + rng.choice([0, 15]) * MINUTE, rng.choice(ARTICLES.id), "page_view"))
    return pd.DataFrame(rows, columns=["impression_id", "user_id", "timestamp", "article_id", "event"])


def load(events, **options):
    return kerasrec.load_dataset(articles=ARTICLES, events=events, **{"dev_share": 0} | options)


def through_files(events, folder, rng, **options):
    """In any order, and dealt to any number of files."""
    (folder / "events").mkdir(parents=True)
    ARTICLES.to_csv(folder / "articles.csv", index=False)
    events = events.sample(frac=1, random_state=rng)
    for number, part in events.groupby(rng.integers(rng.integers(1, 5), size=len(events))):
        part.to_csv(folder / f"events/{number}.csv", index=False)
    return kerasrec.load_dataset(folder, **options)


def scores(model, log, user, time):
    """One reader's scores at one time, by article."""
    own = ((log.times == time) & (log.user_ids[log.users] == user))[log.candidates.owners()]
    return sorted(zip(log.articles.ids[log.candidates.flat()[own]], kerasrec.score(model, log)[own], strict=True))


@pytest.fixture(scope="module")
def model():
    return scrambled(tiny("live_ranker", load(random_events(0, START - 1000 * MINUTE)).train))


@pytest.mark.parametrize("seed", range(2))
def test_no_event_after_a_time_less_the_delay_changes_a_score_at_it(model, tmp_path, seed):
    rng, events = np.random.default_rng(seed), random_events(seed + 1)
    views = events[(events.event == "view") & events.timestamp.between(START + 300 * MINUTE, START + 500 * MINUTE)]
    target = views.iloc[rng.integers(len(views))]
    user, time = target.user_id, target.timestamp

    def own(rows):  # the list itself, and the reader's history, which has no delay
        return (rows.user_id == user) & ((rows.timestamp < time) | (rows.timestamp == time) & (rows.event == "view"))

    def result(name, rows):
        rows = rows.drop(columns="impression_id") if seed % 2 else rows
        log = through_files(rows, tmp_path / name, rng, dev_share=0).train
        since = kerasrec.load_dataset(tmp_path / name, dev_share=0, since=str(time)).train
        found = [score for _, score in scores(model, log, user, time)]
        np.testing.assert_allclose([score for _, score in scores(model, since, user, time)], found, atol=1e-4)
        return np.array(found)

    known = events[(events.timestamp < time - DELAY) | own(events)]
    future = random_events(seed + 100, time - DELAY, minutes=20)
    late = known[known.event == "view"].assign(timestamp=time - DELAY, event="click")  # on every earlier candidate
    future = pd.concat([future, late])
    future = future[(future.user_id != user) | (future.timestamp > time)]
    expected = result("all", events)
    np.testing.assert_allclose(result("no future", known), expected, atol=1e-4)
    np.testing.assert_allclose(result("another future", pd.concat([known, future])), expected, atol=1e-4)
    sooner = future.assign(timestamp=future.timestamp - MINUTE / 60)
    assert np.abs(result("in time", pd.concat([known, sooner[sooner.user_id != user]])) - expected).max() > 1e-2


@pytest.mark.parametrize(("name", "user"), [("live_ranker", "U1"), ("nrms", "stranger")])
def test_no_event_after_a_time_less_the_delay_changes_a_list_at_it(model, name, user):
    events, time = random_events(4), START + 400 * MINUTE
    articles = pd.concat([pd.DataFrame({"id": ["new"], "category": "news", "title": "news story"}), ARTICLES])
    model = model if name == "live_ranker" else scrambled(tiny(name, load(events).train))

    def lists(rows, answer):
        """The model's and the baselines', after the recommender has answered the last few questions before it."""
        rows = pd.concat([rows, pd.DataFrame([("", user, time, answer, "page_view")], columns=rows.columns)])
        log = kerasrec.load_dataset(articles=articles, events=rows, dev_share=0, since=str(time - 45 * MINUTE)).train
        questions = Questions(log)
        (target,) = np.flatnonzero((questions.clicks.times == time) & (log.user_ids[questions.clicks.users] == user))
        questions.clicks = questions.clicks.take(slice(target + 1))
        return [each.lists[target].tolist() for each in (replay(model, questions), *list_baselines(questions))]

    known = events[(events.timestamp < time - DELAY) | (events.user_id == user) & (events.timestamp < time)]
    late = known[known.event == "view"].assign(timestamp=time - DELAY, event="click")
    crowd = [("", f"V{n}", time - DELAY, item, "page_view") for n in range(20) for item in ("new", "N7")]
    future = pd.concat([random_events(104, time - DELAY, 20), late, pd.DataFrame(crowd, columns=events.columns)])
    future = future[(future.user_id != user) | (future.timestamp > time)]
    expected = lists(known, "new")
    assert lists(pd.concat([known, future]), "N3") == expected
    sooner = future[future.user_id != user].assign(timestamp=lambda rows: rows.timestamp - MINUTE / 60)
    assert all(mine != theirs for mine, theirs in zip(lists(pd.concat([known, sooner]), "N3"), expected, strict=True))


def test_the_replay_tells_the_recommender_of_each_event_once_and_in_time(model, monkeypatch):
    def recommend(self, time, **_):
        asked = replace(log.take(slice(1)), times=np.array([time]))
        alone = load(events[events.timestamp < time - DELAY]).train
        state = model.signals.copy()
        state.observe(alone)
        np.testing.assert_allclose(self.signals.read(asked), state.read(asked), atol=1e-5)
        assert self.signals.until == state.until
        return []

    monkeypatch.setattr(kerasrec.Recommender, "recommend", recommend)
    log = load(events := random_events(5), dev_share=0.5).dev
    assert len(replay(model, Questions(log, count=12)).lists) == 12


def test_what_comes_after_the_split_changes_nothing_before_it():
    events = random_events(1)
    data = load(events, dev_share=0.3)
    cut = load(events[events.timestamp < data.dev.times.min()]).train
    assert data.train.fingerprint() == cut.fingerprint() != data.train.whole.take(slice(len(cut))).fingerprint()
    np.testing.assert_array_equal(SignalState().replay(data.train, True), SignalState().replay(cut, True))


def test_parts_splits_and_baselines_agree_with_one_replay(monkeypatch):
    data = load(events := random_events(2), dev_share=0.3)
    log, once, streamed = data.train.whole, SignalState(), SignalState()
    whole = once.replay(log, clicks=True)
    monkeypatch.setattr("kerasrec.signals.events.BLOCK", 16)
    parts = [streamed.replay(log.take(slice(row, row + 1)), clicks=True) for row in range(len(log))]
    np.testing.assert_array_equal(np.concatenate(parts), whole)
    assert streamed.until == once.until == events.timestamp.max() > log.times.max()
    dev = whole[-data.dev.candidates.lengths.sum() :]
    trained = SignalState()
    trained.observe(data.train)
    for state in trained, SignalState(), once:
        np.testing.assert_array_equal(state.before(data.dev).replay(data.dev, clicks=True), dev)
    clicks = dev[:, SignalState.NAMES.index("clicks_6h")]
    np.testing.assert_array_equal(popularity(data.dev, data.train)["popularity"], clicks)


def test_a_server_that_is_told_of_each_click_later_agrees_with_the_replay(model):
    log, recommender = load(random_events(3)).train, kerasrec.Recommender(model, ARTICLES)
    ids, lone, served = log.articles.ids, log.lone_clicks, []
    at_once, read_at = replace(log.candidates, values=log.click_times), replace(log.histories, values=log.history_times)
    for row, (time, previous) in enumerate(zip(log.times, [START - MINUTE, *log.times], strict=False)):
        for n in np.flatnonzero((lone.times > previous) & (lone.times <= time)):
            click = {"user": log.user_ids[lone.users[n]], "clicked": [ids[lone.articles[n]]], "time": lone.times[n]}
            recommender.observe([click])
        history = [{"id": name, "time": at} for name, at in zip(ids[log.histories[row]], read_at[row], strict=True)]
        reader = {"user": log.user_ids[log.users[row]], "history": history, "time": time}
        shown = ids[log.candidates[row]]
        ranked = {article.id: article.score for article in recommender.rank(candidates=shown, **reader)}
        served += [ranked[name] for name in shown]
        recommender.observe([{**reader, "shown": shown, "clicked": shown[at_once[row] == time]}])
    np.testing.assert_allclose(served, kerasrec.score(model, log), rtol=1e-4, atol=1e-4)


def test_a_log_that_overlaps_the_signals_needs_its_earlier_rows(model):
    events = random_events(0, START - 1000 * MINUTE)
    log, middle = load(events).train, START - 700 * MINUTE
    later = load(events, since=str(middle)).train
    expected = kerasrec.score(model, log)[-later.candidates.lengths.sum() :]
    np.testing.assert_allclose(kerasrec.score(model, later), expected, atol=1e-4)
    for use in kerasrec.score, kerasrec.evaluate, kerasrec.batches:
        with pytest.raises(KerasrecError, match=r"already hold the events up to .* Give the rows from 2024-03-12T07:"):
            use(model, load(events[events.timestamp >= middle]).train)
