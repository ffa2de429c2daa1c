"""Lets Keras's stock callbacks follow metrics that another callback measures."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras.callbacks import Callback


def arranged(callbacks: Iterable[Callback]) -> list[Callback]:
    """The callbacks, with those first that name in `adds` what they put into the logs.

    Higher is better for all such metrics. Keras can tell that only of compiled ones, so it is told here.
    """
    callbacks = sorted(callbacks, key=lambda callback: not hasattr(callback, "adds"))
    added = {name for callback in callbacks for name in getattr(callback, "adds", ())}
    for callback in callbacks:
        if getattr(callback, "monitor", None) in added and getattr(callback, "mode", None) == "auto":
            callback.mode = "max"
    return callbacks
