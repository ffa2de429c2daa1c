"""How a model's three stages hand their results on, for padded arrays and for packs.

A later stage's inputs say by their names what they are. `history` and `candidates` are news vectors, and `history_X`
and `candidates_X` any other output of the news encoder or feature of an article. `user_X` is the user encoder's.
"""

from functools import cached_property
from typing import Any

import keras
from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.layers import ClusterAttention, DotProduct, HistorySimilarity, WithMask
from kerasrec.layers.functions import IMPOSSIBLE, where_real
from kerasrec.models.stage import Compiled, Stage, Tensors, is_stepwise, sequences

ROLES = ("history", "candidates")


def source(name: str) -> tuple[str, str] | None:
    """For an input that holds something of each article in a history or a list, which of the two and what."""
    role, _, rest = name.partition("_")
    return (role, rest or "news") if role in ROLES and rest not in ("mask", "ages") else None


class Stages:
    NAMES = ("news_encoder", "user_encoder", "scorer")

    def __init__(self, news_encoder: keras.Model, user_encoder: keras.Model, scorer: keras.Model, length: int) -> None:
        self.news, self.user, self.scorer = map(
            Stage, (news_encoder, user_encoder, scorer), ("news", "user_vector", "scores"), strict=True
        )
        self.inputs = {
            name: x for name, x in (self.user.inputs | self.scorer.inputs).items() if name not in self.user.outputs
        }
        """What the two later stages read, besides each other."""
        self.history_length = length if any(name.startswith("history") for name in self.inputs) else 0
        self.has_loss = any("loss" in stage.outputs for stage in (self.news, self.user, self.scorer))
        operations = [node.operation for node in self.scorer.graph.nodes if not isinstance(node.operation, WithMask)]
        self.is_dot = [type(x) for x in operations] == [DotProduct] and self.scorer.inputs.keys() == {
            "user_vector",
            "candidates",
            "candidates_mask",
        }
        """Whether a score is just the dot product of the two vectors."""
        readers = self.scorer.graph.downstream([x for x in self.inputs if x.startswith(("candidates", "signals"))])
        self.listwise = not all(_is_pointwise(node.operation) for node in readers)
        """Whether a score may depend on the rest of its list."""

    def of_articles(self, *stages: Stage) -> set[str]:
        """What some later stages read of each article."""
        return {found[1] for stage in stages for name in stage.inputs if (found := source(name))}

    def on_padded(self, arrays: Tensors, training: bool) -> Tensor:
        """The scores of `kerasrec.arrays`, by plain calls of the stages. Padding scores `IMPOSSIBLE`."""
        offered = dict(arrays)
        for role in ROLES if self.history_length else ROLES[1:]:
            real = arrays[f"{role}_mask"]
            if role in arrays:  # the news vectors are given
                continue
            features = {name: arrays[f"{role}_{name}"] for name in self.news.inputs}
            flat = {name: ops.reshape(x, (-1, *x.shape[2:])) for name, x in features.items()}
            for name, output in self.news.on_padded(flat, training).items():
                output = ops.reshape(output, (*ops.shape(real), *output.shape[1:]))
                offered[role if name == "news" else f"{role}_{name}"] = _masked(real, output)
        offered |= self.user.on_padded(offered, training)
        return _finished(self.scorer.on_padded(offered, training)["scores"], arrays["candidates_mask"])

    def on_pack(self, pack: Tensors, training: bool) -> tuple[Tensor, Tensor]:
        """The scores of a pack's rows, and the mean of each stage's own loss, summed."""
        news = {} if "news" in pack else self.news.on_articles(pack, training)
        offered, user = self._users(pack | news, training)
        owners, real = pack["owners"], pack["candidates"] >= 0
        by_row = {"candidates_mask": real, "signals": pack.get("signals")}
        for name in self.scorer.inputs.keys() - by_row.keys():
            role, what = source(name) or ("", "")
            if role == "candidates":
                by_row[name] = _masked(real, backend.take(offered[what], ops.maximum(pack["candidates"], 0)))
            else:
                value = user[name] if name in user else offered[name]
                by_row[name] = backend.take(value.padded() if name == "history" else value, owners)
        scored = self.scorer.run(by_row, training)
        rows = ops.any(real, axis=1)
        counted = [(news, pack["articles"] >= 0), (scored, rows)]
        if "loss" in user:
            counted.append(({"loss": backend.take(user["loss"], owners)}, rows))
        loss = sum(_mean(outputs["loss"], among) for outputs, among in counted if "loss" in outputs)
        return _finished(scored["scores"], real), ops.cast(loss, "float32")

    @cached_property
    def user_vectors(self) -> keras.Model:
        """From a pack with encoded articles to its histories' vectors, or else to the means that a model starts as."""
        name = "user_vector" if "user_vector" in self.user.outputs else "user_start"
        return Compiled(lambda pack, training: self._users(pack, training, self.user)[1][name], self.user.model)

    @cached_property
    def scores(self) -> keras.Model:
        """From a pack with encoded articles to its scores."""
        return Compiled(lambda pack, training: self.on_pack(pack, training)[0], self.user.model, self.scorer.model)

    def _users(self, pack: Tensors, training: bool, only: Stage | None = None) -> tuple[dict[str, Any], Tensors]:
        """The pack with what it holds for each history, and the user encoder's outputs."""
        offered: dict[str, Any] = dict(pack)
        if self.history_length:
            history = offered["history"] = sequences(pack, "history", pack.get("news"), self.history_length)
            offered["history_mask"] = history.mask
            for name in only.inputs if only else self.inputs:
                role, what = source(name) or ("", "")
                if role == "history" and what != "news":
                    offered[name] = _masked(history.mask, backend.take(pack[what], history.rows()))
        return offered, self.user.run(offered, training)


def _is_pointwise(operation: keras.Operation) -> bool:
    own = isinstance(operation, ClusterAttention | DotProduct | HistorySimilarity | WithMask)
    reshapes = type(operation).__name__ in ("ExpandDims", "Squeeze", "Take") and operation.axis in (-1, (-1,))
    return own or reshapes or is_stepwise(operation) or getattr(operation, "pointwise", False)


def _masked(real: Tensor, values: Tensor) -> Tensor:
    return where_real(real, values, ops.zeros((), values.dtype))


def _finished(scores: Tensor, real: Tensor) -> Tensor:
    return ops.where(real, ops.cast(scores, "float32"), IMPOSSIBLE)


def _mean(losses: Tensor, real: Tensor) -> Tensor:
    losses = ops.mean(ops.reshape(ops.cast(losses, "float32"), (ops.shape(real)[0], -1)), axis=1)
    return ops.sum(ops.where(real, losses, 0)) / ops.maximum(ops.sum(ops.cast(real, "float32")), 1)
