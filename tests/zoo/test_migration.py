"""kerasrec 0.2.0 saved these files on JAX. Never write them again: they stand for what users have stored.

Besides a file for each model of that zoo:

- `own_encoders`: stock and public layers, operators and `own_layers` on `padded()`, and an `Embedding` of readers;
- `trained`: a projected CNE-SUE after an epoch with AdamW and a hinge loss;
- `forgotten`: LSTUR-con with a low-rank table, grown on `awkward()`, without the reader U2;
- `live_frozen`: NAML's frozen news encoder, LSTUR-con's user encoder and the live head, after an epoch;
- `backbone`: a tiny BERT with keras-nlp's tokenizer;
- `mixed_precision`: LSTUR-ini after an epoch in `mixed_float16`;
- `reads_lanes`: a layer of the user's that reads a pack's spans.
"""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import kerasrec
import kerasrec.zoo
import tests.artifacts.own_layers  # noqa: F401
from kerasrec import KerasrecError
from kerasrec.models.packed import Packed
from kerasrec.models.ranker import Ranker
from tests.support import awkward, make_log, tiny

ARTIFACTS = Path(__file__).parents[1] / "artifacts/format_1"
SCORES = json.loads((ARTIFACTS / "scores.json").read_text()) | json.loads((ARTIFACTS / "more_scores.json").read_text())


def stored(name):
    return kerasrec.load(ARTIFACTS / f"{name}.keras")


@pytest.mark.parametrize("name", SCORES)
def test_format_1_opens_with_its_scores(name):
    tolerance = 1e-2 if name == "mixed_precision" else 1e-4
    np.testing.assert_allclose(kerasrec.score(stored(name), awkward()), SCORES[name], atol=tolerance)


def test_keras_opens_it_too_with_or_without_compiling():
    model = keras.saving.load_model(ARTIFACTS / "trained.keras", compile=False)
    assert type(model) is Ranker
    assert not model.compiled
    np.testing.assert_equal(model.get_weights(), stored("trained").get_weights())


def test_the_optimizer_keeps_each_weights_state():
    expected, model = json.loads((ARTIFACTS / "trained_optimizer.json").read_text()), stored("trained")
    assert isinstance(model.optimizer, keras.optimizers.AdamW)
    assert isinstance(model.loss, keras.losses.CategoricalHinge)
    found = {}
    for slot in model.optimizer.variables:
        name = slot.name.replace("cluster_attention_within", "within_probe").replace("cluster_map", "cluster_attention")
        found[name.replace("cluster_attention_across", "across_probe")] = float(keras.ops.sum(abs(slot)))
    assert found == pytest.approx(expected, rel=1e-4)


def test_half_precision_keeps_its_loss_scale(tmp_path):
    stored("mixed_precision").save(tmp_path / "model.keras")
    optimizer = kerasrec.load(tmp_path / "model.keras").optimizer
    assert isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    assert float(optimizer.dynamic_scale) > 1
    assert int(optimizer.step_counter) > 0


@pytest.mark.parametrize("name", ["own_encoders", "live_frozen"])
def test_it_saves_grows_forgets_and_trains_on(name, tmp_path):
    stored(name).save(tmp_path / "model.keras")
    model = kerasrec.grow(kerasrec.load(tmp_path / "model.keras"), awkward())
    np.testing.assert_allclose(kerasrec.score(model, awkward()), SCORES[name], atol=1e-4)
    assert kerasrec.forget(model, "U2")
    twins = make_log(awkward().articles, [(reader, ["N3"], ["N1", "N2"]) for reader in ("U2", "nobody")])
    np.testing.assert_allclose(*kerasrec.score(model, twins).reshape(2, 2), atol=1e-5)
    before = [keras.ops.convert_to_numpy(weight).copy() for weight in model.trainable_weights]
    assert np.isfinite(model.fit(kerasrec.batches(model, awkward()), verbose=0).history["loss"]).all()
    assert not np.array_equal(before[-1], keras.ops.convert_to_numpy(model.trainable_weights[-1]))


def test_a_forgotten_reader_stays_unknown_and_a_backbone_keeps_its_tokenizer():
    readers = stored("forgotten").features["user"]
    assert (bool(readers.row("U2")), bool(readers.row("stranger"))) == (False, True)
    assert stored("backbone").features["title"].pretrained
    assert not stored("naml").features["title"].pretrained


@pytest.mark.parametrize("name", ["lstur_ini", "nrms", "naml"])
def test_the_zoos_sequences_stay_packed(name, monkeypatch):
    monkeypatch.delattr(Packed, "padded")
    np.testing.assert_allclose(kerasrec.score(stored(name), awkward()), SCORES[name], atol=1e-4)


def test_what_cannot_be_translated_is_named():
    with pytest.raises(KerasrecError, match=r"'first' \(FirstInLane\).*history_spans"):
        stored("reads_lanes")


def test_a_file_from_jax_compiles_as_a_new_model_does_on_this_backend():
    assert stored("nrms").jit_compile == tiny("nrms").jit_compile
