"""Translates the graphs of format 1 into the three stages, call by call.

Their tensors begin with an axis of packs, and sequences lie end to end in lanes. In a stage each article or history is
a row: a table of words or news, and any tensor in lanes, becomes `(batch, steps, width)`. The others lose an axis.
"""

from functools import cache
from typing import Any

import keras
from keras import ops

from kerasrec import layers
from kerasrec.backend import Tensor
from kerasrec.errors import KerasrecError
from kerasrec.layers.masks import NeverEmpty
from kerasrec.models.graph import stage
from kerasrec.models.losses import ListLogSoftmax
from kerasrec.models.stage import is_stepwise
from kerasrec.saving.migration.stored import Config, StoredLayer, StoredTensor

_ON_TABLES = {
    "LaneBiLSTM": layers.MaskedBiLSTM,
    "LaneConvolution": layers.MaskedConv1D,
    "LaneGRU": layers.MaskedGRU,
    "LaneSelfAttention": layers.SelfAttention,
}
_OF_ANY_RANK = ("Add", "Clip", "Embedding", "MaskedUserEmbedding", "Multiply", "Subtract")
_LANE_NOISE, _LIST_NOISE = [None, 1, None, None], [None, None, 1, None]


class Translation:
    """The stored graphs of one model, and the stages that they become."""

    def __init__(self, config: Config) -> None:
        self.recipe = config["recipe"]
        self.news_encoder, self.scorer = (StoredLayer(config[x], True) for x in ("news_encoder", "scorer"))
        self.live, self.user_rows = "signals" in self.scorer.parts, 0
        stored = [part.entry["config"] for part in self.news_encoder.parts.values() if part.kind != "InputLayer"]
        self.dtype = next((each["dtype"] for each in stored if "dtype" in each), None)
        self.categories = next((each["input_dim"] for each in stored if each.get("name") == "category_vectors"), None)
        self.user = _Stage(self, "history")
        self.user_outputs: dict[str, Tensor] = {}

    def stages(self) -> dict[str, keras.Model]:
        news, scorer = _Stage(self, ""), _Stage(self, "candidates")
        vectors = news.value(self.news_encoder.output)
        self.width = vectors.shape[-1]
        scores = scorer.value(self.scorer.output)
        user = self.user_outputs.get("user_vector", self.user_outputs)
        parts = {"news_encoder": (news, vectors), "user_encoder": (self.user, user), "scorer": (scorer, scores)}
        return {name: stage(part.inputs, outputs, name, mended=False) for name, (part, outputs) in parts.items()}


class _Stage:
    """One stage in the making. `role` is what the table of news stands for in it."""

    def __init__(self, whole: Translation, role: str) -> None:
        self.whole, self.role = whole, role
        self.inputs: dict[str, Tensor] = {}
        self.results: dict[tuple[StoredLayer, int], list[Any]] = {}
        self.masked = cache(self._masked)

    def value(self, stored: Any) -> Any:
        """Any nest of arguments, with its stored tensors translated."""
        if not isinstance(stored, StoredTensor):
            nest = isinstance(stored, list | tuple | dict)
            return keras.tree.map_structure(self.value, stored) if nest else stored
        if (key := (stored.layer, stored.call)) not in self.results:
            self.results[key] = keras.tree.flatten(self._call(stored))
        return self.results[key][stored.index]

    def input(self, name: str, *shape: int | None, dtype: str = "float32") -> Tensor:
        if name not in self.inputs:
            self.inputs[name] = keras.Input(shape, dtype=dtype, name=name)
        return self.inputs[name]

    def steps(self, name: str) -> int | None:
        return None if name == "candidates" else self.whole.recipe[f"{name}_length"]

    def mask(self, name: str) -> Tensor:
        return self.input(f"{name}_mask", self.steps(name), dtype="bool")

    def _masked(self, values: Tensor, name: str) -> Tensor:
        return layers.WithMask(dtype=self.whole.dtype)([values, self.mask(name)])

    def news(self, role: str) -> Tensor:
        return self.masked(self.input(role, self.steps(role), self.whole.width), role)

    def sequences(self, table: StoredTensor, lanes: dict[str, StoredTensor]) -> Tensor:
        return self.news("history") if table.layer.name == "news" else self.masked(self.value(table), _name(lanes))

    def clusters(self) -> Tensor:
        return self.input("history_category", self.steps("history"), dtype="int32")

    def from_user(self, name: str, value: Tensor) -> Tensor:
        self.whole.user_outputs[name] = value
        return self.input(name, *value.shape[1:])

    def _call(self, tensor: StoredTensor) -> Any:
        stored = tensor.layer
        if stored.kind == "InputLayer":
            return self._stored_input(stored.name)
        if stored.parts:  # the user encoder, whose part that reads the candidates now belongs to the scorer
            if "candidates" in stored.parts:
                return self.value(stored.output)
            return self.from_user("user_vector", self.whole.user.value(stored.output))
        arguments, options = tensor.arguments
        try:
            if not stored.is_ours:
                result = self._unchanged(stored, arguments, options)
            else:
                name = "on_table" if stored.kind in _ON_TABLES else stored.kind
                result = getattr(self, f"_{name}")(stored, *arguments, **options)
        except _Untranslatable as error:
            raise KerasrecError(
                f"The layer {stored.name!r} ({stored.kind}) of this file from kerasrec 0.2 cannot be translated: it "
                f"reads the layout of a pack ({error}), which encoders no longer see. Write it for padded tensors and "
                "train again, or open the file with kerasrec 0.2."
            ) from None
        stored.weights = stored.weights or list(getattr(stored.layer, "weights", ()))
        return result

    def _stored_input(self, name: str) -> Tensor:
        if name in ("title_words", "abstract_words"):
            return self.input(text := name.removesuffix("_words"), self.steps(text), dtype="int32")
        if name in ("category", "subcategory", "users"):
            return self.input(name.removesuffix("s"), dtype="int32")
        if name == "signals":
            return self.input(name, None, self.whole.scorer.parts[name].entry["config"]["batch_shape"][-1])
        if name != "news":
            raise _Untranslatable(name)
        return self.news(self.role)

    def _unchanged(self, stored: StoredLayer, arguments: list[Any], options: Config) -> Any:
        """A stock layer, an operator or a user's own. One that may count axes is given packs of one row each."""
        noise, key = stored.entry["config"].get("noise_shape"), arguments[-1] if arguments else None
        changes: Config = {}
        if stored.kind == "Dropout" and noise in (_LANE_NOISE, _LIST_NOISE) and key.rank == 4:  # type: ignore[union-attr]
            changes = (
                {"noise_shape": None} if noise == _LANE_NOISE else {"noise_shape": noise[1:], "name": "live_dropout"}
            )
        layer, given = stored.made(**changes), (arguments, options)
        last_axis = stored.kind == "GetItem" and isinstance(key, list | tuple) and key[0] is ...
        if last_axis and arguments[0].layer.name == "history_heads":  # that layer now cuts its own output
            return self.value(arguments[0])
        if stored.kind == "Embedding" and arguments and arguments[0].layer.name == "users":
            self.whole.user_rows = layer.input_dim
        in_packs = {x for x in keras.tree.flatten(given) if getattr(x, "rank", 0) > _rank(self.value(x))}
        if changes or last_axis or is_stepwise(layer) or stored.kind in _OF_ANY_RANK:
            in_packs = set()
        arguments, options = keras.tree.map_structure(
            lambda x: ops.expand_dims(self.value(x), 1) if _is_among(x, in_packs) else self.value(x), given
        )
        result = layer(*arguments, **options)
        return keras.tree.map_structure(lambda x: ops.squeeze(x, 1), result) if in_packs else result

    # Each of the following takes the arguments of the old class whose name it has.

    def _on_table(self, stored: StoredLayer, table: Any, lanes: Any, initial: Any = None, **_: Any) -> Any:
        cut = {"width": self.whole.width} if stored.name == "history_heads" else {}
        layer, sequences = stored.made(_ON_TABLES[stored.kind], **cut), self.sequences(table, lanes)
        return layer(sequences if initial is None else [sequences, self.value(initial)])

    def _in_lanes(self, stored: StoredLayer, inputs: Any, mask: Any = None, lanes: Any = None, **_: Any) -> Tensor:
        mask = self.mask(_name(lanes)) if lanes else self.value(mask)
        return stored.made()(self.value(inputs), mask=mask)

    _AdditiveAttention = _CrossSelectionGate = _in_lanes

    def _HierarchicalClusterGCN(self, stored: StoredLayer, inputs: Any, owners: Any = None, **options: Any) -> Tensor:
        if owners is None:
            return self._in_lanes(stored, inputs, **options)
        return stored.made(input_dim=self.whole.categories)([self.value(inputs[0]), self.clusters()])

    def _ViewAttention(self, stored: StoredLayer, views: Any) -> Tensor:
        return stored.made(layers.AdditiveAttention)(ops.stack(self.value(views), axis=1))

    def _ProbeAttention(self, _: StoredLayer, states: Any, probes: StoredTensor, lanes: Any) -> Tensor:
        probe, (query,) = probes.layer, probes.arguments[0]
        del probe.entry["config"]["width"]
        result = probe.made(layers.QueryAttention)(self.value([states, query]), mask=self.mask(_name(lanes)))
        probe.weights = probe.layer.weights
        return result

    def _ClusterAttention(self, stored: StoredLayer, history: Any, within: Any, across: Any, *_: Any, **__: Any) -> Any:
        if any(probe.layer.kind != "Probe" or probe.arguments[0][0].layer.name != "news" for probe in (within, across)):
            raise _Untranslatable("the table of all its news")
        rows, config = self.whole.user.value(history), stored.entry["config"]
        mapping = keras.layers.Dense(
            rows.shape[-1], name="cluster_map", **{x: config[x] for x in ("dtype", "trainable")}
        )
        rows, mapped = self.from_user("user_rows", rows), self.from_user("user_mapped", mapping(rows))
        units = within.layer.entry["config"]["units"]
        attention = stored.made(layers.ClusterAttention, units=units, input_dim=self.whole.categories)
        result = attention([self.masked(rows, "history"), mapped, self.clusters(), self.news("candidates")])
        stored.weights, within.layer.weights, across.layer.weights = mapping.weights, attention.within, attention.across
        return result

    def _ToLanes(self, _: StoredLayer, table: Any, lanes: Any) -> Tensor:
        return self.sequences(table, lanes)

    def _ToPadded(self, stored: StoredLayer, table: Any, lanes: Any) -> tuple[Tensor, Tensor]:
        values, mask = self.value(table), self.mask(_name(lanes))
        if len(values.shape) == 3:  # as then, with no Keras mask
            values = ops.where(ops.expand_dims(mask, -1), values, 0)
        return values, NeverEmpty()(mask) if stored.entry["config"].get("never_empty") else mask

    def _ToBatch(self, _: StoredLayer, vectors: Any, *__: Any) -> Tensor:
        return ops.reshape(values := self.value(vectors), (-1, values.shape[-1]))

    _ToPacks = _ToBatch

    def _DotScores(self, stored: StoredLayer, users: Any, *_: Any) -> Tensor:
        return stored.made(layers.DotProduct)([self.value(users), self.news("candidates")])

    def _HistorySimilarity(self, stored: StoredLayer, *_: Any) -> Tensor:
        return stored.made()([self.news("history"), self.news("candidates")])

    def _ListMean(self, stored: StoredLayer, values: Any, *_: Any) -> Tensor:
        mean = stored.made(layers.MaskedMean)(values := self.value(values), mask=self.mask("candidates"))
        return ops.zeros_like(values) + ops.expand_dims(mean, 1)

    def _ListLogSoftmax(self, stored: StoredLayer, logits: Any, *_: Any) -> Tensor:
        return stored.made(ListLogSoftmax)(self.value(logits), self.mask("candidates"))

    def _Probe(self, stored: StoredLayer, *_: Any) -> Tensor:
        raise _Untranslatable("a query for each of its rows")


class _Untranslatable(Exception):
    pass


def _name(lanes: dict[str, StoredTensor]) -> str:
    """`title`, `abstract` or `history`."""
    return lanes["items"].layer.name.removesuffix("_items")


def _rank(value: Any) -> int:
    return len(getattr(value, "shape", ()))


def _is_among(value: Any, tensors: set[StoredTensor]) -> bool:
    return isinstance(value, StoredTensor) and value in tensors
