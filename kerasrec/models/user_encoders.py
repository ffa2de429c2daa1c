"""The zoo's user encoders in one place, to combine with any news encoder."""

from kerasrec.zoo.cne_sue import structural
from kerasrec.zoo.lstur import gru_concatenated, gru_initialised
from kerasrec.zoo.naml import history_attention
from kerasrec.zoo.nrms import history_self_attention

__all__ = ["gru_concatenated", "gru_initialised", "history_attention", "history_self_attention", "structural"]
