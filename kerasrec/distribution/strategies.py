"""`DataParallel` on JAX, `MirroredStrategy` on TensorFlow, and `DistributedDataParallel` on torch."""

import os
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np

from kerasrec.distribution.replicas import Replicas
from kerasrec.distribution.twins import JaxTwin, TensorFlowTwin, TorchTwin


class JaxReplicas(Replicas):
    """Every device of every process that has called `connect`, or of this process alone."""

    def __init__(self) -> None:
        import jax

        self.count, self.processes, self.process_id = jax.device_count(), jax.process_count(), jax.process_index()
        self._distribution = keras.distribution.DataParallel(auto_shard_dataset=False)
        self.largest(0)  # opens the links now, since opening them waits only briefly for a busy process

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

    def _twin(self, model: keras.Model) -> keras.Model:
        return JaxTwin(model)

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

    def _twin(self, model: keras.Model) -> keras.Model:
        return TensorFlowTwin(model, self.count)


class TorchReplicas(Replicas):
    """The processes of `torchrun`, each with one device.

    While torch has a default process group, Keras wraps every model that it runs in a `DistributedDataParallel` that
    refuses frozen models and unused weights. Only the twin is to be distributed, so the group is held here instead.
    """

    def __init__(self) -> None:
        import torch

        if gpu := torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if gpu else "gloo")
        self.count = self.processes = torch.distributed.get_world_size()
        self.process_id = torch.distributed.get_rank()
        self._group, torch.distributed.group.WORLD = torch.distributed.group.WORLD, None

    def from_chief(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        tensors = [torch.tensor(array) for array in arrays]
        for tensor in tensors:
            torch.distributed.broadcast(tensor, group=self._group, group_src=0)
        return [tensor.numpy() for tensor in tensors]

    def largest(self, number: int) -> int:
        import torch

        tensor = torch.tensor(int(number))
        torch.distributed.all_reduce(tensor, torch.distributed.ReduceOp.MAX, self._group)
        return int(tensor)

    def _twin(self, model: keras.Model) -> keras.Model:
        return TorchTwin(model, self._group)

    def _part(self) -> None:
        import torch

        torch.distributed.group.WORLD = self._group
        torch.distributed.destroy_process_group()
