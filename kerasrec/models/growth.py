"""Makes room in a trained model for the words, categories and readers of another log, and removes a reader."""

from collections.abc import Iterator
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.features.features import USER, Features, TrainingLog
from kerasrec.features.kinds import Category, Feature
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.layers.masked_user_embedding import fitting_rank
from kerasrec.models.options import Options, plain
from kerasrec.models.ranker import Ranker
from kerasrec.models.stages import ROLES, Stages

ADJUSTABLE = (
    *("learning_rate", "clip_norm", "batch_size", "negatives", "clicks_per_history"),
    *("vocabulary_size", "freeze_news", "dropout"),
)
"""The options that leave a model's weights as they are."""


def grow(model: Ranker, train: Impressions, **options: Any) -> Ranker:
    """A copy of `model` with a new optimizer, whose tables also hold what is new in `train`.

    Everything learned is kept. A new reader, word or category starts as the unknown one, which is what `model` took it
    for. Signals are copied as they stand, so that `kerasrec.batches` continues from them.

    Args:
        model: A trained model or a preset.
        train: The log to train on next. Its `vocabulary_size` most frequent words are added.
        **options: New values for any of `ADJUSTABLE`.
    """
    recipe, config = model.recipe, model.get_config()
    if unused := sorted(options.keys() - recipe.keys()):
        raise KerasrecError(f"This {model.name} does not use {', '.join(unused)}.")
    if fixed := [f"{n}={recipe[n]}" for n, value in options.items() if n not in ADJUSTABLE and value != recipe[n]]:
        raise KerasrecError(f"A trained model keeps its {', '.join(fixed)}. Only {', '.join(ADJUSTABLE)} can change.")
    changes = plain(Options, {name: options[name] for name in ADJUSTABLE if name in options})
    checked = asdict(Options(**changes))
    config["recipe"] |= {name: checked[name] for name in changes}
    config["negatives_drawn"] = train.negatives_drawn
    log = TrainingLog(train, SimpleNamespace(**vars(model.options) | changes))
    features = Features(map(log.fit, model.features.values()))
    _resize(model, features, config)
    if "dropout" in changes:
        _set_dropout(config, recipe["dropout"], changes["dropout"])

    grown = Ranker.from_config(config)
    if model.options.freeze_news and not grown.options.freeze_news:
        grown.news_encoder.trainable = grown.user_encoder.trainable = True
    for name in Stages.NAMES:
        for old, new in zip(getattr(model, name).layers, getattr(grown, name).layers, strict=True):
            if getattr(old, "rank", None) == getattr(new, "rank", None):
                new.set_weights([_longer(old, x, y.shape) for x, y in zip(old.get_weights(), new.weights, strict=True)])
    grown.features = features
    grown.note_seen(train)
    rate = {"learning_rate": changes["learning_rate"]} if "learning_rate" in changes else {}
    clip = {"global_clipnorm": changes["clip_norm"] or None} if "clip_norm" in changes else {}
    grown.compile(new_optimizer(model, **rate, **clip), model.loss)
    return grown


def forget(model: Ranker, user_id: str) -> bool:
    """Removes a reader's id, vectors and signal state in place, and returns whether the model held any of them.

    The reader is then scored as a stranger, and every other reader as before. An optimizer that has state is replaced,
    since its moments have a row for the reader too.
    """
    users = model.features.get(USER)
    if row := isinstance(users, Category) and users.row(user_id):
        for _, layer, table in _tables(model, users):
            values = np.array(keras.ops.convert_to_numpy(table))
            values[row] = _unknown(layer, values)
            table.assign(values)
        model.features = Features({**model.features, USER: users.without(user_id)}.values())
        if model.compiled and model.optimizer.built:
            model.compile(new_optimizer(model), model.loss)
    visited = model.signals is not None and model.signals.forget(user_id)
    return bool(row) or visited


def new_optimizer(model: keras.Model, **changes: Any) -> keras.optimizers.Optimizer:
    """An optimizer like the model's that has taken no step."""
    return type(model.optimizer).from_config({**model.optimizer.get_config(), **changes})


def _indexed(model: Ranker, feature: Any) -> Iterator[tuple[str, keras.Layer]]:
    """The layers that are given a feature's ids, each with the name of its stage."""
    names = [prefix + name for name in feature.inputs for prefix in ("", *(f"{role}_" for role in ROLES))]
    for name, stage in zip(Stages.NAMES, (model.stages.news, model.stages.user, model.stages.scorer), strict=True):
        nodes = stage.graph.downstream(names, through=lambda tensor: "int" in tensor.dtype)
        yield from ((name, x) for x in dict.fromkeys(node.operation for node in nodes) if isinstance(x, keras.Layer))


def _tables(model: Ranker, feature: Any) -> Iterator[tuple[str, keras.Layer, keras.Variable]]:
    """The weights with a row for each of a feature's ids. A kernel may have as many rows by chance."""
    for stage, layer in _indexed(model, feature):
        for weight in layer.weights:
            if len(weight.shape) and weight.shape[0] >= feature.rows and _is_table(weight, feature):
                yield stage, layer, weight


def _is_table(weight: keras.Variable, feature: Feature) -> bool:
    named = weight.name == "embeddings"
    return named or (weight.shape[0] == feature.rows and not any(word in weight.name for word in ("kernel", "bias")))


def _resize(model: Ranker, features: Features, config: dict[str, Any]) -> None:
    """Raises the `input_dim` of each layer that is given the ids of a feature that has grown."""
    for name, old in model.features.items():
        if (rows := features[name].rows) == old.rows or not (rows and old.rows):
            continue
        tables = {layer for _, layer, _ in _tables(model, old)}
        for stage, layer in _indexed(model, old):
            (entry,) = (each for each in config[stage]["config"]["layers"] if each["name"] == layer.name)
            sized = [each for each in _configs(entry) if (each.get("input_dim") or 0) >= old.rows]
            if layer in tables and not sized:
                raise KerasrecError(f"The table in {layer.name} cannot grow. Make its rows the argument `input_dim`.")
            for each in sized:
                each["input_dim"] = max(each["input_dim"], rows)
            if isinstance(layer, MaskedUserEmbedding) and old.rows == 1 and not layer.rank:  # no vector is lost
                entry["config"]["rank"] = fitting_rank(rows, layer.output_dim) or None
                config["recipe"]["user_rank"] = entry["config"]["rank"] or 0


def _set_dropout(config: dict[str, Any], old: float, new: float) -> None:
    for each in _configs(config):
        for key in "rate", "dropout":
            if (
                each is not config["recipe"]
                and each.get(key) == old
                and each.get("name") != "live_dropout"
                and (old or key == "rate")
            ):
                each[key] = new


def _configs(value: Any) -> Iterator[dict[str, Any]]:
    """Every dict within a config."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _configs(inner)


def _unknown(layer: keras.Layer, table: np.ndarray) -> np.ndarray:
    """What a layer gives for an id that it does not know."""
    return 0 * table[:1] if isinstance(layer, MaskedUserEmbedding) else table[:1]


def _longer(layer: keras.Layer, table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if table.shape == shape:
        return table
    return np.concatenate([table, _unknown(layer, table).repeat(shape[0] - len(table), axis=0)])
