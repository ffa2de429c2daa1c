import keras
import numpy as np
import pytest

import kerasrec
from kerasrec.training.callbacks import KeepBest
from kerasrec.training.state import RunState
from tests.support import clean, tiny


@pytest.fixture(scope="module")
def model():
    return tiny("naml")


def fit(model, *callbacks, poison=None):
    """Trains from new weights, and returns the weights after each epoch. Those of epoch `poison` start as NaN."""
    snapshots = []

    def start(epoch, logs):
        if epoch + 1 == poison:
            model.set_weights([weight * np.nan for weight in model.get_weights()])

    model.set_weights(tiny("naml").get_weights())
    model.compile("adam")
    spy = keras.callbacks.LambdaCallback(start, lambda *_: snapshots.append(model.get_weights()[0]))
    model.fit(kerasrec.batches(model, clean()), epochs=6, callbacks=[spy, *callbacks], verbose=0)
    return snapshots


def reporting(aucs):
    return keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(val_auc=aucs[epoch]))


def test_the_best_epoch_is_kept(model):
    state = RunState()
    snapshots = fit(model, reporting([0.6, 0.7, 0.65, 0.7, 0.9, 0.9]), KeepBest(state, patience=2))
    assert (len(snapshots), state.best_epoch, state.stopped) == (4, 2, True)
    assert not np.array_equal(snapshots[1], snapshots[3])
    np.testing.assert_array_equal(state.best_weights[0], snapshots[1])


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_weights(model):
    state = RunState()
    snapshots = fit(model, kerasrec.RankingMetrics(clean()), KeepBest(state, patience=5), poison=2)
    assert (len(snapshots), state.diverged) == (2, True)
    np.testing.assert_array_equal(state.best_weights[0], snapshots[0])


def test_stock_early_stopping_reads_the_ranking_metrics(model):
    stopping = keras.callbacks.EarlyStopping("val_auc", min_delta=1, patience=1)
    assert len(fit(model, stopping, kerasrec.RankingMetrics(clean()))) == 2
    assert stopping.mode == "max"
    assert model.history.history["val_auc"][-1] == kerasrec.evaluate(model, clean())["auc"]


def test_compile_keeps_the_loss_and_refuses_one_on_probabilities(model):
    model.compile("sgd")
    assert (model.loss.from_logits, model.loss.reduction) == (True, "mean_with_sample_weight")
    for loss in "categorical_crossentropy", "binary_crossentropy", keras.losses.CategoricalCrossentropy():
        with pytest.raises(kerasrec.KerasrecError, match="logits"):
            model.compile("sgd", loss)
    model.compile("sgd", "categorical_hinge")
    assert model.loss == "categorical_hinge"


def test_fit_explains_that_a_log_is_not_a_dataset(model):
    with pytest.raises(kerasrec.KerasrecError, match=r"kerasrec\.batches"):
        model.fit(clean())
