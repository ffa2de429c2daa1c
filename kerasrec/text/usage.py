"""How a text model's makers turn its states into one vector, as the files of sentence-transformers describe it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerasrec.errors import KerasrecError

if TYPE_CHECKING:
    import keras

POOLINGS = ("mean", "cls", "max", "lasttoken")
_ACTIVATIONS = {"Identity": None, "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu", "Sigmoid": "sigmoid"}
_E5_PREFIX = "query: "  # which its makers prescribe for comparing texts with one another


@dataclass(frozen=True)
class Usage:
    pooling: str = "mean"
    prefix: str = ""
    lower_case: bool = False
    dense: tuple[Path, ...] = ()
    """The folders of the dense layers that follow the pooling."""


def read_usage(name: str, folder: Path) -> Usage:
    """A model that says nothing of itself is pooled by the mean. One that asks for more than `Usage` is refused."""
    modules = read_json(folder / "modules.json") or []
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if modules and (
        modules[0]["path"] or not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", " ".join(kinds))
    ):
        raise unusable(name, f"its modules are {', '.join(kinds)}, not a transformer, a pooling and dense layers")
    config = json.loads((folder / modules[1]["path"] / "config.json").read_bytes()) if modules else {}
    switches = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
    pooling = config.get("pooling_mode") or [re.sub("_tokens?$", "", switch) for switch in switches] or "mean"
    pooling = pooling if isinstance(pooling, str) else " and ".join(pooling)
    if pooling not in POOLINGS:
        raise unusable(name, f"it pools by {pooling}, and kerasrec by one of {', '.join(POOLINGS)}")
    prefix = _prefix(name, folder)
    if prefix and not config.get("include_prompt", True):
        raise unusable(name, "it leaves its prompt out of the pooling")
    lower_case = read_json(folder / "sentence_bert_config.json").get("do_lower_case", False)
    dense = (folder / module["path"] for module, kind in zip(modules, kinds, strict=True) if kind == "Dense")
    return Usage(pooling, prefix, lower_case, tuple(dense))


def dense_layers(name: str, usage: Usage) -> keras.Model | None:
    import keras
    from safetensors.numpy import load_file

    inputs = outputs = None
    for folder in usage.dense:
        config, weights = read_json(folder / "config.json"), load_file(folder / "model.safetensors")
        if (activation := config["activation_function"].rpartition(".")[2]) not in _ACTIVATIONS:
            raise unusable(name, f"a dense layer of it has the activation {activation}")
        if inputs is None:
            inputs = outputs = keras.Input((config["in_features"],))
        layer = keras.layers.Dense(config["out_features"], _ACTIVATIONS[activation], config["bias"])
        outputs = layer(outputs)
        layer.set_weights([weights["linear.weight"].T, *([weights["linear.bias"]] if config["bias"] else [])])
    return None if inputs is None else keras.Model(inputs, outputs, name="dense_layers")


def unusable(name: str, cause: str) -> KerasrecError:
    return KerasrecError(f"The text model {name} cannot be converted to Keras: {cause}. Choose another, such as auto.")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _prefix(name: str, folder: Path) -> str:
    """The default prompt, or else the one for documents. Only an E5 model's name and its card tell of its own."""
    config, card = read_json(folder / "config_sentence_transformers.json"), folder / "README.md"
    prompts = config.get("prompts") or {}
    if default := config.get("default_prompt_name"):
        return prompts[default]
    if re.search(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", Path(name).name, re.I) or (
        card.exists() and f'should start with "{_E5_PREFIX}"'.encode() in card.read_bytes()
    ):
        return _E5_PREFIX
    return prompts.get("document") or prompts.get("passage") or ""
