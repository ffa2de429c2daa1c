"""A Keras 3 model zoo for news recommendation.

Importing this package imports no framework. Each name below loads its module when it is first used.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "KerasrecError": "errors",
    "RankingMetrics": "evaluation.ranking",
    "Recommender": "serving.recommender",
    "batches": "training.feeding",
    "distribute": "distribution",
    "evaluate": "evaluation.ranking",
    "export": "exporting.bundle",
    "forget": "models.forgetting",
    "grow": "models.growth",
    "load": "zoo.loading",
    "load_dataset": "data.loading",
    "predict": "evaluation.ranking",
    "ranker": "models.assembly",
    "read_articles": "data.loading",
    "score": "evaluation.scoring",
    "simulate": "data.simulation",
    "warm_start": "training.warm_start",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kerasrec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kerasrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
