import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, zoo
from kerasrec.data.ragged import Ragged
from kerasrec.evaluation.scoring import encoded
from kerasrec.models.news_encoders import title_cnn
from kerasrec.settings import MODELS
from kerasrec.training.teacher import Teacher
from tests.support import TINY, awkward, newsroom, tiny


def news_vectors(model, log):
    return encoded(model, log.articles, np.arange(len(log.articles))).vectors


@pytest.mark.parametrize("name", [*(name for name in MODELS if name != "live_ranker"), "backbone"])
def test_a_warm_model_ranks_by_likeness_to_the_history(name, tiny_backbone, monkeypatch):
    monkeypatch.setattr("kerasrec.training.warm_start._LEAST_STEPS", 1)
    log = newsroom().dev
    wide = {"projection": 64}
    model = zoo.naml(log, backbone=tiny_backbone, **wide) if name == "backbone" else tiny(name, log, **wide)
    assert kerasrec.warm_start(model, log, tiny_backbone) == tiny_backbone
    # Vectors as a real teacher spreads them. CNE-SUE keeps the last two dimensions for itself.
    catalogue = encoded(model, log.articles, np.arange(len(log.articles)))
    news = catalogue.vectors[:, :-2] = np.random.default_rng(0).normal(0, 1 / 8, (catalogue.size, 62))
    monkeypatch.setattr("kerasrec.evaluation.scoring.encoded", lambda *_: catalogue)
    log = log.latest_clicks(50)
    log = log.take(np.flatnonzero(log.histories.lengths >= 10))
    scores = Ragged.from_lengths(kerasrec.score(model, log), log.candidates.lengths)
    likeness = [news[log.candidates[i]] @ news[log.histories[i]].mean(axis=0) for i in range(len(log))]
    assert np.mean([np.corrcoef(scores[i], likeness[i])[0, 1] for i in range(len(log))]) > 0.85


def test_a_frozen_news_encoder_learns_to_imitate_the_teacher(tiny_backbone):
    log = newsroom().train
    model = tiny("live_ranker", log, projection=12, freeze_news=True, word_dim=16, filters=32)
    rows = log.mentioned_articles()
    teacher = Teacher(tiny_backbone).vectors(log.articles.titles[rows])
    teacher -= teacher.mean(axis=0)

    def agreement():
        news = news_vectors(model, log)[rows]
        return np.corrcoef((news @ news.T).ravel(), (teacher @ teacher.T).ravel())[0, 1]

    before = agreement()
    kerasrec.warm_start(model, log, tiny_backbone)
    assert before < 0.4 < 0.7 < agreement()
    assert not model.news_encoder.trainable_weights


def test_the_teacher_encodes_each_text_once(tiny_backbone, monkeypatch):
    first = Teacher(tiny_backbone).vectors(["a storm", "a cup", "a storm"])
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, atol=1e-2)
    monkeypatch.setattr("kerasrec.text.pretrained.load", None)
    np.testing.assert_array_equal(Teacher(tiny_backbone).vectors(["a cup", "a storm"]), first[1:])


def test_faults_are_explained(tmp_path):
    with pytest.raises(KerasrecError, match="needs a projection"):
        kerasrec.warm_start(tiny("naml"), newsroom().train)
    with pytest.raises(KerasrecError, match="--text_model=none"):
        kerasrec.warm_start(tiny("naml", projection=4), newsroom().train, str(tmp_path))


def test_an_encoder_of_stock_layers_is_taught_the_mean(tiny_backbone, monkeypatch):
    def stock(readers, settings):
        history, real = readers.history.padded()
        users, rows = readers.users()
        reader = readers.history.to_batch(keras.layers.Embedding(rows, readers.width, "zeros")(users))
        pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Dense(readers.width)(history), mask=real)
        return readers.history.to_packs(pooled + reader)

    def agreement():
        news = news_vectors(model, log)
        likeness = [news[log.candidates[i]] @ news[log.histories[i][-50:]].mean(axis=0) for i in range(len(log))]
        return np.corrcoef(kerasrec.score(model, log), np.concatenate(likeness))[0, 1]

    keras.utils.set_random_seed(0)
    monkeypatch.setattr("kerasrec.training.warm_start._LEAST_STEPS", 1)
    log = newsroom().dev.take(np.flatnonzero(newsroom().dev.histories.lengths))
    model = kerasrec.ranker(log, title_cnn, stock, projection=32, **TINY["lstur_ini"])
    assert np.isfinite(kerasrec.score(model, awkward())).all()  # which has empty histories
    before = agreement()
    kerasrec.warm_start(model, log, tiny_backbone)
    assert before < 0.5 < 0.8 < agreement()
