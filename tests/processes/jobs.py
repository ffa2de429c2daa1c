"""What the tests run in other processes. Under torchrun, `-m tests.processes.jobs FILE` runs `fit_together`."""

import os
import random
import signal
import sys
import threading
from pathlib import Path

import keras
import numpy as np

import kerasrec
from kerasrec import backend
from kerasrec.cli.main import main
from tests.support import clean, newsroom, scrambled, tiny

COMPARED = {"lstur_con": {"mask_rate": 0.0}, "cne_sue": {"clip_norm": 0.5, "gcn_depth": 1, "abstract_length": 8}}


def fit(replicas):
    """Each model's weights, losses and validation AUC after two epochs of steps on two packs."""
    backend.reuse_compiled_code()
    results, log = {}, newsroom().train.take(slice(60))
    for name, settings in COMPARED.items():
        # Each process starts from weights of its own, which the chief's must replace.
        model = scrambled(tiny(name, log, dropout=0.0, batch_size=16, **settings), seed=replicas.process_id)
        # A large epsilon keeps the step proportional to the gradient, so that a wrong scale shows.
        model.compile(keras.optimizers.Adam(0.1, epsilon=0.1, global_clipnorm=settings.get("clip_norm")), model.loss)
        dataset = kerasrec.batches(model, log, packs=2, replicas=replicas).take(3).map(_uneven).cache()
        list(dataset)  # so that the epoch does not depend on how often Keras starts the dataset
        callbacks = [kerasrec.RankingMetrics(log)] if name == "lstur_con" else []
        history = replicas.fit(model, dataset, epochs=2, callbacks=callbacks, verbose=0).history
        results[name] = np.concatenate([*(weight.ravel() for weight in model.get_weights()), *history.values()])
    return {**results, "added_losses": _with_added_losses(replicas)}


@keras.saving.register_keras_serializable("jobs")
class Penalty(keras.layers.Layer):
    def call(self, scores):
        self.add_loss(keras.ops.mean(scores**2))
        return scores


def _with_added_losses(replicas):
    """A stock model with a regulariser and a loss of its own."""
    import tensorflow as tf

    inputs, rng = {"rows": keras.Input((4, 3), name="rows")}, np.random.default_rng(0)
    scores = Penalty()(keras.layers.Dense(2, kernel_regularizer=keras.regularizers.L2(0.1))(inputs["rows"]))
    model = scrambled(keras.Model(inputs, scores))
    model.compile(keras.optimizers.SGD(0.1), keras.losses.MeanSquaredError(reduction="mean_with_sample_weight"))
    rows, labels = (rng.normal(size=(2, 4, width)).astype("float32")[list(replicas.streams(2))] for width in (3, 2))
    dataset = tf.data.Dataset.from_tensors(({"rows": rows}, labels, np.ones(rows.shape[:2], "float32")))
    history = replicas.fit(model, dataset, epochs=2, shuffle=False, verbose=0).history
    return np.concatenate([*(weight.ravel() for weight in model.get_weights()), history["loss"]])


def _uneven(inputs, labels, weights):
    """Drops the rows whose click has an odd number, so that packs differ in their count of real rows."""
    import tensorflow as tf

    return inputs, labels, weights * tf.cast(inputs["candidates"][..., 0] % 2 == 0, weights.dtype)


def fit_together(path, **cluster):
    with kerasrec.distribute(**cluster) as replicas:
        assert replicas.count == 2
        if replicas.is_chief:  # a model can be used by one process alone, even a frozen one
            kerasrec.score(tiny("naml", freeze_news=True), clean())
        results = fit(replicas)
    if replicas.is_chief:
        np.savez(path, **results)


def fit_on_two_devices(path):
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_num_cpu_devices", 2)
    else:
        import tensorflow as tf

        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    fit_together(path)


def command(arguments, fate=None, saves=0):
    """Runs the command, and meets `fate` at the checkpoint after `saves` others."""
    savez, done = np.savez, []

    def fated(path, **arrays):
        savez(path, **arrays)
        done.append(path)
        if len(done) == saves + 1 and fate == "killed while writing":
            os.truncate(path, random.randrange(path.stat().st_size))
            os.kill(os.getpid(), signal.SIGKILL)
        if len(done) == saves + 1 and fate == "killed soon after":
            threading.Timer(random.uniform(0, 0.02), os.kill, (os.getpid(), signal.SIGKILL)).start()

    np.savez = fated
    sys.exit(main(arguments))


def command_until(arguments, number, step):
    """Runs the command, and sends itself signal `number` after that step of the second epoch."""
    from kerasrec.training.callbacks import KeepPlace

    count = KeepPlace.on_train_batch_end

    def counted(self, batch, logs):
        count(self, batch, logs)
        if (self.state.epoch, self.state.step) == (1, step):
            os.kill(os.getpid(), number)

    KeepPlace.on_train_batch_end = counted
    command(arguments)


def logged(job, output, environment, arguments, options):
    """Runs a job as a program would: with its own environment and output, and with its exit handlers."""
    import atexit

    os.environ.update(environment)
    with Path(output).open("w") as file:
        for stream in 1, 2:
            os.dup2(file.fileno(), stream)
    try:
        job(*arguments, **options)
    except SystemExit:
        atexit._run_exitfuncs()
        raise


if __name__ == "__main__":
    fit_together(sys.argv[1])
