"""The part of `live_ranker` that joins the text encoders' score with point-in-time signals."""

from datetime import timedelta
from typing import TYPE_CHECKING

import keras
import numpy as np
from keras import layers

from kerasrec.backend import Tensor
from kerasrec.batching.replay import recent_signals
from kerasrec.data.log import Impressions
from kerasrec.layers.listwise import HistorySimilarity, ListLogSoftmax, ListMean
from kerasrec.models.inputs import ReaderInputs
from kerasrec.settings import Settings

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

_WIDTH = 64
_SAMPLE = 500_000  # candidates that suffice to standardise the signals


def live_head(text_scores: Tensor, readers: ReaderInputs, train: Impressions, settings: Settings) -> Tensor:
    """Each candidate's log probability within its impression. Leaves the state after `train` in `readers.signals`."""
    from kerasrec.signals import NAMES, SignalState

    readers.signals = SignalState(timedelta(seconds=settings.feedback_delay)).before(train)
    signals = _standardise(readers.tensor("signals", None, len(NAMES), dtype="float32"), readers.signals, train)

    impression = readers.tensor("lists"), readers.lists["candidates"]
    similarity = layers.Rescaling(8.0)(HistorySimilarity()(readers.news, readers.history.lanes, readers.lists))
    text_scores = keras.ops.clip(text_scores, -30, 30)[..., None]  # an empty slot scores far below that
    features = layers.Concatenate()([signals, similarity, text_scores])
    features = layers.Concatenate()([features, features - ListMean()(features, *impression)])

    hidden = layers.Dropout(0.1, noise_shape=(None, None, 1, None))(
        layers.Dense(_WIDTH, "silu", name="candidate_layer")(features)
    )
    hidden = layers.Dense(_WIDTH, "silu", name="list_layer")(
        layers.Concatenate()([hidden, ListMean()(hidden, *impression)])
    )
    output = layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="logit")
    return ListLogSoftmax()(output(layers.Concatenate()([hidden, features]))[..., 0], *impression)


def _standardise(signals: Tensor, state: "SignalState", train: Impressions) -> Tensor:
    """A fixed map to zero mean and unit variance on `train`, under which a signal that is missing stays zero."""
    from kerasrec.signals import NAMES, without_clicks

    _, sample = recent_signals(state, train, _SAMPLE)
    flag, scale = NAMES.index("has_clicks"), 1 / np.maximum(sample.std(axis=0, dtype=np.float64), 0.1)
    offset = -sample.mean(axis=0, dtype=np.float64) * scale
    kernel = np.diag(scale)
    kernel[flag] = offset - without_clicks(offset)  # the signals that need clicks are shifted only when they are there
    kernel[flag, flag] = 1
    layer = layers.Dense(len(NAMES), trainable=False, name="standardise")
    standardised = layer(signals)
    layer.set_weights([kernel, without_clicks(offset)])
    return standardised
