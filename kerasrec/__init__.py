"""A Keras 3 model zoo for news recommendation.

Importing this package imports no framework. Each name below loads its module when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from kerasrec.data.loading import load_dataset, read_articles
    from kerasrec.data.simulation import simulate
    from kerasrec.errors import KerasrecError
    from kerasrec.evaluation.ranking import RankingMetrics, evaluate, predict
    from kerasrec.evaluation.scoring import score
    from kerasrec.models.assembly import ranker
    from kerasrec.training.feeding import batches
    from kerasrec.training.warm_start import warm_start
    from kerasrec.zoo.loading import load

_HOMES = {
    "KerasrecError": "errors",
    "RankingMetrics": "evaluation.ranking",
    "batches": "training.feeding",
    "evaluate": "evaluation.ranking",
    "load": "zoo.loading",
    "load_dataset": "data.loading",
    "predict": "evaluation.ranking",
    "ranker": "models.assembly",
    "read_articles": "data.loading",
    "score": "evaluation.scoring",
    "simulate": "data.simulation",
    "warm_start": "training.warm_start",
}
__all__ = [
    "KerasrecError",
    "RankingMetrics",
    "batches",
    "evaluate",
    "load",
    "load_dataset",
    "predict",
    "ranker",
    "read_articles",
    "score",
    "simulate",
    "warm_start",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kerasrec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kerasrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
