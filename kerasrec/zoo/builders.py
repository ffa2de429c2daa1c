"""The zoo's architectures.

Each builder takes a training log and the fields of `kerasrec.settings.Settings`, or else `weights="mind_sample"`.
"""

from collections.abc import Callable
from typing import Any

from kerasrec import presets
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.models import news_encoders, user_encoders
from kerasrec.models.assembly import ranker
from kerasrec.models.ranker import Ranker
from kerasrec.zoo.loading import load


def _builder(build: Callable[..., Ranker]) -> Callable[..., Ranker]:
    """Lets a builder take `weights`, the tag of a preset, in place of a log and settings."""

    def builder(train: Impressions | None = None, *, weights: str | None = None, **settings: Any) -> Ranker:
        if weights is None:
            return build(train, **settings)
        if train is not None or settings:
            raise KerasrecError("A preset comes with its own tables and settings. `kerasrec.grow` adapts it to a log.")
        return load(presets.verified_path(f"{build.__name__}.{weights}"))

    builder.__name__, builder.__qualname__, builder.__doc__ = build.__name__, build.__qualname__, build.__doc__
    return builder


@_builder
def lstur_ini(train: Impressions, **settings: Any) -> Ranker:
    """LSTUR (An et al., ACL 2019), with the reader's long-term vector as the GRU's initial state."""
    return ranker(train, news_encoders.title_cnn, user_encoders.gru_initialised, name="lstur_ini", **settings)


@_builder
def lstur_con(train: Impressions, **settings: Any) -> Ranker:
    """LSTUR (An et al., ACL 2019), with the short-term and long-term vectors side by side."""
    return ranker(train, news_encoders.title_cnn, user_encoders.gru_concatenated, name="lstur_con", **settings)


@_builder
def cne_sue(train: Impressions, **settings: Any) -> Ranker:
    """CNE-SUE (Mao, Zeng and Wong, Findings of EMNLP 2021): collaborative news and structural user encoding."""
    defaults = {"dropout": 0.25, "learning_rate": 2e-4, "clip_norm": 4.0, "batch_size": 128}
    encoders = news_encoders.collaborative, user_encoders.structural
    return ranker(train, *encoders, name="cne_sue", defaults=defaults, **settings)


@_builder
def nrms(train: Impressions, **settings: Any) -> Ranker:
    """NRMS (Wu et al., EMNLP 2019): self-attention over a title's words, and over the history."""
    encoders = news_encoders.title_self_attention, user_encoders.history_self_attention
    return ranker(train, *encoders, name="nrms", **settings)


@_builder
def naml(train: Impressions, **settings: Any) -> Ranker:
    """NAML (Wu et al., IJCAI 2019): attention over title, abstract and categories, and over the history."""
    return ranker(train, news_encoders.multi_view, user_encoders.history_attention, name="naml", **settings)


@_builder
def live_ranker(train: Impressions, **settings: Any) -> Ranker:
    """Text encoders joined with point-in-time signals, ranking an impression as a list. Counts `train`'s events."""
    defaults = {"learning_rate": 2e-3, "batch_size": 64, "clicks_per_history": 1}
    encoders = news_encoders.title_cnn, user_encoders.history_attention
    return ranker(train, *encoders, live=True, name="live_ranker", defaults=defaults, **settings)
