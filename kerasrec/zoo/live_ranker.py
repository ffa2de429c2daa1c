"""The best default: small text encoders under the scorer of live signals, which `live=True` puts on any model."""

from dataclasses import dataclass

from keras.layers import Concatenate

from kerasrec import Architecture, Article
from kerasrec.backend import Tensor
from kerasrec.zoo import lstur
from kerasrec.zoo.naml import history_attention

_HEAD_ALONE = {"freeze_news": True, "learning_rate": 5e-3, "weight_decay": 0.1}


@dataclass(frozen=True)
class Options(lstur.TitleOptions):
    live: bool = True
    learning_rate: float = 2e-3


def title_or_categories(article: Article, options: Options) -> Tensor:
    """LSTUR's news encoder, or for a catalogue with no titles its categories alone."""
    if article.has("title"):
        return lstur.title_cnn(article, options)
    return Concatenate()(article.categories(options))


live_ranker = Architecture(title_or_categories, history_attention, None, Options, "live_ranker", warm=_HEAD_ALONE)
