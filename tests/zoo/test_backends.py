"""Files from this backend, opened in a fresh process on another. The three backends make a ring."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import kerasrec
import kerasrec.zoo
from kerasrec import backend
from kerasrec.settings import MODELS
from kerasrec.training.feeding import epochs
from tests.support import awkward, clean, newsroom, scrambled, tiny

STEPPED = ("lstur_ini", "cne_sue")


def behaviour(folder):
    """Each saved model's scores, and its weights after a step on two packs, in which words and categories repeat."""
    results = {}
    for name in MODELS:
        model = keras.saving.load_model(Path(folder, f"{name}.keras"), safe_mode=True)
        results[name] = kerasrec.score(model, awkward())
        if name in STEPPED:
            # A large epsilon keeps the step proportional to the gradient, so that a wrong gradient shows.
            model.compile(keras.optimizers.Adam(0.1, epsilon=1e-3), model.loss)
            model.train_on_batch(*next(epochs(model, clean(), packs=2).epoch(0)))
            results[f"{name} stepped"] = np.concatenate([weight.ravel() for weight in model.get_weights()])
    return results


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in MODELS:
        masking = {"mask_rate": 0.0} if name == "lstur_ini" else {}
        scrambled(tiny(name, dropout=0.0, **masking)).save(folder / f"{name}.keras")
    return folder, behaviour(folder)


def test_another_backend_scores_and_steps_alike(saved):
    other = backend.BACKENDS[backend.BACKENDS.index(backend.current()) - 1]
    if not importlib.util.find_spec(other):
        pytest.skip(f"{other} is not installed")
    folder, expected = saved
    script = f"import sys, numpy; from {__name__} import behaviour; numpy.savez(sys.argv[2], **behaviour(sys.argv[1]))"
    command = [sys.executable, "-c", script, folder, folder / f"{other}.npz"]
    subprocess.run(command, env={**os.environ, "KERAS_BACKEND": other}, cwd=Path(__file__).parents[2], check=True)
    with np.load(folder / f"{other}.npz") as found:
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


@pytest.mark.skipif(backend.current() != "jax", reason="JAX reports its compilations")
def test_later_epochs_compile_nothing():
    import jax.monitoring

    model, compiled, counts = tiny("lstur_con"), [], []

    def listener(event, *_, **__):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    count = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: counts.append(len(compiled)))
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        callbacks = [kerasrec.RankingMetrics(newsroom().dev), count]
        model.fit(kerasrec.batches(model, newsroom().train), epochs=3, callbacks=callbacks, verbose=0)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert 0 < counts[0] == counts[2]
