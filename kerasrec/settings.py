"""Every setting of a model, with its default. The command's flags are made from these."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from kerasrec.errors import KerasrecError

MODELS = ("lstur_ini", "lstur_con", "cne_sue", "nrms", "naml", "live_ranker")
"""The zoo. Each name is a builder in `kerasrec.zoo`."""


def option(default: Any, description: str, least: float | None = None, most: float = math.inf) -> Any:
    """A field that is also a flag, with its allowed range if it is a number."""
    return field(default=default, metadata={"help": description, "range": None if least is None else (least, most)})


class Checked:
    """Refuses a dataclass whose numbers lie outside their ranges."""

    def __post_init__(self) -> None:
        for setting in fields(self):  # type: ignore[arg-type]
            value, bounds = getattr(self, setting.name), setting.metadata["range"]
            if bounds and value is not None and not bounds[0] <= value <= bounds[1]:
                allowed = f"at least {bounds[0]}" if bounds[1] == math.inf else f"between {bounds[0]} and {bounds[1]}"
                raise KerasrecError(f"{setting.name} must be {allowed}, but is {value}.")


@dataclass(frozen=True)
class Settings(Checked):
    """The keyword arguments of the zoo's builders. Each model reads some of them, and refuses the others."""

    history_length: int = option(50, "How many of the latest clicks form a history.", 1, 1000)
    title_length: int = option(32, "The most tokens read from a title.", 1, 512)
    abstract_length: int = option(128, "The most tokens read from an abstract.", 1, 512)
    vocabulary_size: int = option(60_000, "The most words kept, by frequency.", 2)
    word_dim: int = option(300, "The width of a word vector.", 1)
    word_vectors: str | None = option(
        None, "A GloVe or word2vec text file, .gz or .zip to start the word vectors from."
    )
    category_dim: int = option(50, "The width of a category's vector, and of a subcategory's.", 1)
    attention_dim: int = option(200, "The width of attention. In pooling, 0 gives the LSTUR paper's tanh(v.c + b).", 0)
    dropout: float = option(0.2, "The dropout rate.", 0, 0.99)
    projection: int = option(0, "Map news and user vectors to this width. 0 is the papers' architecture.", 0)
    backbone: str | None = option(None, "A keras-nlp text backbone as the news encoder. auto chooses by language.")
    freeze_news: bool = option(False, "Keep the news encoder fixed, and train the rest on its cached vectors.")

    filters: int = option(400, "The number of convolution filters.", 1)
    window: int = option(3, "The convolution's window.", 1)
    short_term: bool = option(True, "LSTUR: use the GRU over the history.")
    long_term: bool = option(True, "LSTUR: use a vector per reader.")
    mask_rate: float = option(0.5, "LSTUR: how often training hides the reader's vector.", 0, 1)
    user_rank: int | None = option(None, "LSTUR: the rank of the user table. 0 is full; the default fits the data.", 0)

    lstm_units: int = option(200, "CNE-SUE: the LSTM's width in each direction.", 1)
    cross_selection: bool = option(True, "CNE-SUE: gate the title and the abstract with each other's memory.")
    cross_attention: bool = option(True, "CNE-SUE: let the title and the abstract attend to each other.")
    gcn_depth: int = option(3, "CNE-SUE: rounds of graph convolution. 0 leaves the GCN out.", 0)
    cluster_attention: bool = option(True, "CNE-SUE: attend within and across clusters, or else pool the history.")
    user_dropout: float | None = option(
        None, "CNE-SUE: the user encoder's dropout rate. The default is dropout, or 0 with a projection.", 0, 0.99
    )

    heads: int = option(16, "NRMS: the number of attention heads.", 1)
    head_dim: int = option(16, "NRMS: the width of a head.", 1)

    feedback_delay: float = option(600.0, "live_ranker: seconds before the signals see an event.", 0)

    learning_rate: float = option(1e-3, "Adam's learning rate.", 0)
    clip_norm: float = option(0.0, "Clip the gradient's global norm to this. 0 does not clip.", 0)
    batch_size: int = option(256, "About how many clicks fill a pack.", 1)
    negatives: int = option(4, "Passed-over candidates drawn for each click.", 1)
    clicks_per_history: int = option(8, "The most clicks of a pack that share one history.", 1)
