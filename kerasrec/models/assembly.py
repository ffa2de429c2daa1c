"""Joins any news encoder and any user encoder into a compiled ranker."""

import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, cast

import keras

from kerasrec import backend
from kerasrec.backend import Tensor
from kerasrec.batching.lexicon import Lexicon
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.layers.dot_scores import DotScores
from kerasrec.layers.unit_length import UnitLength
from kerasrec.models.inputs import ArticleInputs, ReaderInputs
from kerasrec.models.live_head import live_head
from kerasrec.models.news_encoders import transformer
from kerasrec.models.ranker import Ranker
from kerasrec.settings import Settings
from kerasrec.text import pretrained

NewsEncoder = Callable[[ArticleInputs, Settings], Tensor]
UserEncoder = Callable[[ReaderInputs, Settings], Tensor]

SCORE_SCALE = 16.0
"""Projected news vectors have unit length. This factor on the user's side gives the scores a logit's range."""


class _Reader:
    """Stands in for `Settings` and notes what is read, so that a setting with no effect can be refused."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.used: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return self.used.setdefault(name, getattr(self._settings, name))

    def keep(self, *names: str) -> None:
        """Notes settings that batching will read."""
        for name in names:
            getattr(self, name)


def ranker(
    train: Impressions,
    news_encoder: NewsEncoder,
    user_encoder: UserEncoder,
    *,
    live: bool = False,
    name: str = "ranker",
    defaults: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Ranker:
    """A compiled model that scores a candidate by the dot product of a user vector and a news vector.

    Args:
        train: The training log, which gives the vocabulary, the categories and the readers.
        news_encoder: A function from `kerasrec.models.news_encoders`, or your own.
        user_encoder: A function from `kerasrec.models.user_encoders`, or your own.
        live: Join that product with point-in-time signals, and rank each impression as a list.
        name: The model's name.
        defaults: Values that replace the defaults of `Settings`, whether or not the model uses them.
        **settings: Fields of `kerasrec.settings.Settings`. One that the model does not use is an error.
    """
    if not isinstance(train, Impressions):
        raise KerasrecError(f"A model is built from a training log, such as `data.train`, not {type(train).__name__}.")
    backend.prepare()
    if backbone := settings.get("backbone"):
        settings["backbone"] = pretrained.choose(os.fspath(backbone), train.articles.titles[train.mentioned_articles()])
    reader = _Reader(_resolve(defaults or {}, settings))
    chosen, lexicon = cast(Settings, reader), Lexicon()

    as_read = train.latest_clicks(chosen.history_length)
    articles = ArticleInputs(as_read, lexicon)
    news = (transformer if chosen.backbone else news_encoder)(articles, chosen)
    if chosen.projection:
        news = keras.layers.Dense(chosen.projection, name="news_projection")(news)
        news = UnitLength(name="unit_length")(news)

    readers = ReaderInputs(as_read, lexicon, news.shape[-1])
    users = user_encoder(readers, chosen)
    if chosen.projection:
        users = keras.layers.Dense(readers.width, name="user_projection")(users)
        users = keras.layers.Rescaling(SCORE_SCALE, name="score_scale")(users)
    if users.shape[-1] != readers.width:
        raise KerasrecError(f"The user vector's width is {users.shape[-1]}, but the news vector's is {readers.width}.")
    user_model = keras.Model(dict(readers.tensors), users, name="user_encoder")

    scores = DotScores(name="dot")(user_model(dict(readers.tensors)), readers.news, readers.lists)
    if live:
        scores = live_head(scores, readers, train, chosen)
        user_model.trainable = not chosen.freeze_news  # the head's large steps would undo a warm start
    else:
        reader.keep("negatives")
    for layer in user_model.layers:
        if isinstance(layer, MaskedUserEmbedding):
            reader.used["user_rank"] = layer.rank or 0
    optimizer = keras.optimizers.Adam(chosen.learning_rate, global_clipnorm=chosen.clip_norm or None)
    reader.keep("freeze_news", "batch_size", "clicks_per_history")
    if unused := sorted(settings.keys() - reader.used.keys()):
        raise KerasrecError(f"{name} with these settings does not use {', '.join(unused)}.")

    news_model = keras.Model(articles.tensors, news, name="news_encoder")
    model = Ranker(news_model, keras.Model(readers.tensors, scores, name="scorer"), reader.used, name=name)
    model.lexicon, model.signals, model.negatives_drawn = lexicon, readers.signals, train.negatives_drawn
    model.note_seen(train)
    model.compile(optimizer)
    return model


def _resolve(defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> Settings:
    names = [field.name for field in fields(Settings)]
    for unknown in settings.keys() - names:
        close = difflib.get_close_matches(unknown, names, n=1)
        raise KerasrecError(f"There is no setting {unknown}." + "".join(f" Did you mean {name}?" for name in close))
    if settings.get("projection"):  # made for a warm start, which large steps would undo
        defaults = {"learning_rate": 4e-4, **defaults}
    if settings.get("backbone"):
        # Fine-tuning needs far smaller steps than the other encoders, and far more memory for each article.
        tuning = {} if settings.get("freeze_news", True) else {"learning_rate": 2e-5, "batch_size": 32}
        defaults = {**defaults, "freeze_news": True, **tuning}
    plain = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    return Settings(**{**defaults, **plain})
