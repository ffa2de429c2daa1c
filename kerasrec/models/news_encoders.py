"""The zoo's news encoders in one place, to combine with any user encoder."""

from kerasrec.zoo.cne_sue import collaborative
from kerasrec.zoo.lstur import title_cnn
from kerasrec.zoo.naml import multi_view
from kerasrec.zoo.nrms import title_self_attention

__all__ = ["collaborative", "multi_view", "title_cnn", "title_self_attention"]
