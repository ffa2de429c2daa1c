"""The best default: small text encoders under the scorer of live signals, which `live=True` puts on any model."""

from dataclasses import dataclass

from keras.layers import Concatenate

import kerasrec
from kerasrec import Architecture, Article, option
from kerasrec.backend import Tensor
from kerasrec.zoo.lstur import title_cnn
from kerasrec.zoo.naml import history_attention


@dataclass(frozen=True)
class Options(kerasrec.Options):
    live: bool = True
    learning_rate: float = 2e-3
    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)


def title_or_categories(article: Article, options: Options) -> Tensor:
    """LSTUR's news encoder, or for a catalogue with no titles its categories alone."""
    if article.has("title"):
        return title_cnn(article, options)  # type: ignore[arg-type]
    return Concatenate()(article.categories(options))


live_ranker = Architecture(
    title_or_categories, history_attention, None, Options, "live_ranker", warm={"freeze_news": True}
)
