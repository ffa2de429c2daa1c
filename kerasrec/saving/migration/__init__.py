"""Opens a `.keras` file of format 1 as a model of today, through the hooks by which Keras loads any file."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasrec.features.features import USER, Features
from kerasrec.features.kinds import Category, Feature, Text
from kerasrec.models.growth import new_optimizer
from kerasrec.models.ranker import MIGRATIONS, Ranker
from kerasrec.saving.migration.graphs import Translation
from kerasrec.saving.migration.stored import Config, StoredLayer
from kerasrec.text.tokenizer import load_tokenizer


def from_format_1(config: Config) -> Ranker:
    """The model, for Keras to compile and fill.

    Keras finds a layer's weights in the file by the attributes and class names that lead to it. So for the length of
    that walk the model shows the tree of format 1, whose leaves pass their weights on to the new layers.
    """
    translation = Translation(config)
    model = Ranker(**translation.stages(), recipe=config["recipe"] | {"live": translation.live}, name=config["name"])
    model.negatives_drawn = config["negatives_drawn"]
    model.seen_until = model.trained_until = np.datetime64(time) if (time := config.get("seen_until")) else None
    news_encoder, scorer = _tree(translation.news_encoder), _tree(translation.scorer)
    stored = {"layers": [scorer] if model.options.freeze_news else [news_encoder, scorer], "news_encoder": news_encoder}

    def finish(_: Any) -> None:
        _become(model, Ranker)
        if "optimizer" in stored:
            _copy_state(stored["optimizer"], model.optimizer)

    class Opening(Ranker):
        def compile_from_config(self, config: Config) -> None:
            loss = config["loss"]
            own = isinstance(loss, dict) and loss.get("registered_name") == "kerasrec>ListCrossentropy"
            if own:  # the same thing, now that a list is one row
                loss = {"module": "keras.losses", "class_name": "CategoricalCrossentropy", "config": loss["config"]}
                loss["config"] |= {"from_logits": True}
            super().compile_from_config({**config, "loss": loss})
            optimizer = stored["optimizer"] = new_optimizer(self)
            if self.optimizer.built:  # its state is stored in the order that the weights had
                trained = {id(weight) for weight in self.trainable_variables}
                weights = {id(x): x for part in (translation.news_encoder, translation.scorer) for x in _weights(part)}
                optimizer.build([weight for key, weight in weights.items() if key in trained])

        def load_assets(self, folder: str) -> None:
            self.features = Features(_features(Path(folder), translation))
            self.load_signals(folder)
            stored["ready"] = _stand_in("Ready", finish)  # the last in the alphabet, and so in the walk
            shown = {name: property(lambda _, part=part: part) for name, part in stored.items()}  # type: ignore[misc]
            _become(self, type("Ranker", (Ranker,), {**shown, "__dir__": lambda _: list(stored)}))

    _become(model, Opening)
    return model


def _features(folder: Path, translation: Translation) -> Iterator[Feature]:
    lexicon = json.loads((folder / "lexicon.json").read_text(encoding="utf-8"))
    if lengths := lexicon["lengths"]:
        name = next(iter(lengths))
        yield Text(name, name, lengths, load_tokenizer(folder), pretrained="word_dim" not in translation.recipe)
    for name, known in lexicon["tables"].items():
        if name == "user":  # forgetting a reader left a spare row, which in a stock table must not go to a new one
            yield Category(USER, "user_id", known + [None] * (translation.user_rows - len(known) - 1))
        else:
            yield Category(name, name, known)


def _tree(stored: StoredLayer) -> Any:
    """What Keras should find in a stored layer's place."""
    if stored.parts:
        return _stand_in("Functional", layers=[_tree(part) for part in stored.parts.values()])
    if not stored.is_ours:
        return stored.layer

    def load(store: Any) -> None:
        for number, weight in enumerate(stored.weights):
            weight.assign(store[str(number)])

    return _stand_in(stored.kind, load) if stored.weights else None


def _weights(stored: StoredLayer) -> Sequence[keras.Variable]:
    return [weight for part in stored.parts.values() for weight in _weights(part)] or stored.weights


def _stand_in(kind: str, load: Callable[[Any], None] = lambda _: None, **members: Any) -> keras.Layer:
    return type(kind, (keras.Layer,), {"load_own_variables": staticmethod(load), **members})()


def _become(model: Ranker, kind: type) -> None:
    object.__setattr__(model, "__class__", kind)


def _copy_state(source: keras.optimizers.Optimizer, target: keras.optimizers.Optimizer) -> None:
    """Between two optimizers of the same weights in different orders. A slot is named after its weight."""
    slots = defaultdict(list)
    for variable in source.variables:
        slots[variable.name].append(variable)
    for variable in target.variables:
        variable.assign(slots[variable.name].pop(0))


MIGRATIONS[1] = from_format_1
