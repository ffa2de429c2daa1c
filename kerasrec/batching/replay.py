"""The signals of a training log."""

from typing import TYPE_CHECKING

import numpy as np

from kerasrec.data.log import Impressions

if TYPE_CHECKING:
    from kerasrec.signals import SignalState


def recent_signals(state: SignalState, impressions: Impressions, most: int) -> tuple[Impressions, np.ndarray]:
    """Advances `state` over a labelled log. Returns its latest part, up to `most` candidates, with the signals."""
    order = np.argsort(impressions.times, kind="stable")
    count = max(int(np.searchsorted(np.cumsum(impressions.candidates.lengths[order[::-1]]), most, "right")), 1)
    state.observe(impressions.take(order[:-count]), clicks=True)
    recent = impressions.take(order[-count:])
    return recent, state.replay(recent, clicks=True)
