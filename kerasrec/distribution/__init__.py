"""Data-parallel training on each backend's own strategy. Importing this package imports no framework."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kerasrec import backend
from kerasrec.errors import KerasrecError
from kerasrec.settings import Checked, option

if TYPE_CHECKING:
    from kerasrec.distribution.replicas import Replicas

_TORCHRUN = "torchrun --nproc_per_node=gpu -m kerasrec train --backend=torch ..."


@dataclass(frozen=True)
class Cluster(Checked):
    """Where a run trains."""

    distribute: bool | None = option(
        None,
        "Train on every device, logical CPU devices too. The default is every GPU, or every process of torchrun. "
        "--nodistribute keeps to one device.",
    )
    coordinator: str = option("", "JAX on several hosts: the HOST:PORT at which process 0 listens.")
    processes: int = option(1, "JAX on several hosts: the number of processes.", 1)
    process_id: int = option(0, "JAX on several hosts: this process's number, from 0.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.coordinator) != (self.processes > 1) or self.process_id >= self.processes:
            raise KerasrecError("Several hosts need --coordinator, --processes of 2 or more, and a lower --process_id.")
        if self.coordinator and not self.coordinator.rpartition(":")[2].isdecimal():
            raise KerasrecError(f"--coordinator must have the form HOST:PORT, but is {self.coordinator!r}.")

    @property
    def has_peers(self) -> bool:
        """Whether other processes take part."""
        return bool(self.coordinator) or _launched()

    def join(self) -> Replicas:
        """Waits for the other processes, if there are any."""
        from kerasrec.distribution.replicas import Replicas
        from kerasrec.distribution.strategies import JaxReplicas, TensorFlowReplicas, TorchReplicas

        name, launched = backend.current(), _launched()
        self._check(name, launched)
        if launched:
            return TorchReplicas()
        if self.coordinator:
            JaxReplicas.connect(self.coordinator, self.processes, self.process_id)
            return JaxReplicas()
        if self.distribute is False or name == "torch":
            return Replicas()
        strategy = JaxReplicas if name == "jax" else TensorFlowReplicas
        return strategy() if len(strategy.devices(cpus=bool(self.distribute))) > 1 else Replicas()

    def _check(self, name: str, launched: bool) -> None:
        if self.distribute is False and (launched or self.coordinator):
            raise KerasrecError("--nodistribute cannot run as several processes. Start one, with no launcher.")
        if name == "tensorflow" and (launched or self.coordinator):
            raise KerasrecError(
                "Keras cannot train on TensorFlow across processes. Start one process, which uses every GPU of its "
                "machine, or use --backend=jax with --coordinator, or --backend=torch under torchrun."
            )
        if name == "jax" and launched:
            raise KerasrecError("torchrun needs --backend=torch. JAX needs no launcher, and --coordinator joins hosts.")
        if name == "torch" and (self.coordinator or (self.distribute and "LOCAL_RANK" not in os.environ)):
            raise KerasrecError(f"torch trains with a process for each device. Start them with: {_TORCHRUN}")


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ


def distribute(coordinator: str = "", processes: int = 1, process_id: int = 0) -> Replicas:
    """Every device that the backend can train on. Call it before anything else uses Keras.

    The arguments join JAX processes on several hosts. torch takes its processes from `torchrun`.

    Example:
        >>> with kerasrec.distribute() as replicas:
        ...     model = lstur_con(data.train)
        ...     dataset = kerasrec.batches(model, data.train, replicas=replicas)
        ...     history = replicas.fit(model, dataset, epochs=3, verbose=0)
    """
    return Cluster(True, coordinator, processes, process_id).join()
