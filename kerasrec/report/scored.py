"""What a report needs to know about a ranker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.evaluation.questions import Listed


@dataclass(frozen=True, eq=False)
class Scored:
    """A ranker's scores for a log, and what is known of its training."""

    name: str
    scores: np.ndarray
    """One per candidate, in the order of `impressions.candidates.flat()`."""
    mode: str | None = None
    """`replayed clicks` or `no clicks`, for a ranker that can read the clicks of the log that it ranks."""
    history: Mapping[str, Sequence[float]] | None = None
    """Keras's `History.history`: `loss`, `val_auc` and so on, with a value per epoch."""
    best_epoch: int | None = None
    """The epoch whose weights were kept, counted from 1."""
    is_start: bool = False
    """It is the first model before it was trained on the clicks, so the verdict is not about it."""
    validation: Impressions | None = None
    """The log that the `val_` entries of `history` were measured on."""
    settings: Mapping[str, float] = field(default_factory=dict)
    """What was chosen for a baseline on the validation part."""

    @property
    def label(self) -> str:
        """What tables call the ranker. One model may be in a report twice, in different modes."""
        return f"{self.name} ({self.mode})" if self.mode else self.name


def named_apart[T: (Scored, Listed)](models: Sequence[T], taken: set[str]) -> list[T]:
    """Numbers the models whose label is in use, such as two runs of one architecture."""
    renamed = []
    for model in models:
        numbered = (replace(model, name=f"{model.name} #{number}") for number in count(2))
        renamed.append(next(option for option in chain([model], numbered) if option.label not in taken))
        taken.add(renamed[-1].label)
    return renamed
