"""Pretrained text models, through keras-nlp."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from kerasrec import backend
from kerasrec.errors import KerasrecError
from kerasrec.text.tokenizer import JsonTokenizer, PresetTokenizer, Tokenizer

if TYPE_CHECKING:
    import keras

ENGLISH = "hf://sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Frequent in English headlines, and rare in the languages nearest to it: so not "in", "for", "of", "to", "is" or "at".
_ENGLISH_WORDS = re.compile(r"\b(?:the|and|with|from|after|this|that|you|your|what|how|why|says|new|his|about)\b", re.I)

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


def load(name: str) -> tuple["keras.Model", Tokenizer]:
    """From token ids to their states, and the tokenizer, of a keras-nlp preset, a Hugging Face model or a folder."""
    import keras

    name = preset_name(name)
    try:
        backbone, tokenizer = keras_nlp().models.Backbone.from_preset(name), _tokenizer(name)
    except Exception as error:  # the hubs' clients share no base class
        cause = str(error).strip().splitlines()[:1]
        raise KerasrecError(
            f"Cannot load the text model {name}: {''.join(cause)}\nName a folder that holds it, or train without one "
            "(--text_model=none)."
        ) from error
    if not set(backbone.input) <= {"token_ids", "padding_mask", "segment_ids"}:
        raise KerasrecError(f"{name} is not a text encoder: it reads {', '.join(backbone.input)}.")
    if isinstance(backbone.output, dict):  # the pooled output's weights would never get a gradient
        backbone = keras.Model(backbone.input, backbone.output["sequence_output"], name=backbone.name)
    return backbone, tokenizer


def keras_nlp() -> ModuleType:
    """Imports keras-nlp, which also lets Keras find a saved backbone's layers."""
    return backend.import_quietly("keras_nlp")


def _tokenizer(name: str) -> Tokenizer:
    """A Hugging Face model's own `tokenizer.json` comes first: keras-nlp's conversion loses accents or fails."""
    import huggingface_hub

    folder = Path(name)
    if name.startswith("hf://"):
        repository = name.removeprefix("hf://")
        folder = Path(huggingface_hub.hf_hub_download(repository, "config.json")).parent
        if _is_transformers(folder):
            folder = Path(huggingface_hub.hf_hub_download(repository, JsonTokenizer.FILE)).parent
    own_file = _is_transformers(folder) and (folder / JsonTokenizer.FILE).exists()
    return (
        JsonTokenizer.load(folder) if own_file else PresetTokenizer(keras_nlp().tokenizers.Tokenizer.from_preset(name))
    )


def _is_transformers(folder: Path) -> bool:
    config = folder / "config.json"
    return config.exists() and '"model_type"' in config.read_text(encoding="utf-8")
