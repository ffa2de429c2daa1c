"""The models that take a distributed step. Each wraps a copy of the caller's model.

Keras's loss is a mean over the real rows that it sees. JAX sees those of all replicas. On the other two, each replica's
mean is weighted by its share of the step's real rows. A loss from `add_loss` is computed for each replica's packs.
"""

import random
from typing import Any

import keras

from kerasrec.backend import Tensor
from kerasrec.distribution.replicas import training_state

Step = tuple[dict[str, Tensor], Tensor, Tensor]


class Twin(keras.Model):
    """Has the variables of `model`, in their order, and its loss and its kind of optimizer."""

    def __init__(self, model: keras.Model, **optimizer: Any) -> None:
        super().__init__(dtype="float32", autocast=False)
        state = random.getstate()
        random.seed(0)  # Keras draws its initializers' seeds here, and JAX wants the same start in every process
        self.copy = type(model).from_config(model.get_config())
        random.setstate(state)
        self.copy.loss = model.loss
        self.build()
        self.compile(type(model.optimizer).from_config(model.optimizer.get_config() | optimizer), model.loss)
        training_state(self)

    def build(self, input_shape: Any = None) -> None:
        """The copy comes built."""

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        return self.copy(inputs, training=training)

    def compute_output_spec(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        return self.copy.compute_output_spec(inputs)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        prepared = getattr(self.copy, "loss_inputs", lambda *same: same)(y, y_pred, sample_weight)
        return super().compute_loss(x, *prepared, training)

    def logs(self, loss: Tensor) -> dict[str, Tensor]:
        (mean,) = (metric for metric in self.metrics if metric.name == "loss")
        mean.update_state(loss)
        return {"loss": mean.result()}


class JaxTwin(Twin):
    """A loop over the packs would send every one to every device. Mapped over them, each visibly stays on its own."""

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        import jax

        groups = self.copy.trainable_variables, self.copy.non_trainable_variables
        values = [[variable.value for variable in group] for group in groups]

        def one(pack: dict[str, Tensor]) -> Any:
            return self.copy.stateless_call(*values, pack, training=training, return_losses=True)

        outputs, updates, losses = jax.vmap(one)(jax.tree.map(lambda array: array[:, None], inputs))
        for variable, update in zip(groups[1], updates, strict=True):  # such as dropout's seeds, equal in all packs
            variable.assign(update[0])
        if losses:  # they include the regularisers, which Keras adds to this model's losses itself
            penalties = [weight.regularizer(weight) for weight in self.trainable_weights if weight.regularizer]
            self.add_loss(sum(loss.sum() for loss in losses) / len(outputs) - sum(penalties))
        return outputs[:, 0]


class TensorFlowTwin(Twin):
    """The optimizer clips each replica's gradient, and then adds them up. To clip the sum instead, every replica hands
    it an equal part of the sum, and it clips at an equal part of the limit.
    """

    def __init__(self, model: keras.Model, replicas: int) -> None:
        limits = {name: getattr(model.optimizer, name) for name in ("global_clipnorm", "clipnorm", "clipvalue")}
        super().__init__(model, **{name: limit / replicas for name, limit in limits.items() if limit})
        self.replicas, self.clips = replicas, any(limits.values())

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        if training:
            return super().call(inputs, training)
        # Keras builds the loss on the mean of the replicas' inputs, whose ids are floats. It needs only the shape.
        specs = keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), inputs)
        return keras.ops.zeros(self.compute_output_spec(specs).shape)

    def train_step(self, step: Step) -> dict[str, Tensor]:
        import tensorflow as tf

        inputs, labels, weights = step
        all_reduce, rows = tf.distribute.get_replica_context().all_reduce, tf.reduce_sum(weights)
        share = self.replicas * rows / all_reduce("sum", rows)  # Keras has divided the loss by their number
        with tf.GradientTape() as tape:
            loss = share * self.compute_loss(inputs, labels, self(inputs, training=True), weights)
            scaled = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, self.trainable_weights)
        if self.clips:
            gradients = [g if g is None else all_reduce("mean", tf.convert_to_tensor(g)) for g in gradients]
        self.optimizer.apply(gradients, self.trainable_weights)
        return self.logs(all_reduce("sum", loss))


class TorchTwin(Twin):
    def __init__(self, model: keras.Model, group: Any) -> None:
        import torch

        super().__init__(model)
        # A static graph may have unused weights.
        parallel = torch.nn.parallel.DistributedDataParallel(self.copy, process_group=group, static_graph=True)
        # Keras would take a module for another layer, with weights of its own.
        self.group, self.in_parallel = group, parallel.__call__

    def train_step(self, step: Step) -> dict[str, Tensor]:
        import torch

        def total(value: Tensor) -> Tensor:
            value = value.detach().clone()
            torch.distributed.all_reduce(value, group=self.group)
            return value

        inputs, labels, weights = step
        share = weights.sum() / total(weights.sum())
        self.zero_grad()
        loss = share * self.compute_loss(inputs, labels, self.in_parallel(inputs, training=True), weights)
        self.optimizer.scale_loss(loss * self.group.size()).backward()  # the wrapper takes the mean of the gradients
        with torch.no_grad():
            self.optimizer.apply([weight.value.grad for weight in self.trainable_weights], self.trainable_weights)
        return self.logs(total(loss))
