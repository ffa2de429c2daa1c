"""The zoo's architectures. Each builder takes a training log and the fields of `kerasrec.settings.Settings`."""

from typing import Any

from kerasrec.data.tables import Impressions
from kerasrec.models import news_encoders, user_encoders
from kerasrec.models.assembly import ranker
from kerasrec.models.ranker import Ranker


def lstur_ini(train: Impressions, **settings: Any) -> Ranker:
    """LSTUR (An et al., ACL 2019), with the reader's long-term vector as the GRU's initial state."""
    return ranker(train, news_encoders.title_cnn, user_encoders.gru_initialised, name="lstur_ini", **settings)


def lstur_con(train: Impressions, **settings: Any) -> Ranker:
    """LSTUR (An et al., ACL 2019), with the short-term and long-term vectors side by side."""
    return ranker(train, news_encoders.title_cnn, user_encoders.gru_concatenated, name="lstur_con", **settings)


def cne_sue(train: Impressions, **settings: Any) -> Ranker:
    """CNE-SUE (Mao, Zeng and Wong, Findings of EMNLP 2021): collaborative news and structural user encoding."""
    defaults = {"dropout": 0.25, "learning_rate": 2e-4, "clip_norm": 4.0, "batch_size": 128}
    encoders = news_encoders.collaborative, user_encoders.structural
    return ranker(train, *encoders, name="cne_sue", defaults=defaults, **settings)


def nrms(train: Impressions, **settings: Any) -> Ranker:
    """NRMS (Wu et al., EMNLP 2019): self-attention over a title's words, and over the history."""
    encoders = news_encoders.title_self_attention, user_encoders.history_self_attention
    return ranker(train, *encoders, name="nrms", **settings)


def naml(train: Impressions, **settings: Any) -> Ranker:
    """NAML (Wu et al., IJCAI 2019): attention over title, abstract and categories, and over the history."""
    return ranker(train, news_encoders.multi_view, user_encoders.history_attention, name="naml", **settings)


def live_ranker(train: Impressions, **settings: Any) -> Ranker:
    """Text encoders joined with point-in-time signals, ranking an impression as a list. Counts `train`'s events."""
    defaults = {"learning_rate": 3e-3, "clicks_per_history": 1}
    encoders = news_encoders.title_cnn, user_encoders.history_attention
    return ranker(train, *encoders, live=True, name="live_ranker", defaults=defaults, **settings)
