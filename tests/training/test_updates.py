"""Growing a trained model, going on with its training, and forgetting a reader."""

import json
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import kerasrec
from kerasrec import KerasrecError
from kerasrec.data.dataset import Dataset
from kerasrec.data.log import UNKNOWN
from kerasrec.data.writing import write_events, write_mind
from kerasrec.layers import masked_user_embedding
from kerasrec.serving.forgetting import forget
from kerasrec.signals import SignalState
from kerasrec.store.entries import Entry, Kind
from kerasrec.store.store import IS_EVENT, Store
from kerasrec.training.updates import untrained_part
from tests.support import TINY, awkward, clean, newsroom, scrambled, tiny


@cache
def yesterday():
    return scrambled(tiny("lstur_con"))


def vectors(model):
    """Each known reader's vector."""
    table = model.user_encoder.get_layer("long_term").get_weights()[0]
    return {reader: table[row].tolist() for row, reader in enumerate(model.features["user"].known, 1) if reader}


def test_a_grown_model_knows_more_and_scores_as_before():
    old = yesterday()
    new = kerasrec.grow(old, awkward(), learning_rate=0.5, filters=7)
    assert vectors(new) == {**vectors(old), "stranger": [0.0] * 6}
    assert "circus" in set(new.features["category"].known) - set(old.features["category"].known)
    known, words = old.features["title"].tokenizer.words, new.features["title"].tokenizer.words
    assert words[: len(known)] == known
    assert new.features["title"].tokenizer.encode(["Zebras"], 5).flat().tolist() == [words.index("zebras", len(known))]
    assert new.news_encoder.get_layer("words").input_dim == len(words)
    assert (new.options.learning_rate, float(new.optimizer.learning_rate)) == (0.5, 0.5)
    np.testing.assert_allclose(kerasrec.score(new, awkward()), kerasrec.score(old, awkward()), atol=1e-6)


@pytest.mark.parametrize(("settings", "message"), [({"filters": 8}, "filters=7"), ({"heads": 2}, "not use heads")])
def test_the_architecture_cannot_change(settings, message):
    with pytest.raises(KerasrecError, match=message):
        kerasrec.grow(yesterday(), awkward(), **settings)


def test_a_table_with_no_readers_is_filled_and_narrowed_if_large(monkeypatch):
    preset = tiny("lstur_con", replace(clean(), users=np.full_like(clean().users, UNKNOWN)))
    assert list(vectors(kerasrec.grow(preset, clean()))) == sorted(clean().user_ids)
    monkeypatch.setattr(masked_user_embedding, "FULL_TABLE_LIMIT", 10)
    narrowed = kerasrec.grow(preset, clean())
    assert narrowed.options.user_rank == len(vectors(narrowed)["U1"]) == masked_user_embedding.LOW_RANK


def test_an_update_continues_the_signals_and_keeps_a_start_that_nothing_beats(command):
    earlier, later = newsroom().train.take(slice(100)), newsroom().dev
    old = scrambled(tiny("live_ranker", earlier, freeze_news=True))
    old.save("old.keras")
    write_mind(later, "today")
    arguments = ["train", "--data=today", "--init=old.keras", "--output=run", "--learning_rate=0", "--patience=1"]
    arguments.append("--questions=0")
    for flag in "--model=nrms", "--precision=mixed_bfloat16", "--text_model=other":
        assert f"Leave {flag.split('=')[0]} out" in command(*arguments, flag)[2]
    status, out, err = command(*arguments, "--json")
    assert status == 0, err
    assert "signals" not in err  # neither training nor the report had to start them afresh
    report, new = json.loads(out), kerasrec.load("run")
    assert (report["rankers"][0]["best_epoch"], len(report["rankers"][0]["learning_curve"]["loss"])) == (0, 1)
    pairs = {(row["ranker"], row["against"]): row["auc"] for row in report["differences"]}
    assert set(pairs["live_ranker (no clicks)", "starting model (no clicks)"].values()) - {None} == {0}
    old.signals.observe(today := kerasrec.load_dataset("today").split("train"))
    next_day = replace(today, times=today.times + np.timedelta64(1, "D"))
    np.testing.assert_allclose(new.signals.read(next_day), old.signals.read(next_day), atol=1e-6)

    reader = today.user_ids[today.users[-1]]
    anonymous = replace(next_day, users=np.where(today.users == today.users[-1], UNKNOWN, today.users))
    assert not np.array_equal(new.signals.read(next_day), new.signals.read(anonymous))
    assert [forget(new, reader), forget(new, reader)] == [True, False]
    np.testing.assert_array_equal(new.signals.read(next_day), new.signals.read(anonymous))


@pytest.mark.parametrize(("dev_share", "kept_days"), [(0, 2), (0.2, 99)])
def test_a_week_of_updates_trains_on_every_click(tmp_path, monkeypatch, dev_share, kept_days):
    """The steps are left out. Epoch 0 wins the first run and two of the updates."""
    log, learned, wins = newsroom().train.take(slice(160)), set(), iter([0, 1, 1, 0, 1, 1, 0, 1])
    log = replace(log, times=np.datetime64("2024-04-01", "us") + np.arange(160) * np.timedelta64(72, "m"))
    write_events(log, tmp_path)
    rows = pd.read_csv(tmp_path / "events.csv", parse_dates=["timestamp"])
    days = (rows.timestamp - rows.timestamp.min()).dt.days

    def fit(model, plan, run, context, callbacks):
        context.state.best_weights, context.state.best_epoch = model.get_weights(), next(wins)
        if context.state.best_epoch:
            learned.update(offered[-1].times)

    offered, model, unbroken = [], None, SignalState()
    monkeypatch.setattr(
        "kerasrec.training.run.epochs", lambda _, fitted, packs: offered.append(fitted) or SimpleNamespace(steps=1)
    )
    monkeypatch.setattr("kerasrec.training.pipeline.fit_next_click", lambda *_, **__: None)
    monkeypatch.setattr("kerasrec.training.run._fit", fit)
    monkeypatch.setattr("kerasrec.training.run._validate", lambda *_: 0.5)
    monkeypatch.setattr("kerasrec.training.pipeline.report_on_run", lambda *_: {})
    for day in range(8):
        rows[days.between(day - kept_days, day)].to_csv(tmp_path / "events.csv", index=False)
        options = {"init": model} if day else {"text_model": "none", **TINY["live_ranker"]}
        model = kerasrec.train("live_ranker", tmp_path, dev_share=dev_share, **options).model
        assert learned == set(log.times[log.times <= model.trained_until])
        whole, counted = kerasrec.load_dataset(tmp_path, dev_share=0).train, unbroken.until or log.times[0] - 1
        unbroken.observe(whole.take(np.flatnonzero((counted < whole.times) & (whole.times <= model.seen_until))))
    assert len(learned) > 145
    assert len(offered[5]) < 25  # a day and a little, not the whole log

    model.save(tmp_path / "model.keras")
    saved = kerasrec.load(tmp_path)
    assert saved.trained_until == model.trained_until < saved.seen_until
    next_day = replace(whole, times=np.full(len(whole), whole.times.max() + np.timedelta64(1, "h")))
    np.testing.assert_allclose(saved.signals.read(next_day), unbroken.read(next_day), atol=1e-6)


def test_a_list_is_offered_again_if_its_click_came_after_the_training():
    log = newsroom().train.take(slice(50))
    log = replace(log, times=np.sort(log.times), click_times=np.full(len(log.clicked), "NaT", "M8[us]"), part_of=None)
    log.click_times[log.candidates.starts[[20, 30]]] = log.times[25], log.times[45]
    data = Dataset("log", {"train": lambda: log}, lambda: log.articles)
    part = untrained_part(data, SimpleNamespace(trained_until=log.times[40]), None)
    np.testing.assert_array_equal(part.train.times, log.times[30:])


def test_the_command_forgets_a_reader_in_a_file_and_in_a_store(command):
    before, path = vectors(yesterday()), Path("model.keras")
    model = kerasrec.grow(yesterday(), clean())
    model.optimizer.build(model.trainable_variables)
    model.save(path)
    path.chmod(0o600)
    with Store("store.db") as store:
        store.append([Entry(Kind.EVENT, body={"clicked": ["N1"]}, reader=user) for user in ("U2", "U3")])
    arguments = ["forget", "--user=U2", "--model=.", "--store=store.db"]
    assert "no longer" in command(*arguments)[1]
    with Store("store.db") as store:
        assert [event.reader for event in store.all(IS_EVENT)] == ["U3"]
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    held = {user: (f'"{user}"'.encode() in content, np.float32(before[user]).tobytes() in content) for user in before}
    assert held == {user: (user != "U2",) * 2 for user in before}
    assert path.stat().st_mode & 0o777 == 0o600

    after = kerasrec.load(path)
    assert not after.optimizer.built
    assert vectors(kerasrec.grow(after, clean())) == {**before, "U2": [0.0] * 6}  # a reader who returns starts anew
    assert "was not in" in command("forget", "--user=U2", "--store=store.db")[1]
    assert "no file" in command("forget", "--user=U2", "--model=lstur_con.mind_sample")[2]
