"""Sentence vectors from a pretrained text model, cached on disk."""

import contextlib
import hashlib
import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import keras
import numpy as np

from kerasrec.batching.groups import single_articles
from kerasrec.batching.packer import Packer
from kerasrec.cache import cache_dir
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue
from kerasrec.files import atomic_write
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.models.encoding import encode
from kerasrec.models.graph import Graph, stage
from kerasrec.models.stage import Stage, Tensors, sequences
from kerasrec.text import pretrained
from kerasrec.text.tokenizer import Tokenizer

_LENGTH = 64  # tokens
_TOKENS_PER_PACK = 4096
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
        catalogue, rows = Catalogue(len(texts), {}, {"title": tokenizer.encode(texts, _LENGTH)}), np.arange(len(texts))
        count = math.ceil(_TOKENS_PER_PACK / max(catalogue.sequences["title"].lengths.mean(), 1))
        packer = Packer.measured(catalogue, single_articles(rows), count) if encoder.blocks else None
        return encode(encoder, catalogue, rows, self._progress, packer)["news"]

    @cached_property
    def _model(self) -> tuple[_InLanes, Tokenizer]:
        text_model = pretrained.load(self._name)
        return _InLanes(SentenceEncoder(text_model.backbone, text_model.pooling, text_model.head)), text_model.tokenizer


class _InLanes(Stage):
    """A sentence encoder whose transformer blocks read texts end to end, with no padding and in packs of one shape.

    That takes a backbone that ends in keras-nlp's stock blocks, which know a token's place only from its embedding. Any
    other has no `blocks`, and runs on padded texts.
    """

    def __init__(self, sentences: SentenceEncoder) -> None:
        kinds = {"title": "int32", "title_mask": "bool"}
        inputs = {name: keras.Input((_LENGTH,), dtype=kind, name=name) for name, kind in kinds.items()}
        super().__init__(keras.Model(inputs, sentences(*inputs.values())), "news")
        graph, stock = Graph(sentences.backbone), pretrained.keras_nlp().layers.TransformerEncoder
        self._sentences, self.blocks, states = sentences, list[keras.Layer](), graph.outputs
        for node in reversed(graph.nodes):
            if type(node.operation) is stock and node.outputs[0] is states:
                self.blocks.insert(0, node.operation)
                states = node.arguments[0][0]
        if self.blocks:
            self._embeddings = stage(graph.inputs, states, "embeddings", mended=False)

    def on_articles(self, pack: Tensors, training: bool) -> Tensors:
        if not self.blocks:
            return super().on_articles(pack, training)
        ids = sequences(pack, "title", pack["title"], keras.ops.shape(pack["title.items"])[1])
        offered = self._sentences.backbone_inputs(ids.padded(), ids.mask)
        states = ids.from_padded(self._embeddings({name: offered[name] for name in self._embeddings.input})).values
        for block in self.blocks:
            states = block(states, attention_mask=ids.together())
        return {"news": self._sentences.vectors(ids.like(states).padded(), ids.mask)}
