"""The three engines: `DataParallel` on JAX, `MirroredStrategy` on TensorFlow, `DistributedDataParallel` on torch.

Keras's loss is a mean over the real rows that it sees. JAX sees those of all replicas. On the other two, each replica's
mean is weighted by its share of the step's real rows.
"""

import os
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np

from kerasrec.backend import Tensor
from kerasrec.distribution.replicas import Replicas

Step = tuple[dict[str, Tensor], Tensor, Tensor]


class JaxReplicas(Replicas):
    """Every device of every process that has called `connect`, or of this process alone."""

    def __init__(self) -> None:
        import jax

        self.count, self.processes, self.process_id = jax.device_count(), jax.process_count(), jax.process_index()
        self._distribution = keras.distribution.DataParallel(auto_shard_dataset=False)

    @staticmethod
    def devices(cpus: bool) -> list[Any]:
        import jax

        return jax.devices() if cpus or jax.default_backend() != "cpu" else []

    @staticmethod
    def connect(coordinator: str, processes: int, process_id: int) -> None:
        import jax

        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        loopback = coordinator.startswith(("127.", "localhost:", "[::1]"))
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if loopback else None,  # JAX's default is every interface
        )

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        from jax.experimental import multihost_utils

        return multihost_utils.broadcast_one_to_all(arrays) if self.processes > 1 else arrays

    def largest(self, number: int) -> int:
        from jax.experimental import multihost_utils

        return int(multihost_utils.process_allgather(np.int32(number)).max()) if self.processes > 1 else number

    def _scope(self) -> AbstractContextManager[Any]:
        return self._distribution.scope()

    def _connect(self, twin: keras.Model) -> None:
        import jax

        # The layers index the rows of all packs as one table, for which XLA would send every activation to every
        # device. Mapped over the packs, each index visibly stays in its own.
        call = twin.call

        def by_pack(inputs: dict[str, Tensor], **options: Any) -> Tensor:
            return jax.vmap(lambda pack: call(pack, **options))(jax.tree.map(lambda array: array[:, None], inputs))[
                :, 0
            ]

        twin.call = by_pack

    def _fit(self, twin: keras.Model, dataset: Any, **options: Any) -> None:
        with self._scope():
            twin.fit(dataset, **options)

    def _part(self) -> None:
        import jax

        jax.distributed.shutdown()


class TensorFlowReplicas(Replicas):
    """Every GPU of this machine, or else every logical CPU device."""

    def __init__(self) -> None:
        import tensorflow as tf

        self._strategy = tf.distribute.MirroredStrategy(self.devices(cpus=True))
        self.count = self._strategy.num_replicas_in_sync

    @staticmethod
    def devices(cpus: bool) -> list[Any]:
        import tensorflow as tf

        return tf.config.list_logical_devices("GPU") or (tf.config.list_logical_devices("CPU") if cpus else [])

    def _scope(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def _connect(self, twin: keras.Model) -> None:
        import tensorflow as tf

        # The optimizer clips each replica's gradient, and then adds them up. To clip the sum instead, every replica
        # hands it an equal part of the sum, and it clips at an equal part of the limit.
        limits = [name for name in ("global_clipnorm", "clipnorm", "clipvalue") if getattr(twin.optimizer, name)]
        for name in limits:
            setattr(twin.optimizer, name, getattr(twin.optimizer, name) / self.count)

        def train_step(step: Step) -> dict[str, Tensor]:
            inputs, labels, weights = step
            all_reduce, rows = tf.distribute.get_replica_context().all_reduce, tf.reduce_sum(weights)
            share = self.count * rows / all_reduce("sum", rows)  # Keras has divided the loss by the count
            with tf.GradientTape() as tape:
                loss = share * twin.compute_loss(inputs, labels, twin(inputs, training=True), weights)
                scaled = twin.optimizer.scale_loss(loss)
            gradients = tape.gradient(scaled, twin.trainable_weights)
            if limits:
                gradients = [g if g is None else all_reduce("mean", tf.convert_to_tensor(g)) for g in gradients]
            twin.optimizer.apply(gradients, twin.trainable_weights)
            return _logs(twin, all_reduce("sum", loss))

        twin.train_step = train_step


class TorchReplicas(Replicas):
    """The processes of `torchrun`, each with one device."""

    def __init__(self) -> None:
        import torch

        if gpu := torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if gpu else "gloo")
        self.count = self.processes = torch.distributed.get_world_size()
        self.process_id = torch.distributed.get_rank()

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        tensors = [torch.tensor(array) for array in arrays]
        for tensor in tensors:
            torch.distributed.broadcast(tensor, 0)
        return [tensor.numpy() for tensor in tensors]

    def largest(self, number: int) -> int:
        import torch

        tensor = torch.tensor(int(number))
        torch.distributed.all_reduce(tensor, torch.distributed.ReduceOp.MAX)
        return int(tensor)

    def _connect(self, twin: keras.Model) -> None:
        import torch

        parallel = torch.nn.parallel.DistributedDataParallel(twin, static_graph=True)  # which allows unused weights

        def total(value: Tensor) -> Tensor:
            value = value.detach().clone()
            torch.distributed.all_reduce(value)
            return value

        def train_step(step: Step) -> dict[str, Tensor]:
            inputs, labels, weights = step
            share = weights.sum() / total(weights.sum())
            twin.zero_grad()
            loss = share * twin.compute_loss(inputs, labels, parallel(inputs, training=True), weights)
            twin.optimizer.scale_loss(loss * self.count).backward()  # the wrapper takes the mean of the gradients
            with torch.no_grad():
                twin.optimizer.apply([weight.value.grad for weight in twin.trainable_weights], twin.trainable_weights)
            return _logs(twin, total(loss))

        twin.train_step = train_step

    def _part(self) -> None:
        import torch

        torch.distributed.destroy_process_group()


def _logs(twin: keras.Model, loss: Tensor) -> dict[str, Tensor]:
    (mean,) = (metric for metric in twin.metrics if metric.name == "loss")
    mean.update_state(loss)
    return {"loss": mean.result()}
