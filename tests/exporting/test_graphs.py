"""The exported graphs against `kerasrec.score`."""

import json

import numpy as np
import pytest

import kerasrec
from kerasrec import backend
from kerasrec.exporting import check, formats
from tests.support import awkward, scrambled, tiny

pytestmark = pytest.mark.skipif(backend.current() != "tensorflow", reason="TensorFlow makes the graphs")


def assert_matches(model, folder, **tolerance):
    """On the awkward log as one batch, and on its first impression alone, whose history array has no steps."""
    expected = kerasrec.score(model, awkward())
    for load in formats.RUNTIMES.values():
        run = load(folder)
        for log in awkward(), awkward().take(slice(1)):
            scores = check.exported_scores(model, run, log)
            np.testing.assert_allclose(scores, expected[: len(scores)], **{"atol": 1e-4, **tolerance})


@pytest.mark.parametrize("name", ["cne_sue", "live_ranker"])  # LSTUR is in test_command.py
def test_both_formats_give_the_keras_scores(name, tmp_path):
    model = scrambled(tiny(name))
    manifest = kerasrec.export(model, tmp_path)
    assert manifest == json.loads((tmp_path / "export.json").read_text())
    assert_matches(model, tmp_path)

    inputs = manifest["inputs"]["news_encoder"]
    encode = formats.open_onnx(tmp_path)
    no_steps, padding = (
        encode(
            "news_encoder", {key: np.full((1, steps)[: len(axes)], -1, dtype) for key, (dtype, axes) in inputs.items()}
        )
        for steps in (0, 3)
    )
    np.testing.assert_allclose(no_steps, padding, atol=1e-6, equal_nan=False)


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
