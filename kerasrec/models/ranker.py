"""The model class of the whole zoo, and what it stores in a `.keras` file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import keras

from kerasrec import backend
from kerasrec.batching.lexicon import Lexicon
from kerasrec.errors import KerasrecError
from kerasrec.layers.packed import serializable
from kerasrec.settings import Settings

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

FORMAT_VERSION = 1


@serializable
class Ranker(keras.Model):
    """A functional model from packs to the scores of their candidates, `(packs, rows, slots)`.

    `kerasrec.ranker` and the zoo's builders make one.

    Attributes:
        news_encoder: A model from a pack's articles to their vectors.
        user_encoder: A model from those vectors and the pack's histories to user vectors.
        scorer: Everything after the news encoder: a model from news vectors and histories to scores.
        lexicon: The tokenizer and the id tables.
        signals: For `live_ranker`, what is known after the training log. Otherwise `None`.
        negatives_drawn: The training log held clicks alone, so the signals have never counted a view.
        recipe: The settings that the model uses, by name.
    """

    def __init__(self, news_encoder: keras.Model, scorer: keras.Model, recipe: dict[str, Any], **kwargs: Any) -> None:
        frozen = recipe["freeze_news"]  # then packs bring the news vectors, and the encoder stands beside the graph
        needed = scorer.input if frozen else {**news_encoder.input, **scorer.input}
        inputs = {
            name: keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=name)
            for name, tensor in needed.items()
            if frozen or name != "news"
        }
        news = inputs["news"] if frozen else news_encoder({name: inputs[name] for name in news_encoder.input})
        scores = scorer({name: news if name == "news" else inputs[name] for name in scorer.input})
        super().__init__(inputs=inputs, outputs=scores, **kwargs)
        self.news_encoder, self.scorer = news_encoder, scorer
        self.lexicon, self.negatives_drawn = Lexicon(), False
        self.signals: SignalState | None = None
        self._recipe = tuple(recipe.items())  # Keras would wrap a dict, to look for weights in it
        if frozen:
            news_encoder.trainable = False

    @property
    def user_encoder(self) -> keras.Model:
        return self.scorer.get_layer("user_encoder")

    @property
    def recipe(self) -> dict[str, Any]:
        return dict(self._recipe)

    @property
    def settings(self) -> Settings:
        return Settings(**self.recipe)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:  # type: ignore[has-type]
            super().make_train_function(force=True)
            self.train_function = backend.fed_on_arrival(self.train_function)  # type: ignore[has-type]

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in ("news_encoder", "scorer")}
        facts = {name: getattr(self, name) for name in ("name", "recipe", "negatives_drawn")}
        return {"format_version": FORMAT_VERSION, **facts, **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        require_known_format(config["format_version"])
        backend.prepare()
        news_encoder, scorer = (
            keras.saving.deserialize_keras_object(config[name]) for name in ("news_encoder", "scorer")
        )
        model = cls(news_encoder, scorer, config["recipe"], name=config["name"])
        model.negatives_drawn = config["negatives_drawn"]
        return model

    def save_assets(self, folder: str) -> None:
        self.lexicon.save(Path(folder))
        if self.signals:
            self.signals.save(folder)

    def load_assets(self, folder: str) -> None:
        self.lexicon = Lexicon.load(Path(folder))
        if "signals" in self.scorer.input:
            from kerasrec.signals import SignalState

            self.signals = SignalState.load(folder)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return {**config, "optimizer_has_state": bool(self.optimizer and self.optimizer.built)} if config else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras would expect the optimizer's state in the file, even where there was none to save."""
        config = dict(config)
        if config.pop("optimizer_has_state"):
            super().compile_from_config(config)
        else:
            self.compile(**keras.saving.deserialize_keras_object(config))


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise KerasrecError(
            f"The file has format version {version}, but this kerasrec reads up to {FORMAT_VERSION}. Upgrade kerasrec."
        )
