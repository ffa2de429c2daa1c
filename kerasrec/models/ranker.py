"""The model class of the whole zoo, and what it stores in a `.keras` file."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np

from kerasrec import backend
from kerasrec.batching.lexicon import Lexicon
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.layers.listwise import ListCrossentropy
from kerasrec.layers.packed import serializable
from kerasrec.monitoring import arranged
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
        seen_until: The time of the training log's last impression, or `None` for a file that does not record it.
        trained_until: The time up to which the weights have learned from that log. Its later part was only held out.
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
        self.seen_until: np.datetime64 | None = None
        self.trained_until: np.datetime64 | None = None
        self._recipe = tuple(recipe.items())  # Keras would wrap a dict, to look for weights in it
        if frozen:
            news_encoder.trainable = False

    @property
    def user_encoder(self) -> keras.Model:
        return self.scorer.get_layer("user_encoder")

    @property
    def per_candidate(self) -> bool:
        """Whether the user vector depends on the candidate."""
        return len(self.user_encoder.output.shape) == 4

    @property
    def listwise(self) -> bool:
        """Whether a candidate's score depends on the rest of its list."""
        return "lists" in self.scorer.input

    @property
    def recipe(self) -> dict[str, Any]:
        return dict(self._recipe)

    @property
    def settings(self) -> Settings:
        return Settings(**self.recipe)

    def note_seen(self, log: Impressions) -> None:
        """Moves `seen_until` and `trained_until` on to the end of a log that the model learns from."""
        self.seen_until = max(log.times.max(), self.seen_until or log.times[0]) if len(log) else self.seen_until
        self.trained_until = self.seen_until

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, *arguments: Any, **options: Any) -> None:
        """As Keras's, but the loss defaults to the model's own: a softmax cross-entropy over a list's candidates."""
        if loss is None:
            by_row = partial(keras.losses.CategoricalCrossentropy, from_logits=True)
            loss = (ListCrossentropy if self.listwise else by_row)(reduction="mean_with_sample_weight")
        elif _takes_probabilities(loss):
            raise KerasrecError(
                "That loss takes probabilities, but a model's scores are logits. Leave the loss out to keep the "
                "model's own, or give one with from_logits=True."
            )
        super().compile(optimizer, loss, *arguments, **options)

    def fit(self, x: Any = None, *arguments: Any, callbacks: Any = None, **options: Any) -> keras.callbacks.History:
        """As Keras's, on `kerasrec.batches(model, log)`. `RankingMetrics` may stand anywhere among the callbacks."""
        if isinstance(x, Impressions) or isinstance(options.get("validation_data"), Impressions):
            raise KerasrecError(
                "`fit` takes `kerasrec.batches(model, log)`, not the log. To validate on a log, add the callback "
                "`kerasrec.RankingMetrics(log)`."
            )
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = arranged(keras.tree.flatten(callbacks or []))
        return super().fit(x, *arguments, callbacks=callbacks, **{"shuffle": False, **options})

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:  # type: ignore[has-type]
            super().make_train_function(force=True)
            self.train_function = backend.fed_on_arrival(self.train_function)  # type: ignore[has-type]

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in ("news_encoder", "scorer")}
        facts = {name: getattr(self, name) for name in ("name", "recipe", "negatives_drawn")}
        facts["seen_until"] = None if self.seen_until is None else str(self.seen_until)
        facts["trained_until"] = None if self.trained_until is None else str(self.trained_until)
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
        model.seen_until = np.datetime64(config["seen_until"]) if config.get("seen_until") else None
        model.trained_until = (
            np.datetime64(config["trained_until"]) if config.get("trained_until") else model.seen_until
        )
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
        """Keras's own skips a class with its own `compile`, and expects optimizer state where none was saved."""
        config = dict(config)
        has_state = config.pop("optimizer_has_state")
        super().compile(**keras.saving.deserialize_keras_object(config))
        if has_state:
            self.optimizer.build(self.trainable_variables)


def _takes_probabilities(loss: Any) -> bool:
    """Such a loss would clip the scores and train to nothing, with no error."""
    loss = keras.losses.get(loss) if isinstance(loss, str) else loss
    if isinstance(loss, keras.losses.Loss):
        return getattr(loss, "from_logits", True) is False
    return loss in (keras.losses.categorical_crossentropy, keras.losses.binary_crossentropy)


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise KerasrecError(
            f"The file has format version {version}, but this kerasrec reads up to {FORMAT_VERSION}. Upgrade kerasrec."
        )
