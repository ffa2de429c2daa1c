"""Joins any news encoder and any user encoder into a compiled ranker."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, cast

import keras

from kerasrec.backend import Tensor
from kerasrec.batching.lexicon import Lexicon
from kerasrec.batching.logs import latest_clicks
from kerasrec.data.tables import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.layers.dot_scores import DotScores
from kerasrec.models.inputs import ArticleInputs, ReaderInputs
from kerasrec.models.news_encoders import transformer
from kerasrec.models.ranker import Ranker
from kerasrec.settings import Settings

NewsEncoder = Callable[[ArticleInputs, Settings], Tensor]
UserEncoder = Callable[[ReaderInputs, Settings], Tensor]

SCORE_SCALE = 16.0
"""Projected news vectors have unit length. This fixed factor on the user's side gives their products a logit's range."""


class _Reader:
    """Stands in for `Settings` and notes what is read, so that a setting with no effect can be refused."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.used: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return self.used.setdefault(name, getattr(self._settings, name))


def ranker(
    train: Impressions,
    news_encoder: NewsEncoder,
    user_encoder: UserEncoder,
    *,
    name: str = "ranker",
    defaults: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Ranker:
    """A compiled model that scores a candidate by the dot product of a user vector and a news vector.

    Args:
        train: The training log, which gives the vocabulary, the categories and the readers.
        news_encoder: A function from `kerasrec.models.news_encoders`, or your own.
        user_encoder: A function from `kerasrec.models.user_encoders`, or your own.
        name: The model's name.
        defaults: Values that replace the defaults of `Settings`, whether or not the model uses them.
        **settings: Fields of `kerasrec.settings.Settings`. One that the model does not use is an error.
    """
    if not isinstance(train, Impressions):
        raise KerasrecError(f"A model is built from a training log, such as `data.train`, not {type(train).__name__}.")
    reader = _Reader(_resolve(defaults or {}, settings))
    chosen, lexicon = cast(Settings, reader), Lexicon()

    train = latest_clicks(train, chosen.history_length)
    articles = ArticleInputs(train, lexicon)
    if chosen.backbone:
        news = transformer(articles, chosen)
        reader.used["projection"] = news.shape[-1]  # already signed and of unit length, so only the user's side is mapped
    else:
        news = news_encoder(articles, chosen)
        if chosen.projection:
            news = keras.layers.Dense(chosen.projection, name="news_projection")(news)
            news = keras.layers.UnitNormalization(name="unit_length")(news)

    readers = ReaderInputs(train, lexicon, news.shape[-1])
    users = user_encoder(readers, chosen)
    if chosen.projection:
        users = keras.layers.Dense(readers.width, name="user_projection")(users)
        users = keras.layers.Rescaling(SCORE_SCALE, name="score_scale")(users)
    if users.shape[-1] != readers.width:
        raise KerasrecError(f"The user vector's width is {users.shape[-1]}, but the news vector's is {readers.width}.")
    user_model = keras.Model(dict(readers.tensors), users, name="user_encoder")

    scores = DotScores(name="dot")(user_model(dict(readers.tensors)), readers.news, readers.lists)
    optimizer = keras.optimizers.Adam(chosen.learning_rate, global_clipnorm=chosen.clip_norm or None)
    for setting in "freeze_news", "batch_size", "negatives", "clicks_per_history":  # for batching
        getattr(chosen, setting)
    if unused := sorted(settings.keys() - reader.used.keys()):
        raise KerasrecError(f"{name} with these settings does not use {', '.join(unused)}.")

    news_model = keras.Model(articles.tensors, news, name="news_encoder")
    model = Ranker(news_model, keras.Model(readers.tensors, scores, name="scorer"), reader.used, name=name)
    model.lexicon = lexicon
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, reduction="mean_with_sample_weight")
    model.compile(optimizer, loss)
    return model


def _resolve(defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> Settings:
    names = [field.name for field in fields(Settings)]
    for unknown in settings.keys() - names:
        close = difflib.get_close_matches(unknown, names, n=1)
        raise KerasrecError(f"There is no setting {unknown}." + "".join(f" Did you mean {name}?" for name in close))
    if settings.get("backbone"):
        if "projection" in settings:
            raise KerasrecError("A backbone sets the width of the vectors itself, so it takes no projection.")
        # Fine-tuning needs far smaller steps than the other encoders, and far more memory for each article.
        tuning = {} if settings.get("freeze_news", True) else {"learning_rate": 2e-5, "batch_size": 32}
        defaults = {**defaults, "freeze_news": True, **tuning}
    return Settings(**{**defaults, **settings})
