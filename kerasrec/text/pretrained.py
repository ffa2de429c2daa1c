"""Pretrained text models, through keras-nlp."""

import logging
import os
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from kerasrec import backend
from kerasrec.errors import KerasrecError
from kerasrec.text import hub
from kerasrec.text.tokenizer import JsonTokenizer, PresetTokenizer, Tokenizer
from kerasrec.text.usage import dense_layers, read_json, read_usage, unusable

if TYPE_CHECKING:
    import keras

ENGLISH = "hf://sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Frequent in English headlines, and rare in the languages nearest to it: so not "in", "for", "of", "to", "is" or "at".
_ENGLISH_WORDS = re.compile(r"\b(?:the|and|with|from|after|this|that|you|your|what|how|why|says|new|his|about)\b", re.I)

_WEIGHTS = re.compile(r"model[\d_of-]*\.(safetensors|weights\.h5)")
_OTHER_FILES = re.compile(
    r"(\d+_\w+/)?[^/]+\.json|\d+_Dense/model\.safetensors|(vocab|merges)\.txt|[^/]+\.model|assets/.+"
)
_LAST_FILES = ("modules.json", "README.md")
"""Downloaded after all others, so that either one shows that a copy is whole."""
_NOT_BY_THE_MEAN = re.compile(r"(?<![a-z0-9])(e5|bge|mxbai|embedding)_|minilm_l6_dot")
"""keras-nlp's presets of sentence encoders that pool in another way or need a prefix."""

log = logging.getLogger("kerasrec")


def is_english(titles: Sequence[str]) -> bool:
    """Whether the titles are English, judged by how many hold a common English word."""
    sample = titles[:: max(len(titles) // 2000, 1)]
    return sum(bool(_ENGLISH_WORDS.search(title)) for title in sample) > 0.35 * len(sample)


def choose(name: str, titles: Sequence[str]) -> str:
    """The text model for these titles: for `auto`, an English one only if they are English."""
    name = preset_name(name)
    if is_english(titles):
        return ENGLISH if name == "auto" else name
    if name == "auto":
        return MULTILINGUAL
    if not re.search("multi(lingual|_)|xlm|labse", name, re.I):
        log.warning(f"The titles do not look English, and {name} may know only English. `auto` picks {MULTILINGUAL}.")
    return name


def preset_name(name: str) -> str:
    """The name as keras-nlp takes it. A bare `owner/model` that is no folder is on the Hugging Face Hub."""
    return f"hf://{name}" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).exists() else name


@dataclass(frozen=True)
class TextModel:
    """A pretrained model, as its makers use it."""

    backbone: keras.Model
    """From token ids to their states."""
    tokenizer: Tokenizer
    """It adds the model's prefix, if there is one."""
    pooling: str
    head: keras.Model | None
    """The dense layers after the pooling."""


def load(name: str) -> TextModel:
    """A keras-nlp preset, a Hugging Face model or a folder."""
    name = preset_name(name)
    try:
        return _load(name, _downloaded(name) if name.startswith("hf://") else os.path.expanduser(name))  # noqa: PTH111
    except hub.Unreachable as error:
        raise KerasrecError(f"{error} Connect once, name a folder that holds it, or use --text_model=none.") from error
    except KerasrecError:
        raise
    except Exception as error:  # the readers of its files share no base class
        offline = any("Connection" in kind.__name__ for kind in type(error).__mro__)
        cause = "there is no network connection" if offline else hub.first_line(error)
        raise KerasrecError(
            f"Cannot load the text model {name}: {cause}\nChoose another, or train without one (--text_model=none)."
        ) from error


def keras_nlp() -> ModuleType:
    """Imports keras-nlp, which also lets Keras find a saved backbone's layers."""
    return backend.import_quietly("keras_nlp")


def _load(name: str, preset: str) -> TextModel:
    import keras

    folder = Path(preset)
    usage, config = read_usage(name, folder), read_json(folder / "config.json")
    # A Hugging Face model's own `tokenizer.json` comes first: keras-nlp's conversion loses accents or fails.
    own_tokenizer = "model_type" in config and (folder / JsonTokenizer.FILE).exists()
    if "model_type" not in config and _NOT_BY_THE_MEAN.search(Path(name).name):
        raise unusable(name, "keras-nlp's copy lacks the model's pooling and prefix, which its Hugging Face name has")
    if usage.prefix and not own_tokenizer:
        raise unusable(name, f"it needs the prefix {usage.prefix!r}, and has no tokenizer.json to hold that")
    backbone = _backbone(name, preset)
    if not set(backbone.input) <= {"token_ids", "padding_mask", "segment_ids"}:
        raise KerasrecError(f"{name} is not a text encoder: it reads {', '.join(backbone.input)}.")
    if isinstance(backbone.output, dict):  # the pooled output's weights would never get a gradient
        backbone = keras.Model(backbone.input, backbone.output["sequence_output"], name=backbone.name)
    tokenizer: Tokenizer
    if own_tokenizer:
        tokenizer = JsonTokenizer.load(folder).with_prefix(usage.prefix, usage.lower_case)
    else:
        tokenizer = PresetTokenizer(keras_nlp().tokenizers.Tokenizer.from_preset(preset))
    return TextModel(backbone, tokenizer, usage.pooling, dense_layers(name, usage))


def _backbone(name: str, preset: str, weights: bool = True) -> keras.Model:
    config = read_json(Path(preset, "config.json"))
    if config.get("model_type") in ("bert", "mpnet", "roberta", "xlm-roberta"):  # keras-nlp would pass these over
        for key, usual in ("hidden_act", "gelu"), ("position_embedding_type", "absolute"):
            if config.get(key, usual) != usual:
                raise unusable(name, f"its {key} is {config[key]}")
    try:
        return keras_nlp().models.Backbone.from_preset(preset, load_weights=weights)
    except ValueError as error:
        if "no converter" in str(error):
            raise unusable(name, f"keras-nlp has no converter for the architecture {config['model_type']}") from error
        raise
    except FileNotFoundError as error:
        if "model_type" in config:
            raise unusable(name, "it has no weights in the safetensors format") from error
        raise


def _downloaded(name: str) -> str:
    """The folder of a Hugging Face model. The network is used only if the cache lacks a whole copy."""
    repository = name.removeprefix("hf://")
    if config := hub.cached(repository, "config.json"):
        held = {path.name for path in config.parent.iterdir()}
        by_the_mean = name in (ENGLISH, MULTILINGUAL) and JsonTokenizer.FILE in held
        if any(map(_WEIGHTS.fullmatch, held)) and (by_the_mean or held & set(_LAST_FILES)):
            return str(config.parent)
    files = hub.files(repository)
    folder = str(hub.download(repository, "config.json").parent)
    state = random.getstate()  # Keras draws its seeds here, and a first run must equal a later one
    _backbone(name, folder, weights=False)  # refuses before the long download
    random.setstate(state)
    wanted = [file for file in files if _WEIGHTS.fullmatch(file) or _OTHER_FILES.fullmatch(file)]
    for file in [*sorted(set(wanted) - set(_LAST_FILES)), *(file for file in _LAST_FILES if file in files)]:
        hub.download(repository, file)
    return folder
