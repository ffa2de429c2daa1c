import json
import random
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, backend, zoo
from kerasrec.evaluation import scoring
from kerasrec.layers import masked_user_embedding
from kerasrec.models import news_encoders, user_encoders
from tests.reference import Reference
from tests.support import TINY, awkward, clean, make_log, newsroom, scrambled, tiny


def test_a_users_own_encoder_trains_and_saves(tmp_path):
    def stock_gru(readers, settings):
        history, mask = readers.history.padded()
        return readers.history.to_packs(keras.layers.GRU(readers.width)(history, mask=mask))

    model = kerasrec.ranker(clean(), news_encoders.title_cnn, stock_gru, learning_rate=0.03, **TINY["lstur_ini"])
    losses = model.fit(kerasrec.batches(model, clean()), epochs=12, verbose=0).history["loss"]
    assert losses[-1] < 0.9 * losses[0]
    model.save(tmp_path / "own.keras")
    loaded = kerasrec.load(tmp_path / "own.keras")
    assert int(loaded.optimizer.iterations.numpy()) == int(model.optimizer.iterations.numpy()) > 0
    np.testing.assert_allclose(kerasrec.score(loaded, awkward()), kerasrec.score(model, awkward()), atol=1e-6)


def test_encoders_of_different_papers_combine():
    model = kerasrec.ranker(clean(), news_encoders.title_self_attention, user_encoders.structural, **TINY["nrms"])
    reference = Reference(scrambled(model))
    reference.name = "nrms"
    news = [reference.news(awkward().articles, row) for row in range(len(awkward().articles))]
    reference.name, reference.news = "cne_sue", lambda _, row: news[row]
    np.testing.assert_allclose(kerasrec.score(model, awkward()), reference.scores(awkward()), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lstur_ini", {"gcn_depth": 2}, "no option gcn_depth"),
        ("lstur_con", {"long_term": False, "mask_rate": 0.1}, "does not use mask_rate"),
        ("live_ranker", {"negatives": 2}, "does not use negatives"),
        ("lstur_ini", {"filter": 2}, "Did you mean filters"),
        ("lstur_ini", {"dropout": 1.5}, "dropout must be between"),
        ("lstur_con", {"long_term": False, "short_term": False}, "short_term, long_term or both"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(KerasrecError, match=message):
        tiny(name, **settings)


def test_the_defaults_are_the_papers_sizes():
    assert zoo.lstur_con(clean()).user_encoder.output.shape[-1] == 500
    assert zoo.cne_sue(clean()).news_encoder.output.shape[-1] == 900


def test_many_readers_get_a_low_rank_table(monkeypatch):
    assert tiny("lstur_ini").recipe["user_rank"] == 0
    monkeypatch.setattr(masked_user_embedding, "FULL_TABLE_LIMIT", 50)
    assert tiny("lstur_ini").recipe["user_rank"] == masked_user_embedding.LOW_RANK


def test_tables_hold_only_what_the_log_mentions():
    model = tiny("lstur_ini", make_log(clean().articles, [("U9", ["N1"], ["N2", "N11"])]))
    assert {name: feature.known for name, feature in model.features.items() if name != "title"} == {
        "category": ["sports"],
        "subcategory": ["football", "tennis"],
        "user": ["U9"],
    }
    assert "shares" not in model.features["title"].words


@pytest.mark.parametrize("name", ["lstur_ini", "cne_sue"])
def test_a_large_log_scores_the_same_in_many_packs(name, monkeypatch):
    model, log = scrambled(tiny(name, newsroom().train)), newsroom().dev
    whole = kerasrec.score(model, log)
    limits = {
        "_CANDIDATES_PER_PACK": 40,
        "_HISTORIES_PER_PACK": 7,
        "_CANDIDATES_PER_PART": 250,
    }
    monkeypatch.setattr("kerasrec.models.encoding._TOKENS_PER_PACK", 900)
    for limit, value in limits.items():
        monkeypatch.setattr(f"kerasrec.evaluation.scoring.{limit}", value)
    np.testing.assert_allclose(kerasrec.score(model, log), whole, atol=1e-4, rtol=1e-5)


def test_a_file_holds_no_code_and_names_its_format(tmp_path):
    tiny("live_ranker").save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        config = archive.read("config.json").decode()
    assert "Lambda" not in config
    assert "__lambda__" not in config
    assert json.loads(config)["config"]["format_version"] == 2


def test_a_gru_beside_another_reader_of_the_news_scores_as_its_scorer_does():
    def both(readers, settings: zoo.lstur.Options):
        return user_encoders.gru_initialised(readers, settings) + user_encoders.history_attention(readers, settings)

    model, log = scrambled(kerasrec.ranker(clean(), news_encoders.title_cnn, both, **TINY["lstur_ini"])), clean()
    arrays = kerasrec.arrays(model, log)
    expected = model.predict(arrays, verbose=0)[arrays["candidates_mask"]]
    np.testing.assert_allclose(kerasrec.score(model, log), expected, atol=1e-4)


def test_a_log_that_is_scored_in_parts_fills_its_packs(monkeypatch):
    """The empty histories, which sort first, must not set the shape of the packs for all."""
    log, calls = kerasrec.simulate(3000, 3000, 200, 4).train, []
    stops = np.where(np.arange(len(log)) < 280, log.histories.starts, log.histories.stops)
    log = replace(log, histories=replace(log.histories, stops=stops))
    model = tiny("lstur_con", log, history_length=5)
    whole = kerasrec.score(model, log)
    monkeypatch.setattr(scoring, "_CANDIDATES_PER_PART", 1500)
    monkeypatch.setattr(scoring, "_HISTORIES_PER_PACK", 64)
    monkeypatch.setattr(backend, "predict", lambda *arguments, run=backend.predict: calls.append(1) or run(*arguments))
    np.testing.assert_allclose(kerasrec.score(model, log), whole, atol=1e-5)
    assert len(calls) < len(log) / 64 + 10


def test_a_seed_decides_the_weights_and_leaves_the_process_alone():
    before = random.getstate()
    first, again, other = (zoo.nrms(clean(), seed=seed, **TINY["nrms"]).get_weights()[1] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    assert random.getstate() == before
