"""A model's stages as two TensorFlow functions on plain padded arrays, whose axes may have any length."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import where_real
from kerasrec.models.encoding import stored
from kerasrec.models.ranker import Ranker

Tensors = dict[str, Tensor]
Signature = dict[str, tuple[str, tuple[str | int, ...]]]
"""The type and the axes of each input. An axis with a name may have any length."""

PADDING = -1
"""Follows the ids of a text or a list. It cannot be 0, which is the unknown id."""


def outputs(model: Ranker) -> dict[str, list[str]]:
    """What each graph gives: of the news encoder's further outputs, only those that are read."""
    stages = model.stages
    further = stages.of_articles(stages.user, stages.scorer) & (stages.news.outputs.keys() - {"news"})
    return {"news_encoder": ["vectors", *sorted(further)], "scorer": ["scores"]}


def signatures(model: Ranker) -> dict[str, Signature]:
    """What each graph takes: only what the model reads."""
    stages, news_encoder = model.stages, {}
    sequences = [name for name in stages.news.inputs if f"{name}_mask" in stages.news.inputs]
    for name, x in stages.news.inputs.items():
        if name.removesuffix("_mask") not in sequences or name in sequences:
            news_encoder[name] = x.dtype, ("articles", *([f"{name}_tokens"] if name in sequences else x.shape[1:]))

    width = stages.news.outputs["news"].shape[-1]
    scorer: Signature = {"candidates": ("float32", ("readers", "slots", width))}
    if stages.history_length:
        scorer |= {"history": ("float32", ("readers", "clicks", width)), "history_length": ("int32", ("readers",))}
    for name, x in stages.inputs.items():
        steps = {"history": ["clicks"], "candidates": ["slots"], "signals": ["slots"]}.get(name.split("_")[0], [])
        if name not in ("history_mask", "candidates_mask"):
            scorer[name] = x.dtype, ("readers", *steps, *x.shape[1 + len(steps) :])
    if stages.listwise:
        scorer["candidate_count"] = "int32", ("readers",)
    return {"news_encoder": news_encoder, "scorer": scorer}


def trace(model: Ranker) -> dict[str, Any]:
    """Both graphs as concrete functions."""

    def traced(name: str, compute: Callable[[Ranker, Tensors], Tensors]) -> Any:
        inputs = signatures(model)[name]
        specs = [
            tf.TensorSpec([None if isinstance(axis, str) else axis for axis in axes], dtype, key)
            for key, (dtype, axes) in inputs.items()
        ]

        def graph(*tensors: Tensor) -> Tensors:
            found = compute(model, {key: _at_least(x, 0, 1) for key, x in zip(inputs, tensors, strict=True)})
            return {key: found[key][: tf.shape(tensors[0])[0]] for key in outputs(model)[name]}

        return tf.function(graph, specs, autograph=False).get_concrete_function()

    return {"news_encoder": traced("news_encoder", _encode), "scorer": traced("scorer", _score)}


def _encode(model: Ranker, inputs: Tensors) -> Tensors:
    news, arrays = model.stages.news, dict(inputs)
    for name in inputs:
        if f"{name}_mask" in news.inputs:
            length = news.inputs[name].shape[1]
            ids = tf.ensure_shape(_at_least(inputs[name], 1, length, PADDING)[:, :length], (None, length))
            arrays |= {name: ops.maximum(ids, 0), f"{name}_mask": ids > PADDING}
    found = news.on_padded(arrays, training=False)
    return {"vectors" if name == "news" else name: ops.cast(x, stored(news.outputs[name])) for name, x in found.items()}


def _score(model: Ranker, inputs: Tensors) -> Tensors:
    signature, length, arrays = signatures(model)["scorer"], model.stages.history_length, dict(inputs)
    readers, slots = ops.shape(inputs["candidates"])[:2]
    counts = inputs["candidate_count"] if "candidate_count" in inputs else tf.fill([readers], slots)
    arrays["candidates_mask"] = tf.range(tf.maximum(slots, 1)) < counts[:, None]
    if length:  # the latest clicks move to the front
        stops = ops.clip(inputs["history_length"], 0, ops.shape(inputs["history"])[1])[:, None]
        steps = ops.maximum(stops - length, 0) + tf.range(length)
        arrays["history_mask"] = steps < stops
        steps = ops.where(steps < stops, steps, 0)
    for name, (_, axes) in signature.items():
        if "slots" in axes:
            arrays[name] = _zeroed(arrays["candidates_mask"], _at_least(inputs[name], 1, 1))
        elif "clicks" in axes:
            latest = tf.gather_nd(_at_least(inputs[name], 1, 1), steps[..., None], batch_dims=1)
            arrays[name] = _zeroed(arrays["history_mask"], latest)
    return {"scores": model.stages.on_padded(arrays, training=False)[:, :slots]}


def _zeroed(real: Tensor, values: Tensor) -> Tensor:
    return where_real(real, values, tf.zeros((), values.dtype))


def _at_least(values: Tensor, axis: int, length: int, fill: int = 0) -> Tensor:
    """Pads one axis at its end. The layers are thus never given an empty one, which runtimes treat differently."""
    missing = tf.maximum(length - tf.shape(values)[axis], 0)
    shape = [missing if other == axis else size for other, size in enumerate(ops.shape(values))]
    padded = tf.concat([values, tf.fill(shape, tf.cast(fill, values.dtype))], axis)
    return tf.ensure_shape(padded, values.shape)
