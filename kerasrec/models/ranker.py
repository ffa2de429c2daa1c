"""The model class of the whole zoo, and what it stores in a `.keras` file."""

from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
from keras import ops

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.data.log import Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Requests
from kerasrec.features.features import USER, Features
from kerasrec.layers.functions import serializable
from kerasrec.models import losses
from kerasrec.models.encoding import encode
from kerasrec.models.next_click import NextClickScorer
from kerasrec.models.options import Options
from kerasrec.models.stages import Stages
from kerasrec.monitoring import arranged

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

FORMAT_VERSION = 2
MIGRATIONS: dict[int, Any] = {}  # what opens each older format, once `kerasrec.zoo` is imported
_TIMES = ("seen_until", "trained_until")


class _Assets(str):
    """In a config, it takes the features and signals along to a copy in this process. A file has them as assets."""

    features: Features
    signals: SignalState | None
    next_click: NextClickScorer | None


@serializable
class Ranker(keras.Model):
    """Three functional models, which `kerasrec.Architecture` builds. Call it on `kerasrec.arrays`, and fit it on
    `kerasrec.batches`.

    Attributes:
        news_encoder: From articles' features to their vectors.
        user_encoder: From the vectors of a history, and the request's features, to the user's.
        scorer: From both to `(batch, candidates)`.
        features: How each column that the model reads is encoded.
        signals: For a model that reads signals, what is known after the training log. Otherwise `None`.
        next_click: For a live model, the scorer by which `recommend` chooses, once `fit_next_click` has trained it.
        negatives_drawn: The training log held clicks alone, so the signals have never counted a view.
        seen_until: The time of the training log's last impression, or `None` for a file that does not record it.
        trained_until: The time up to which the weights have learned from that log. Its later part was only held out.
        recipe: The options that the model uses, by name.
    """

    def __init__(
        self,
        news_encoder: keras.Model,
        user_encoder: keras.Model,
        scorer: keras.Model,
        recipe: dict[str, Any],
        name: str = "ranker",
    ) -> None:
        narrowest = min((layer.dtype_policy for layer in news_encoder.layers), key=lambda policy: policy.compute_dtype)
        super().__init__(name=name, dtype=narrowest, autocast=False)
        self.news_encoder, self.user_encoder, self.scorer = news_encoder, user_encoder, scorer
        self._recipe = MappingProxyType(dict(recipe))  # Keras would wrap a dict, to look for weights in it
        self.features, self.negatives_drawn = Features(), False
        self.signals: SignalState | None = None
        self.next_click: NextClickScorer | None = None
        self.seen_until: np.datetime64 | None = None
        self.trained_until: np.datetime64 | None = None
        if self.options.freeze_news:
            news_encoder.trainable = False
            if self.options.live:  # the head's large steps would undo a warm start
                user_encoder.trainable = False
        self.stages = Stages(news_encoder, user_encoder, scorer, self.options.history_length)
        self.build(None)

    @property
    def recipe(self) -> dict[str, Any]:
        return dict(self._recipe)

    @property
    def options(self) -> SimpleNamespace:
        return SimpleNamespace(**asdict(Options()) | self.recipe)

    @property
    def context(self) -> list[str]:
        """The events' other columns that the stages or the signals read."""
        own = [feature.column for feature in self.features.of_requests if feature.name != USER]
        return list(dict.fromkeys([*own, *(self.signals.context.columns if self.signals else ())]))

    def build(self, inputs_shape: Any) -> None:
        """The stages come built."""

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        if "owners" not in inputs:
            return self.stages.on_padded(inputs, training)
        packs = ({name: x[number] for name, x in inputs.items()} for number in range(inputs["owners"].shape[0]))
        scores, own_losses = zip(*(self.stages.on_pack(pack, training) for pack in packs), strict=True)
        if self.stages.has_loss:
            self.add_loss(sum(own_losses) / len(scores))
        return ops.stack(scores)

    def compute_output_spec(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        return keras.KerasTensor(inputs["candidates" if "owners" in inputs else "candidates_mask"].shape)

    def encode_articles(self, articles: Articles) -> np.ndarray:
        """The news encoder's vector for each article, `(articles, width)`."""
        return encode(self.stages.news, self.features.catalogue(articles), np.arange(len(articles)))["news"]

    def requests(self, log: Impressions) -> Requests:
        return self.features.requests(log, self.stages.history_length, "history_ages" in self.stages.inputs)

    def note_seen(self, log: Impressions) -> None:
        """Moves `seen_until` and `trained_until` on to the end of a log that the model learns from."""
        self.seen_until = max(log.times.max(), self.seen_until or log.times[0]) if len(log) else self.seen_until
        self.trained_until = self.seen_until

    def summary(self, *arguments: Any, **options: Any) -> None:
        """Prints the layers of each stage."""
        for stage in self.news_encoder, self.user_encoder, self.scorer:
            stage.summary(*arguments, **options)

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, *arguments: Any, **options: Any) -> None:
        """As Keras's, but the loss defaults to the model's own: a softmax cross-entropy over a list's candidates."""
        super().compile(optimizer, losses.checked(loss), *arguments, **options)

    def loss_inputs(self, labels: Tensor, scores: Tensor, weights: Tensor | None) -> tuple[Tensor, ...]:
        return losses.without_padding(self.loss, labels, scores, weights)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        return super().compute_loss(x, *self.loss_inputs(y, y_pred, sample_weight), training)

    def fit(self, x: Any = None, *arguments: Any, callbacks: Any = None, **options: Any) -> keras.callbacks.History:
        """As Keras's, on `kerasrec.batches(model, log)`. `RankingMetrics` may stand anywhere among the callbacks."""
        if isinstance(x, Impressions) or isinstance(options.get("validation_data"), Impressions):
            raise KerasrecError(
                "`fit` takes `kerasrec.batches(model, log)`, not the log. To validate on a log, add the callback "
                "`kerasrec.RankingMetrics(log)`."
            )
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = arranged(keras.tree.flatten(callbacks or []))
        return super().fit(x, *arguments, callbacks=callbacks, **{"shuffle": isinstance(x, dict), **options})

    def predict(self, x: Any, *arguments: Any, **options: Any) -> np.ndarray:
        """As Keras's, on `kerasrec.arrays(model, log)`."""
        if isinstance(x, Impressions) or (
            isinstance(spec := getattr(x, "element_spec", ()), tuple) and spec and "owners" in spec[0]
        ):
            raise KerasrecError("`predict` takes `kerasrec.arrays(model, log)`. `kerasrec.score` takes the log itself.")
        return super().predict(x, *arguments, **options)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:  # type: ignore[has-type]
            super().make_train_function(force=True)
            self.train_function = backend.fed_on_arrival(self.train_function)  # type: ignore[has-type]

    def get_config(self) -> dict[str, Any]:
        stages = {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in Stages.NAMES}
        facts = {name: getattr(self, name) for name in ("name", "recipe", "negatives_drawn")}
        facts |= {name: None if (time := getattr(self, name)) is None else str(time) for name in _TIMES}
        assets = _Assets("assets")
        assets.features, assets.signals, assets.next_click = self.features, self.signals, self.next_click
        return {"format_version": FORMAT_VERSION, **facts, **stages, "features": assets}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        require_known_format(version := config["format_version"])
        if version in MIGRATIONS:
            return MIGRATIONS[version](config)
        stages = [keras.saving.deserialize_keras_object(config[name]) for name in Stages.NAMES]
        model = cls(*stages, recipe=config["recipe"], name=config["name"])  # type: ignore[misc]
        model.negatives_drawn = config["negatives_drawn"]
        model.seen_until, model.trained_until = (config[name] and np.datetime64(config[name]) for name in _TIMES)
        if isinstance(assets := config["features"], _Assets):
            model.features, model.signals = assets.features, assets.signals and assets.signals.copy()
            model.next_click = assets.next_click
        return model

    def save_assets(self, folder: str) -> None:
        self.features.save(Path(folder))
        if self.signals:
            self.signals.save(folder)
        if self.next_click:
            self.next_click.save(Path(folder))

    def load_assets(self, folder: str) -> None:
        self.features, self.next_click = Features.load(Path(folder)), NextClickScorer.load(Path(folder))
        self.load_signals(folder)

    def load_signals(self, folder: str) -> None:
        if "signals" in self.scorer.input:
            from kerasrec.signals import SignalState

            self.signals = SignalState.load(folder)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return {**config, "optimizer_has_state": bool(self.optimizer and self.optimizer.built)} if config else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras's own skips a class with its own `compile`, and expects optimizer state where none was saved."""
        config = {**config, "jit_compile": config["jit_compile"] and "auto"}  # JAX's True would stall torch
        has_state = config.pop("optimizer_has_state")
        super().compile(**keras.saving.deserialize_keras_object(config))
        if has_state:
            self.optimizer.build(self.trainable_variables)


def require_known_format(version: int) -> None:
    if version not in (FORMAT_VERSION, *MIGRATIONS):
        remedy = "Upgrade kerasrec." if version > FORMAT_VERSION else "Open it with `kerasrec.load`."
        raise KerasrecError(f"The file has format version {version}, and this kerasrec's is {FORMAT_VERSION}. {remedy}")
