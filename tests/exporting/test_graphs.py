"""The exported graphs against `kerasrec.score`."""

import json

import numpy as np
import pytest

import kerasrec
from kerasrec import backend
from kerasrec.exporting import bundle, check, formats, graphs
from tests.serving.own_models import OWN, enriched
from tests.support import awkward, scrambled, tiny

pytestmark = pytest.mark.skipif(backend.current() != "tensorflow", reason="TensorFlow makes the graphs")


RELEASED = {
    "cne_sue": "title abstract category subcategory candidates history history_length history_category",
    "live_ranker": "title category subcategory candidates history history_length signals candidate_count",
    "lstur_ini": "title category subcategory candidates history history_length user",
    "lstur_con": "title category subcategory candidates history history_length user",
    "naml": "title abstract category subcategory candidates history history_length",
    "nrms": "title candidates history history_length",
}


def assert_matches(model, folder):
    """On the awkward log as one batch, on its first impression alone, whose history has no steps, and on nothing."""
    whole = enriched(awkward())
    expected = kerasrec.score(model, whole)
    for load in formats.RUNTIMES.values():
        run = load(folder)
        for log in whole, whole.take(slice(1)):
            scores = check.exported_scores(model, run, log)
            np.testing.assert_allclose(scores, expected[: len(scores)], atol=1e-4)
        no_steps, padding = (run("news_encoder", filled(model, "news_encoder", 1, n, -1)) for n in (0, 3))
        np.testing.assert_allclose(no_steps["vectors"], padding["vectors"], atol=1e-6, equal_nan=False)
        assert len(run("news_encoder", filled(model, "news_encoder", 0, 0, 0))["vectors"]) == 0
        for shape in (0, 0), (0, 2), (2, 0):
            assert run("scorer", filled(model, "scorer", *shape, 0))["scores"].shape == shape


def filled(model, graph, rows, steps, value):
    return {
        name: np.full([rows, *(steps if isinstance(axis, str) else axis for axis in axes[1:])], value, dtype)
        for name, (dtype, axes) in graphs.signatures(model)[graph].items()
    }


@pytest.mark.parametrize("name", RELEASED)
def test_the_released_inputs_and_outputs_stay(name):
    model = tiny(name)
    assert {key for inputs in graphs.signatures(model).values() for key in inputs} == set(RELEASED[name].split())
    assert graphs.outputs(model) == {"news_encoder": ["vectors"], "scorer": ["scores"]}


@pytest.mark.parametrize("name", ["cne_sue", "live_ranker", *OWN])  # LSTUR is in test_command.py
def test_both_formats_give_the_keras_scores(name, tmp_path, monkeypatch):
    if name == "columns":  # it has a layer of its own, which a child process must import
        monkeypatch.setattr(bundle, "_on_tensorflows_cpu", lambda: False)
    model = OWN[name]() if name in OWN else scrambled(tiny(name))
    manifest = kerasrec.export(model, tmp_path)
    assert manifest == json.loads((tmp_path / "export.json").read_text())
    assert_matches(model, tmp_path)


def test_a_transformer_exports(tiny_backbone, tmp_path):
    from kerasrec import zoo

    model = scrambled(zoo.nrms(awkward(), backbone=tiny_backbone, heads=2, attention_dim=5))
    kerasrec.export(model, tmp_path)
    assert_matches(model, tmp_path)


def test_mixed_precision_exports_in_single_precision(tmp_path):
    import keras

    single = scrambled(tiny("naml"))
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = tiny("naml")
    finally:
        keras.config.set_dtype_policy("float32")
    mixed.set_weights(single.get_weights())
    kerasrec.export(mixed, tmp_path)
    assert_matches(single, tmp_path)
    assert mixed.news_encoder.output.dtype == "bfloat16"
