"""Sentence vectors from a pretrained text model, cached on disk."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import keras
import numpy as np

from kerasrec.cache import cache_dir
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue
from kerasrec.files import atomic_write
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.models.encoding import encode
from kerasrec.models.stage import Stage
from kerasrec.text import pretrained
from kerasrec.text.tokenizer import Tokenizer

_LENGTH = 64  # tokens
_VERSION = 2  # of the way that vectors are made, so that the cache serves no others


class Teacher:
    """A text model that is loaded only if some text is not in its cache."""

    def __init__(self, name: str, progress: bool = False) -> None:
        self._name, self._progress = name, progress
        files = sorted(Path(name).rglob("*")) if Path(name).is_dir() else []  # a folder can change under one name
        identity = json.dumps([_VERSION, name, *((str(file.resolve()), file.stat().st_mtime_ns) for file in files)])
        self._folder = cache_dir("teachers") / hashlib.sha256(identity.encode()).hexdigest()[:24]

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of unit length per text."""
        keys = np.array([hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts], "S16")
        keys, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        parts = [part[np.isin(part["key"], keys)] for part in self._cached()]
        missing = np.flatnonzero(~np.isin(keys, np.concatenate([keys[:0], *(part["key"] for part in parts)])))
        if len(missing):
            parts.append(self._store(keys[missing], self._encode([texts[row] for row in firsts[missing]])))
        known = np.concatenate(parts)
        return known["vector"][np.unique(known["key"], return_index=True)[1][inverse]].astype(np.float32)

    def _cached(self) -> list[np.ndarray]:
        return [np.load(file, mmap_mode="r") for file in sorted(self._folder.glob("[!.]*.npy"))]

    def _store(self, keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        records = np.empty(len(keys), [("key", keys.dtype), ("vector", np.float16, vectors.shape[1:])])
        records["key"], records["vector"] = keys, vectors
        path = self._folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:24]}.npy"
        with contextlib.suppress(KerasrecError), atomic_write(path) as temporary:  # a cache need not be writable
            np.save(temporary, records)
        return records

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        encoder, tokenizer = self._model
        catalogue = Catalogue(len(texts), {}, {"title": tokenizer.encode(texts, _LENGTH)})
        return encode(encoder, catalogue, np.arange(len(texts)), self._progress)["news"]

    @cached_property
    def _model(self) -> tuple[Stage, Tokenizer]:
        text_model = pretrained.load(self._name)
        inputs = {
            name: keras.Input((_LENGTH,), dtype=kind, name=name)
            for name, kind in (("title", "int32"), ("title_mask", "bool"))
        }
        encoder = SentenceEncoder(text_model.backbone, text_model.pooling, text_model.head)
        return Stage(keras.Model(inputs, encoder(*inputs.values())), "news"), text_model.tokenizer
