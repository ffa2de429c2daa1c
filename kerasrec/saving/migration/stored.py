"""The graphs in a file of format 1, read from its config without making a layer of that time."""

from dataclasses import dataclass
from typing import Any

import keras

Config = dict[str, Any]

_UNCHANGED = ("Lookup", "MaskedUserEmbedding", "SentenceEncoder", "UnitLength")
_INPUTS_NOW = ("title", "abstract", "history", "user", "title_mask", "abstract_mask", "history_mask", "user_vector")


class StoredLayer:
    """A layer or an operator of the file, or one of the graphs that hold them.

    Attributes:
        is_ours: Whether kerasrec's class of that name has changed or gone, so that another layer takes its weights.
        parts: A graph's layers, by name.
        layer: What stands for it in the new model.
        weights: The new model's weights that stand for its own, in their order.
    """

    def __init__(self, entry: Config, is_graph: bool = False) -> None:
        self.entry, self.kind, self.name = entry, entry["class_name"], entry["config"].get("name", "")
        self.is_ours = entry["module"].startswith("kerasrec.layers.") and self.kind not in _UNCHANGED
        self.parts = {
            part["name"]: StoredLayer(part, part["name"] == "user_encoder" and self.name == "scorer")
            for part in (entry["config"]["layers"] if is_graph else ())
        }
        self.layer: Any = None
        self.weights: list[keras.Variable] = []

    def made(self, kind: type | None = None, **changes: Any) -> Any:
        """Its new layer, of the same class or else of `kind`, made once however often it is called."""
        if self.layer is None:
            config = self.entry["config"] | changes
            automatic = config.get("name", "").replace("_", "").rstrip("0123456789") == self.kind.lower()
            if self.name in _INPUTS_NOW or (automatic and self.entry["module"].startswith("keras.")):
                config["name"] += "_stored"  # an input or an operator that the translation adds may have its name
            if self.kind == "Sequential":  # it would refuse any but its stored shape
                parts = [part for part in config["layers"] if part["class_name"] != "InputLayer"]
                config |= {"layers": parts, "build_input_shape": None}
            entry = {key: self.entry.get(key) for key in ("module", "class_name", "registered_name")}
            self.layer = kind(**config) if kind else keras.saving.deserialize_keras_object(entry | {"config": config})
        return self.layer

    @property
    def output(self) -> StoredTensor:
        """A graph's."""
        name, call, index = self.entry["config"]["output_layers"]
        nested = self.parts[name].kind == "Functional"  # Keras counts its own graph as a call, but only here
        return StoredTensor(self, self.parts[name], call - nested, index, 0)

    def arguments(self, graph: StoredLayer, call: int) -> tuple[list[Any], Config]:
        def read(value: Any) -> Any:
            if isinstance(value, list):
                return [read(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "class_name" not in value:
                return {key: read(item) for key, item in value.items()}
            if value["class_name"] == "__tuple__":
                return tuple(read(value["config"]["value"]))
            if value["class_name"] != "__keras_tensor__":
                return keras.saving.deserialize_keras_object(value)
            name, call, index = value["config"]["keras_history"]
            return StoredTensor(graph, graph.parts[name], call, index, len(value["config"]["shape"]))

        node = self.entry["inbound_nodes"][call]
        return read(node["args"]), read(node["kwargs"])


@dataclass(frozen=True)
class StoredTensor:
    """One output of one call of a layer."""

    graph: StoredLayer
    layer: StoredLayer
    call: int
    index: int
    rank: int

    @property
    def arguments(self) -> tuple[list[Any], Config]:
        return self.layer.arguments(self.graph, self.call)
