"""Point-in-time signals: what was known about each candidate when it was shown. NumPy and Numba only."""

from kerasrec.signals.columns import NAMES, without_clicks
from kerasrec.signals.state import SignalState

__all__ = ["NAMES", "SignalState", "without_clicks"]
