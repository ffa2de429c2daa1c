"""A user's own features, options, layers and losses."""

import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, layers, zoo
from kerasrec.data.attributes import Attributes
from kerasrec.models.news_encoders import title_cnn
from kerasrec.models.user_encoders import history_attention
from tests.support import INPUTS, TINY, awkward, clean, make_log, scrambled, tiny


def predicted(model, log):
    arrays = kerasrec.arrays(model, log)
    return model.predict(arrays, verbose=0)[arrays["candidates_mask"]]


def with_attributes(log, **columns):
    return replace(log, articles=replace(log.articles, attributes=Attributes.of(columns)), part_of=None)


def test_layers_that_ignore_the_mask_see_the_same_padding_on_both_paths():
    def news(article, options):
        words = article.text("title")
        gated = keras.layers.Multiply()([keras.layers.Dense(6, "sigmoid")(words), keras.layers.Dense(6)(words)])
        return keras.ops.mean(keras.layers.Concatenate()([gated, words]), axis=1)

    def user(reader, options):
        history, real = reader.history.padded()
        latest = layers.MaskedMean()(history, mask=keras.ops.logical_and(real, reader.ages[..., 0] < 51_000))
        return latest + keras.ops.max(keras.layers.Dense(reader.width)(history), axis=1)

    model = scrambled(kerasrec.ranker(clean(), news, user, word_dim=6))
    np.testing.assert_allclose(kerasrec.score(model, awkward()), predicted(model, awkward()), atol=1e-5)


@pytest.mark.filterwarnings("error:.*mask")
def test_stock_layers_read_no_padding_and_survive_empty_sequences():
    def news(article, options):
        return keras.layers.GlobalAveragePooling1D()(keras.layers.Conv1D(4, 3, padding="same")(article.text("title")))

    def user(reader, options):
        return keras.layers.GlobalAveragePooling1D()(reader.history)

    log = awkward().take(np.array([0, 1, 3])).latest_clicks(3)
    short, long = (kerasrec.ranker(clean(), news, user, word_dim=3, title_length=n, history_length=n) for n in (70, 99))
    long.set_weights(scrambled(short).get_weights())
    np.testing.assert_allclose(kerasrec.score(long, log), kerasrec.score(short, log), atol=1e-6)


def test_a_stock_embedding_of_readers_forgets_and_grows():
    model, log = scrambled(tiny("vectors")), awkward()
    strangers = replace(log, user_ids=np.where(log.user_ids == "U2", "nobody", log.user_ids))
    before, expected = kerasrec.score(model, log), kerasrec.score(model, strangers)
    (table,) = (layer for layer in model.user_encoder.layers if type(layer) is keras.layers.Embedding)
    vector = table.get_weights()[0][model.features["user"].row("U2")]
    assert kerasrec.forget(model, "U2")
    assert not (table.get_weights()[0] == vector).all(axis=1).any()
    np.testing.assert_array_equal(kerasrec.score(model, log), expected)
    assert (before != expected).sum() == 3
    grown = kerasrec.grow(model, log)
    np.testing.assert_allclose(kerasrec.score(grown, log), expected, atol=1e-5)
    assert np.isfinite(grown.fit(kerasrec.batches(grown, log), verbose=0).history["loss"]).all()


def test_features_read_typed_columns_and_text_alike(tmp_path):
    def news(article, options):
        tags = layers.MaskedMean()(article.id_list("tags", 2))
        return keras.layers.Concatenate()([tags, article.number("words"), article.vector("llm")])

    typed = {"tags": [["a", "b"], []] * 6, "words": [3, None, 5] * 4, "llm": [[0.5, -1.0], None] * 6}
    texts = {
        "tags": ["a|b", "", '["a", "b"]', "[]"] * 3,
        "words": ["3", "", " 5"] * 4,
        "llm": ["[0.5, -1]", "", "0.5 -1e0", "[]"] * 3,
    }
    scrambled(kerasrec.ranker(with_attributes(clean(), **typed), news, history_attention)).save(tmp_path / "own.keras")
    model = kerasrec.load(tmp_path / "own.keras")
    vectors, from_text = (
        model.encode_articles(with_attributes(clean(), **columns).articles) for columns in (typed, texts)
    )
    np.testing.assert_array_equal(vectors, from_text)
    np.testing.assert_allclose(vectors[:3, 2:], [[-1, 0.5, -1], [0, 0, 0], [1, 0.5, -1]], atol=1e-6)
    np.testing.assert_allclose(
        vectors[0, :2], model.news_encoder.get_layer("tags_vectors").get_weights()[0][1:].mean(0), atol=1e-6
    )
    for columns, message in (
        ({"llm": ["1 2 3"] * 12}, "2 numbers, not 3"),
        ({"words": ["many"] * 12}, "'words' cannot be read"),
    ):
        with pytest.raises(KerasrecError, match=message):
            model.encode_articles(with_attributes(clean(), **texts | columns).articles)
    with pytest.raises(KerasrecError, match="no column 'tags'"):
        model.encode_articles(clean().articles)


def test_ages_are_hours_since_each_click():
    model, log = tiny("fading"), awkward()
    hours = (log.times[3] - log.history_times[log.histories.take([3]).positions()]) / np.timedelta64(1, "h")
    np.testing.assert_allclose(kerasrec.arrays(model, log)["history_ages"][3, :4, 0], [*hours, 0], rtol=1e-6)
    with pytest.raises(KerasrecError, match="ages of clicks"):
        kerasrec.score(model, replace(log, history_times=None))


def test_a_stages_own_loss_is_a_mean_over_real_rows():
    def news(article, options: zoo.lstur.Options):
        vector = title_cnn(article, options)
        return {"vector": vector, "loss": 0 * keras.ops.sum(vector, axis=-1) + 2}

    options = {**TINY["lstur_ini"], "dropout": 0.0}
    plain, taxed = (kerasrec.ranker(clean(), encoder, history_attention, **options) for encoder in (title_cnn, news))
    taxed.set_weights(plain.get_weights())
    without, with_own = (model.evaluate(kerasrec.batches(model, clean()), verbose=0) for model in (plain, taxed))
    assert with_own == pytest.approx(without + 2, abs=1e-5)


def test_padding_adds_nothing_to_a_loss():
    log = make_log(clean().articles, [("U1", ["N3"], ["N1", "N2"])])
    model = scrambled(tiny("naml"))
    scores, steps = kerasrec.score(model, log)[None], kerasrec.batches(model, log)
    options = {"from_logits": True, "label_smoothing": 0.1, "reduction": "mean_with_sample_weight"}
    for loss in keras.losses.CategoricalCrossentropy(**options), keras.losses.BinaryCrossentropy(**options):
        model.compile("adam", loss)
        assert model.evaluate(steps, verbose=0) == pytest.approx(float(loss(np.float32([[1, 0]]), scores)), abs=1e-4)


def test_numpy_options_a_schedule_a_clone_and_a_path(tmp_path):
    model = tiny("naml", filters=np.int64(5), dropout=np.float32(0.5))
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.1, 10)))
    model.save(tmp_path / "model.keras")
    loaded, clone = zoo.naml(weights=tmp_path / "model.keras"), keras.models.clone_model(model)
    assert loaded.recipe == model.recipe
    clone.set_weights(model.get_weights())
    np.testing.assert_array_equal(clone.encode_articles(clean().articles), model.encode_articles(clean().articles))
    assert float(kerasrec.grow(loaded, clean()).optimizer.learning_rate) == pytest.approx(0.1)
    with pytest.raises(KerasrecError, match="holds a naml, not a nrms"):
        zoo.nrms(weights=str(tmp_path / "model.keras"))
    schedule = keras.optimizers.schedules.ExponentialDecay(0.25, 1, 0.5)
    tiny("naml", learning_rate=schedule).save(tmp_path / "model.keras")
    assert isinstance(kerasrec.load(tmp_path / "model.keras").optimizer.get_config()["learning_rate"], dict)


def test_an_update_may_freeze_thaw_and_change_the_dropout():
    frozen = kerasrec.grow(tiny("cne_sue"), clean(), freeze_news=True, dropout=0.5)
    rates = {layer.rate for layer in frozen.news_encoder.layers if isinstance(layer, keras.layers.Dropout)}
    assert (rates, frozen.user_encoder.get_layer("gcn").dropout.rate) == ({0.5}, 0.5)
    assert not frozen.news_encoder.trainable_weights
    assert len(kerasrec.grow(frozen, clean(), freeze_news=False).trainable_weights) == len(frozen.weights)


def test_live_goes_on_any_model_and_only_live_ranker_does_without_titles():
    model = scrambled(tiny("cne_sue", live=True))
    scores = kerasrec.score(model, awkward())
    np.testing.assert_allclose(np.bincount(awkward().candidates.owners(), np.exp(scores)), 1, atol=1e-5)
    untitled = kerasrec.load_dataset(INPUTS / "own_logs/no_titles")
    assert kerasrec.train("live_ranker", untitled, epochs=1, questions=0).report["impressions"] == 2
    with pytest.raises(KerasrecError, match="reads each article's title"):
        tiny("lstur_con", untitled.train)


def test_wrong_inputs_and_stages_are_explained():
    model = tiny("naml")
    with pytest.raises(KerasrecError, match=r"kerasrec\.arrays"):
        model.predict(kerasrec.batches(model, clean()))
    shared = keras.layers.Dense(3)
    with pytest.raises(KerasrecError, match="Two stages use"):
        kerasrec.ranker(clean(), lambda x, _: shared(x.vector("llm")), lambda x, _: shared(x.category("device", 3)))
    with pytest.raises(KerasrecError, match="must return a Keras tensor"):
        kerasrec.ranker(clean(), title_cnn, lambda reader, options: None)
    with pytest.raises(KerasrecError, match=r"must give \(batch, candidates\)"):
        kerasrec.ranker(clean(), title_cnn, history_attention, lambda user, candidates, options: candidates)


@pytest.mark.skipif(keras.backend.backend() != "jax", reason="the settings are JAX's and the C library's")
def test_a_model_leaves_the_hosts_settings_alone():
    script = """
import jax, kerasrec
from kerasrec import backend
from tests.support import clean, tiny
kerasrec.Recommender(kerasrec.grow(tiny("nrms"), clean()), clean().articles)
assert jax.config.values["jax_cpu_enable_async_dispatch"] and not backend.prepare.cache_info().currsize
"""
    subprocess.run([sys.executable, "-c", script], check=True)
