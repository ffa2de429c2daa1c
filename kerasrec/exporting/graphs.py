"""A model's two halves as TensorFlow functions on plain padded arrays.

Each function makes the simplest packs there are, one per article or per reader, and calls the model's own sub-model.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers import packed
from kerasrec.models.ranker import Ranker

Tensors = dict[str, Tensor]
Signature = dict[str, tuple[str, tuple[str | int, ...]]]
"""The type and the axes of each input. An axis with a name may have any length."""

PADDING = -1
"""Follows a text's token ids. It cannot be 0, which is the unknown word."""
OUTPUTS = {"news_encoder": "vectors", "scorer": "scores"}


def signatures(model: Ranker) -> dict[str, Signature]:
    """What each graph takes: only what the model reads."""
    reads = model.scorer.input
    width = reads["news"].shape[-1]
    labels = [name for name in ("category", "subcategory") if name in model.news_encoder.input]
    news_encoder: Signature = {
        **{name: ("int32", ("articles", f"{name}_tokens")) for name in model.lexicon.lengths},
        **dict.fromkeys(labels, ("int32", ("articles",))),
    }
    scorer: Signature = {"candidates": ("float32", ("readers", "slots", width))}
    if "history_items" in reads:
        scorer["history"] = "float32", ("readers", "clicks", width)
        scorer["history_length"] = "int32", ("readers",)
    if "cluster_places" in reads:
        scorer["history_category"] = "int32", ("readers", "clicks")
    if "users" in reads:
        scorer["user"] = "int32", ("readers",)
    if "signals" in reads:
        scorer["signals"] = "float32", ("readers", "slots", reads["signals"].shape[-1])
        scorer["candidate_count"] = "int32", ("readers",)
    return {"news_encoder": news_encoder, "scorer": scorer}


def trace(model: Ranker) -> dict[str, Any]:
    """Both graphs as concrete functions."""

    def traced(name: str, compute: Callable[[Ranker, Tensors], Tensor]) -> Any:
        inputs = signatures(model)[name]
        specs = [
            tf.TensorSpec([None if isinstance(axis, str) else axis for axis in axes], dtype, key)
            for key, (dtype, axes) in inputs.items()
        ]

        def graph(*tensors: Tensor) -> Tensors:
            return {OUTPUTS[name]: compute(model, dict(zip(inputs, tensors, strict=True)))}

        return tf.function(graph, specs, autograph=False).get_concrete_function()

    return {"news_encoder": traced("news_encoder", _encode), "scorer": traced("scorer", _score)}


def _encode(model: Ranker, inputs: Tensors) -> Tensor:
    pack = {name: inputs[name][:, None] for name in inputs if name not in model.lexicon.lengths}
    for name, most in model.lexicon.lengths.items():
        ids = _at_least_one_step(inputs[name][:, :most], PADDING)
        length = ops.sum(ops.cast(ids > PADDING, "int32"), axis=1)
        pack |= {f"{name}_words": ops.maximum(ids, 0), **_one_lane(name, ids, ops.zeros_like(length), length)}
    return model.news_encoder({name: pack[name] for name in model.news_encoder.input}, training=False)[:, 0]


def _score(model: Ranker, inputs: Tensors) -> Tensor:
    news = inputs["candidates"]
    candidates = _positions(news)
    zeros = ops.zeros((ops.shape(news)[0], 1), "int32")
    pack = {"readers": zeros, "lists": zeros}
    if "history" in inputs:
        history = _at_least_one_step(inputs["history"], 0)
        stop = ops.clip(inputs["history_length"], 0, ops.shape(inputs["history"])[1])
        pack |= _one_lane("history", history, ops.maximum(stop - model.settings.history_length, 0), stop)
        pack["history_items"] += ops.shape(news)[1]
        news = ops.concatenate([news, history], axis=1)
    if "history_category" in inputs:
        pack |= _clusters(_at_least_one_step(inputs["history_category"], 0), pack["history_segments"][:, 0] >= 0)
    if "user" in inputs:
        pack["users"] = inputs["user"][:, None]
    if "signals" in inputs:
        pack["signals"] = inputs["signals"][:, None]
        candidates = ops.where(candidates < inputs["candidate_count"][:, None], candidates, -1)
    pack |= {"news": news, "candidates": candidates[:, None]}
    return model.scorer({name: pack[name] for name in model.scorer.input}, training=False)[:, 0]


def _at_least_one_step(padded: Tensor, fill: int) -> Tensor:
    """A batch of nothing but empty sequences may have no steps, but a lane needs one."""
    missing = ops.maximum(1 - ops.shape(padded)[1], 0)
    return tf.pad(padded, [(0, 0), (0, missing), (0, 0)][: len(padded.shape)], constant_values=fill)


def _positions(padded: Tensor) -> Tensor:
    """`(batch, steps)`: 0, 1, 2, ... in every row."""
    batch, steps = ops.shape(padded)[:2]
    return ops.tile(ops.arange(steps, dtype="int32")[None], (batch, 1))


def _one_lane(name: str, padded: Tensor, start: Tensor, stop: Tensor) -> Tensors:
    """Lanes that hold one sequence for each row of `padded`: its steps from `start` up to `stop`."""
    steps = _positions(padded)
    real = ops.logical_and(steps >= start[:, None], steps < stop[:, None])
    parts = {"items": steps, "segments": ops.where(real, 0, -1), "spans": ops.stack([start, stop - start], axis=1)}
    return {f"{name}_{part}": values[:, None] for part, values in parts.items()}


def _clusters(categories: Tensor, real: Tensor) -> Tensors:
    """Numbers each history's categories by first appearance, so the cost follows the few that are present."""
    alike = ops.logical_and(ops.equal(categories[:, :, None], categories[:, None]), real[:, None])
    first = ops.argmax(ops.cast(alike, "int32"), axis=-1)
    counts = ops.cumsum(ops.cast(ops.logical_and(real, ops.equal(first, _positions(first))), "int32"), axis=1)
    numbers = ops.arange(ops.maximum(ops.max(counts), 1), dtype="int32")
    members = ops.where(numbers < counts[:, -1:], numbers, -1)
    return {
        "cluster_places": ops.where(real, packed.gather(counts, first) - 1, -1)[:, None],
        "cluster_owners": ops.minimum(members, 0),
        "cluster_members": members[:, None],
    }
