"""A Keras 3 model zoo for news recommendation.

Importing this package imports no framework. Each name below loads its module when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from kerasrec.data.simulation import simulate as simulate
    from kerasrec.distribution import distribute as distribute
    from kerasrec.errors import KerasrecError as KerasrecError
    from kerasrec.evaluation.arrays import arrays as arrays
    from kerasrec.evaluation.ranking import RankingMetrics as RankingMetrics
    from kerasrec.evaluation.ranking import evaluate as evaluate
    from kerasrec.evaluation.ranking import predict as predict
    from kerasrec.evaluation.scoring import score as score
    from kerasrec.exporting.bundle import export as export
    from kerasrec.models.architecture import Architecture as Architecture
    from kerasrec.models.architecture import ranker as ranker
    from kerasrec.models.growth import grow as grow
    from kerasrec.models.inputs import Article as Article
    from kerasrec.models.inputs import Reader as Reader
    from kerasrec.models.inputs import Request as Request
    from kerasrec.models.options import Options as Options
    from kerasrec.reading.loading import load_dataset as load_dataset
    from kerasrec.reading.loading import read_articles as read_articles
    from kerasrec.saving.loading import load as load
    from kerasrec.serving.forgetting import forget as forget
    from kerasrec.serving.recommender import Recommender as Recommender
    from kerasrec.serving.replay import evaluate_lists as evaluate_lists
    from kerasrec.settings import option as option
    from kerasrec.training.feeding import batches as batches
    from kerasrec.training.job import train as train
    from kerasrec.training.next_click import fit_next_click as fit_next_click
    from kerasrec.training.warm_start import warm_start as warm_start

_HOMES = {
    "Architecture": "models.architecture",
    "Article": "models.inputs",
    "KerasrecError": "errors",
    "Options": "models.options",
    "RankingMetrics": "evaluation.ranking",
    "Reader": "models.inputs",
    "Recommender": "serving.recommender",
    "Request": "models.inputs",
    "arrays": "evaluation.arrays",
    "batches": "training.feeding",
    "distribute": "distribution",
    "evaluate": "evaluation.ranking",
    "evaluate_lists": "serving.replay",
    "export": "exporting.bundle",
    "forget": "serving.forgetting",
    "grow": "models.growth",
    "fit_next_click": "training.next_click",
    "load": "saving.loading",
    "load_dataset": "reading.loading",
    "predict": "evaluation.ranking",
    "option": "settings",
    "ranker": "models.architecture",
    "read_articles": "reading.loading",
    "score": "evaluation.scoring",
    "simulate": "data.simulation",
    "train": "training.job",
    "warm_start": "training.warm_start",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kerasrec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kerasrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
