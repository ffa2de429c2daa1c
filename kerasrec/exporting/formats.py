"""Writes the graphs in each format, and opens them again with that format's own runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
import tf2onnx

from kerasrec.exporting import graphs
from kerasrec.models.ranker import Ranker

Runner = Callable[[str, dict[str, np.ndarray]], dict[str, np.ndarray]]
"""Gives the outputs of the named graph for its inputs."""

OPSET = 18
SAVED_MODEL = "saved_model"
_MISSING = {
    "Erfc": ("Sub", ("Erf", "x"), "1y"),  # in a transformer's GELU
    "Log1p": ("Log", ("Add", "1x"), "y"),
    "Expm1": ("Sub", ("Exp", "x"), "y1"),
}
"""What ONNX lacks, as an outer operation, the inner one that gives `y`, and the outer one's operands."""


def write(model: Ranker, folder: Path) -> None:
    traces = graphs.trace(model)
    module = tf.Module()  # given the Keras models, TensorFlow would also trace and save their functions on packs
    module.weights = [variable for trace in traces.values() for variable in trace.variables]
    tf.saved_model.save(module, str(folder / SAVED_MODEL), traces)
    for name, signature in graphs.signatures(model).items():
        onnx.save(_to_onnx(name, traces[name], signature), folder / f"{name}.onnx")


def open_onnx(folder: Path) -> Runner:
    sessions = {
        path.stem: onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        for path in folder.glob("*.onnx")
    }

    def run(name: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip((x.name for x in sessions[name].get_outputs()), sessions[name].run(None, inputs), strict=True))

    return run


def open_saved_model(folder: Path) -> Runner:
    loaded = tf.saved_model.load(str(folder / SAVED_MODEL))
    return lambda name, inputs: {key: x.numpy() for key, x in loaded.signatures[name](**inputs).items()}


RUNTIMES = {"onnx": open_onnx, SAVED_MODEL: open_saved_model}


def _to_onnx(name: str, trace: Any, signature: graphs.Signature) -> onnx.ModelProto:
    """`tf2onnx.convert.from_function` less the optimizers that take most of its time. A runtime has its own."""
    inputs = [tensor.name for tensor in trace.inputs[: len(signature)]]
    outputs = {tensor.name: key for tensor, key in zip(trace.outputs, sorted(trace.structured_outputs), strict=True)}
    outputs = dict(sorted(outputs.items(), key=lambda item: item[1] != "vectors"))  # the vectors come first
    frozen = tf2onnx.tf_loader.from_function(trace, inputs, list(outputs))
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        converted = tf2onnx.tfonnx.process_tf_graph(
            graph,
            opset=OPSET,
            input_names=inputs,
            output_names=list(outputs),
            tensors_to_rename={**dict(zip(inputs, signature, strict=True)), **outputs},
            custom_op_handlers={name: (_rewrite, []) for name in _MISSING},
        )
    tidy = {
        "remove_identity": tf2onnx.optimizer.IdentityOptimizer,  # a converted loop is invalid without it
        "merge_duplication": tf2onnx.optimizer.MergeDuplicatedNodesOptimizer,  # or a shared table is stored twice
    }
    model = tf2onnx.optimizer.optimize_graph(converted, False, tidy).make_model(name, graph_name=name)
    for value in model.graph.input:
        for dimension, axis in zip(value.type.tensor_type.shape.dim, signature[value.name][1], strict=True):
            if isinstance(axis, str):
                dimension.dim_param = axis
    return model


def _rewrite(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    outer, inner, outer_operands = _MISSING[node.type]
    one = graph.make_const(f"{name}_one", np.array(1, np.float32)).output[0]
    operands = {"1": one, "x": node.input[0]}
    operands["y"] = graph.make_node(inner[0], [operands[key] for key in inner[1]]).output[0]
    node.type = outer
    graph.replace_inputs(node, [operands[key] for key in outer_operands])
