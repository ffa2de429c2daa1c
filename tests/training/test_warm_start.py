import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, zoo
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.text import pretrained
from kerasrec.training.teacher import Teacher
from tests.support import clean, newsroom, scrambled, tiny, with_columns


def news_vectors(model, log):
    return model.encode_articles(log.articles)


@pytest.mark.parametrize("name", ["lstur_con", "cne_sue", "interests", "vectors", "backbone"])
def test_a_warm_model_ranks_by_likeness_to_the_history(name, tiny_backbone, monkeypatch):
    monkeypatch.setattr("kerasrec.training.warm_start._LEAST_STEPS", 1)
    log, wide = with_columns(newsroom().dev).latest_clicks(50), {"projection": 16}
    model = zoo.naml(log, backbone=tiny_backbone, **wide) if name == "backbone" else tiny(name, log, **wide)
    assert kerasrec.warm_start(model, log, tiny_backbone) == ("its own vectors" if name == "vectors" else tiny_backbone)
    news, log = news_vectors(model, log), log.take(np.flatnonzero(log.histories.lengths >= 10))
    likeness = [news[log.candidates[i]] @ news[log.histories[i]].mean(axis=0) for i in range(len(log))]
    np.testing.assert_allclose(kerasrec.score(model, log), 16 * np.concatenate(likeness), atol=0.1)


def test_a_table_that_starts_at_zero_learns_beside_the_mean():
    model = tiny("lstur_con", projection=4, mask_rate=0.0)
    model.fit(kerasrec.batches(model, clean()), verbose=0)
    assert np.abs(model.user_encoder.get_layer("long_term").get_weights()[0][1:]).min() > 1e-4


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


def test_the_teacher_reads_lanes_as_its_backbone_reads_each_text(tiny_backbone, monkeypatch):
    monkeypatch.setattr("kerasrec.training.teacher._TOKENS_PER_PACK", 100)
    texts = ["a", "", "a long storm over the bay", "cup", "the cup", "a storm", "by the bay", *"bcdefghijklmnopq"]
    backbone = scrambled((text_model := pretrained.load(tiny_backbone)).backbone)
    monkeypatch.setattr(pretrained, "load", lambda _: text_model)
    tokens = text_model.tokenizer.encode(texts, 32).padded(32, 0)
    wanted = SentenceEncoder(backbone)(tokens, tokens > 0)
    np.testing.assert_allclose(Teacher("scrambled").vectors(texts), keras.ops.convert_to_numpy(wanted), atol=1e-3)
