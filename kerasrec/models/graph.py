"""Reads and rewrites the graph of a functional model, by way of `clone_model`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import keras

from kerasrec.backend import Tensor
from kerasrec.layers import GetMask, SequenceLayer, WithMask
from kerasrec.layers.masks import NeverEmpty


@dataclass(frozen=True)
class Node:
    operation: keras.Operation
    arguments: tuple[tuple, dict[str, Any]]
    inputs: set[int]
    """The `id` of each tensor among the arguments."""
    outputs: list[Tensor]


class Graph:
    """A model's operations in the order in which they run, on symbolic `inputs` and `outputs` of its own."""

    def __init__(self, model: keras.Model) -> None:
        self.nodes: list[Node] = []

        def note(operation: keras.Operation, *arguments: Any, **options: Any) -> Any:
            outputs = operation(*arguments, **options)
            tensors = {id(x) for x in keras.tree.flatten([arguments, options]) if isinstance(x, keras.KerasTensor)}
            self.nodes.append(Node(operation, (arguments, options), tensors, keras.tree.flatten(outputs)))
            return outputs

        copy = rewritten(model, note)
        self.inputs, self.outputs = copy.input, copy.output

    def downstream(self, names: Collection[str], through: Callable[[Tensor], bool] = lambda _: True) -> list[Node]:
        """The nodes that read the named inputs, or what was made of them."""
        reached, nodes = {id(self.inputs[name]) for name in names if name in self.inputs}, []
        for node in self.nodes:
            if node.inputs & reached:
                nodes.append(node)
                reached |= {id(output) for output in node.outputs if through(output)}
        return nodes


def rewritten(model: keras.Model, call: Callable[..., Any]) -> keras.Model:
    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def is_ours(operation: keras.Operation) -> bool:
    return isinstance(operation, SequenceLayer) or type(operation).__module__.startswith("kerasrec.layers.")


def stage(inputs: dict[str, Tensor], outputs: Any, name: str, mended: bool = True) -> keras.Model:
    """A functional model on those of `inputs` that `outputs` need, in which other people's layers read no padding."""
    for tensor in inputs.values():
        keras.layers.Identity()(tensor)  # Keras refuses an input that nothing reads
    graph = Graph(keras.Model(inputs, outputs))
    read = {id(x) for x in keras.tree.flatten(graph.outputs)}.union(*(node.inputs for node in graph.nodes))
    model = keras.Model({key: inputs[key] for key in inputs if id(graph.inputs[key]) in read}, outputs, name=name)
    return rewritten(model, _mended) if mended and any(map(_needs_mending, model.layers)) else model


def _needs_mending(layer: keras.Operation) -> bool:
    takes_mask = "mask" in inspect.signature(layer.call).parameters and not isinstance(layer, keras.Model)
    return isinstance(layer, keras.Layer) and not is_ours(layer) and (takes_mask or _drops_mask(layer))


def _drops_mask(layer: keras.Operation) -> bool:
    return isinstance(layer, keras.layers.Conv1D) and layer.padding != "valid" and layer.strides == (1,)


def _mended(operation: keras.Operation, *arguments: Any, **options: Any) -> Any:
    """Carries the mask across stock convolutions and RNNs, and shows other layers an empty sequence as one step."""
    if not (_needs_mending(operation) and len(arguments) == 1 and len(getattr(arguments[0], "shape", ())) >= 3):
        return operation(*arguments, **options)
    if _drops_mask(operation):
        mask = GetMask()(arguments[0])
        values = keras.ops.where(mask[..., None], arguments[0], 0)
        return WithMask()([operation(values, **options), mask])
    if not isinstance(mask := options.get("mask"), keras.KerasTensor):
        mask = GetMask()(arguments[0])
    result = operation(*arguments, **{**options, "mask": NeverEmpty()(mask)})
    if getattr(operation, "return_sequences", isinstance(operation, keras.layers.TimeDistributed)):
        states, *last = keras.tree.flatten(result)  # Keras 3.16 has these layers drop the mask
        return keras.tree.pack_sequence_as(result, [WithMask(zero=False)([states, mask]), *last])
    return result
