"""Runs a stage's graph on packed sequences, for as long as its layers give the same result as on padded ones."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import keras
from keras import layers, ops

from kerasrec.backend import Tensor
from kerasrec.layers import HierarchicalClusterGCN, MaskedGRU, UnitLength, WithMask
from kerasrec.layers.functions import matrix
from kerasrec.layers.lookup import Lookup
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.layers.sequences import SequenceLayer
from kerasrec.models.graph import Graph
from kerasrec.models.packed import Layout, Packed

Tensors = dict[str, Tensor]

_STEPWISE = (Lookup, UnitLength, layers.Dense, layers.Activation, layers.ReLU, layers.Rescaling)
_MERGING = (layers.Add, layers.Multiply, layers.Concatenate)


def is_stepwise(operation: keras.Operation) -> bool:
    """Whether a layer treats each step of a sequence apart from the others."""
    plain = getattr(operation, "axis", -1) == -1 and getattr(operation, "noise_shape", None) is None
    return type(operation) in (*_STEPWISE, *_MERGING, layers.Dropout) and plain


class Stage:
    """A functional model whose output is one tensor, which gets the name `main`, or a dict."""

    def __init__(self, model: keras.Model, main: str) -> None:
        self.model, self.main, self.graph, self._with_mask = model, main, Graph(model), WithMask(False, autocast=False)
        self.inputs, self.outputs = model.input, self.named(model.output)

    def named(self, outputs: Any) -> Tensors:
        return dict(outputs) if isinstance(outputs, Mapping) else {self.main: outputs}

    def on_padded(self, offered: Tensors, training: bool) -> Tensors:
        outputs = self.named(self.model({name: offered[name] for name in self.inputs}, training=training))
        return {name: ops.copy(x) for name, x in outputs.items()}  # without a Keras mask, which is an output itself

    def run(self, offered: Mapping[str, Any], training: bool) -> Tensors:
        """As `on_padded`, where a sequence may be `Packed`."""
        values = {id(tensor): offered[name] for name, tensor in self.graph.inputs.items()}
        padded: dict[Packed, Tensor] = {}

        def unpacked(value: Any) -> Any:
            if isinstance(value, Packed) and value not in padded:
                padded[value] = self._with_mask([value.padded(), value.mask])
            return padded[value] if isinstance(value, Packed) else value

        for node in self.graph.nodes:
            arguments, options = keras.tree.map_structure(lambda x: values.get(id(x), x), node.arguments)
            if isinstance(node.operation, keras.Layer):
                options = {**options, "training": training}
            result = _on_packed(node.operation, arguments, options, offered)
            if result is None:
                arguments, options = keras.tree.map_structure(unpacked, (arguments, options))
                result = node.operation(*arguments, **options)
            values.update(zip(map(id, node.outputs), keras.tree.flatten(result), strict=True))
        return self.named(keras.tree.map_structure(lambda x: unpacked(values[id(x)]), self.graph.outputs))

    def on_articles(self, pack: Tensors, training: bool) -> Tensors:
        """A news encoder's outputs for a pack's articles."""
        offered: dict[str, Any] = dict(pack)
        for name, tensor in self.inputs.items():
            if f"{name}.items" in pack:
                offered[name] = sequences(pack, name, pack[name], tensor.shape[1])
                offered[f"{name}_mask"] = offered[name].mask
        for name in self.inputs:  # what has a value for each word of a text shares the text's layout
            if (text := name.partition("_along_")[2]) in self.inputs and f"{name}_mask" not in self.inputs:
                offered[name] = Packed(offered[text].layout, pack[name], pack[f"{name}.items"])
        return self.run(offered, training)

    @cached_property
    def encoder(self) -> keras.Model:
        """`on_articles` as a model, which Keras can compile."""
        return Compiled(self.on_articles, self.model)


class Compiled(keras.Model):
    """A function of a pack that uses the weights of some models."""

    def __init__(self, function: Callable[[Tensors, bool], Any], *parts: keras.Model) -> None:
        super().__init__(autocast=False)
        self.function, self.parts = function, list(parts)
        self.build(None)

    def build(self, inputs_shape: Any) -> None:
        """The parts come built."""

    def call(self, pack: Tensors, training: bool = False) -> Any:
        return self.function(pack, training)


def sequences(pack: Tensors, name: str, table: Tensor, length: int) -> Packed:
    return Packed(Layout(pack[f"{name}.segments"], pack[f"{name}.spans"], length), table, pack[f"{name}.items"])


def _on_packed(operation: Any, arguments: tuple, options: dict[str, Any], offered: Mapping[str, Any]) -> Any:
    """The operation's result on packed sequences, or `None` if it needs them padded."""
    first, *others = keras.tree.flatten(arguments) or [None]
    if not isinstance(first, Packed) or options.get("return_attention_scores"):
        return None
    mask, training = keras.tree.flatten(options.get("mask"))[0], options.get("training", False)
    if mask is not None and mask is not first.mask:
        return None
    if isinstance(operation, WithMask) and operation.zero and others[0] is first.mask:
        return first.with_table(ops.cast(first.table, operation.compute_dtype))
    if isinstance(operation, MaskedGRU) and (projected := offered.get(f"{operation.name}.projected")) is not None:
        table, *initial = (ops.cast(x, operation.compute_dtype) for x in (projected, *others))
        return operation.recur(first.with_table(table), *initial, training=training)
    if isinstance(operation, SequenceLayer):
        return operation([first.table, *others] if others else first.table, packed=first, training=training)
    if isinstance(operation, HierarchicalClusterGCN):  # it works on clusters, and what follows it on steps again
        return first.from_padded(operation([first.padded(), *others], mask=first.mask, training=training))
    if isinstance(operation, SentenceEncoder):  # padding is dear here, so it ends where the lanes do
        steps = ops.shape(first.layout.segments)[1]
        return operation(first.padded()[:, :steps], first.mask[:, :steps], training=training)
    if not is_stepwise(operation) or any(getattr(other, "layout", None) is not first.layout for other in others):
        return None
    if isinstance(operation, layers.Dropout) and first.items is None:
        # A sequence lies within one lane, so with one mask for all lanes each still gets ordinary dropout.
        kept = operation(ops.ones_like(first.values[0]), training=training)
        return Packed(first.layout, matrix(first.values * kept), fill=first.fill) if training else first
    fills = [ops.zeros_like(x.table[:1]) if x.fill is None else x.fill for x in (first, *others)]
    if isinstance(operation, _MERGING):
        fill = None if isinstance(operation, layers.Multiply) else operation(fills)  # that one heeds the mask
        return Packed(first.layout, operation([matrix(x.values) for x in (first, *others)]), fill=fill)
    fill = first.fill if isinstance(operation, layers.Dropout) else operation(fills[0])
    return first.with_table(operation(first.table, training=training), fill)
