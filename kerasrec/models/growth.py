"""Makes room in a trained model for the words, categories and readers of another log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd

from kerasrec.batching.lexicon import COLUMNS, Lexicon
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.layers.lookup import Lookup
from kerasrec.models.ranker import Ranker
from kerasrec.models.user_encoders import FULL_TABLE_LIMIT, LOW_RANK
from kerasrec.text.tokenizer import JsonTokenizer

ADJUSTABLE = ("learning_rate", "clip_norm", "batch_size", "negatives", "clicks_per_history", "vocabulary_size")
"""The settings that leave a model's layers as they are."""


def grow(model: Ranker, train: Impressions, **settings: Any) -> Ranker:
    """A copy of `model` with a new optimizer, whose tables also hold what is new in `train`.

    Everything learned is kept. A new reader starts at zero, and a new word or category as the unknown one, which is
    what `model` took them for. Signals are copied as they stand, so that `kerasrec.batches` continues from them.

    Args:
        model: A trained model or a preset.
        train: The log to train on next. Its `vocabulary_size` most frequent words are added.
        **settings: New values for any of `ADJUSTABLE`.
    """
    recipe = model.recipe
    if unused := sorted(settings.keys() - recipe.keys()):
        raise KerasrecError(f"This {model.name} does not use {', '.join(unused)}.")
    if fixed := [f"{n}={recipe[n]}" for n, value in settings.items() if n not in ADJUSTABLE and value != recipe[n]]:
        raise KerasrecError(f"A trained model keeps its {', '.join(fixed)}. Only {', '.join(ADJUSTABLE)} can change.")
    chosen, config = replace(model.settings, **settings), model.get_config()
    lexicon = _extended(model, train.latest_clicks(chosen.history_length), chosen.vocabulary_size)
    config["recipe"] |= settings
    config["negatives_drawn"] = train.negatives_drawn

    before, after = _rows(model.lexicon), _rows(lexicon)
    for layer in _layer_configs(config):
        name = layer["config"]["name"]
        if name in after and layer["class_name"] == Lookup.__name__:
            layer["config"]["input_dim"] = after[name]
        elif layer["class_name"] == MaskedUserEmbedding.__name__:
            table = layer["config"]
            table["input_dim"] = after["user_vectors"]
            too_large = table["input_dim"] * table["output_dim"] > FULL_TABLE_LIMIT
            if too_large and before["user_vectors"] == 1 and not table["rank"]:  # no reader has a vector to lose
                table["rank"] = config["recipe"]["user_rank"] = LOW_RANK

    grown = Ranker.from_config(config)
    for old, new in zip(_layers(model), _layers(grown), strict=True):
        weights = old.get_weights()
        if isinstance(old, MaskedUserEmbedding):
            if old.rank != new.rank:
                continue
            weights[0] = _longer(weights[0][: before["user_vectors"]], new.input_dim, 0 * weights[0][0])
        elif isinstance(old, Lookup):
            weights[0] = _longer(weights[0], new.input_dim, weights[0][0])
        new.set_weights(weights)
    grown.lexicon, grown.signals = lexicon, model.signals and model.signals.copy()
    grown.note_seen(train)
    steps = {"learning_rate": chosen.learning_rate, "global_clipnorm": chosen.clip_norm or None}
    grown.compile(new_optimizer(model, **steps), model.loss)
    return grown


def new_optimizer(model: keras.Model, **changes: Any) -> keras.optimizers.Optimizer:
    """An optimizer like the model's that has taken no step."""
    return type(model.optimizer).from_config({**model.optimizer.get_config(), **changes})


def _extended(model: Ranker, train: Impressions, most_words: int) -> Lexicon:
    """The model's lexicon, with whatever `train` adds at the end of each table."""
    old, articles = model.lexicon, train.mentioned_articles()
    lexicon = Lexicon(old.tokenizer, dict(old.lengths))

    def seen(name: str) -> np.ndarray:
        if name == "user":
            return train.reader_ids()
        return getattr(train.articles, COLUMNS[name])[articles]

    for name, known in old.tables.items():
        lexicon.tables[name] = pd.Index([*known, *sorted(set(seen(name)) - {"", *known})], dtype=object)
    fixed = model.settings.backbone or model.settings.freeze_news  # a frozen encoder would never learn a new word
    if isinstance(old.tokenizer, JsonTokenizer) and not fixed:
        texts = (text for name in old.lengths for text in seen(name) if text)
        lexicon.tokenizer = old.tokenizer.with_words(JsonTokenizer.from_texts(texts, most_words).words)
    return lexicon


def _rows(lexicon: Lexicon) -> dict[str, int]:
    """The rows that each table's layer needs."""
    rows = {f"{name}_vectors": len(table) + 1 for name, table in lexicon.tables.items()}
    return rows | ({"words": len(lexicon.tokenizer.words)} if isinstance(lexicon.tokenizer, JsonTokenizer) else {})


def _longer(table: np.ndarray, rows: int, start: np.ndarray) -> np.ndarray:
    return np.vstack([table, np.broadcast_to(start, (rows - len(table), len(start)))])


def _layer_configs(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [config["news_encoder"], config["scorer"]]
    for layer in pending:
        pending += layer["config"].get("layers", [])
        yield layer


def _layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """The layers that have weights, with models opened up."""
    for layer in (model.news_encoder, model.scorer) if isinstance(model, Ranker) else model.layers:
        if isinstance(layer, keras.Model):
            yield from _layers(layer)
        elif layer.weights:
            yield layer
