"""The mean of a sequence."""

from keras import ops

from kerasrec.backend import Tensor
from kerasrec.layers.functions import serializable
from kerasrec.layers.sequences import SequenceLayer, Sequences


@serializable
class MaskedMean(SequenceLayer):
    """Pools `(..., steps, width)` into the mean of the real steps, or zeros if there are none."""

    pools = True

    def apply(self, sequences: Sequences, *_: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        weights = sequences.softmax(ops.zeros_like(sequences.map(lambda x: x[..., :1]).values[..., 0]))
        return sequences.sum(weights), weights
