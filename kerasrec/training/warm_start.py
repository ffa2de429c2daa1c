"""Starts a model from a pretrained sentence encoder, before it has seen a click."""

import logging
import math

import keras
import numpy as np

from kerasrec.backend import Tensor
from kerasrec.batching.groups import single_articles
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.scoring import encode, progress_bar
from kerasrec.layers import packed
from kerasrec.models.ranker import Ranker
from kerasrec.text import pretrained
from kerasrec.text.tokenizer import JsonTokenizer
from kerasrec.training.mean_start import needs_teaching, start_as_mean, teach_mean
from kerasrec.training.student import as_student
from kerasrec.training.teacher import Teacher

log = logging.getLogger("kerasrec")

WARM_PROJECTION = 256
"""The projection that the command gives a model for its warm start."""

_CATEGORY_WEIGHT = 0.4
_ARTICLES_PER_STEP = 128
_PASSES = 3
_LEAST_STEPS = 150  # a small catalogue gets more passes
_SAMPLE = 4000  # articles that suffice to find a backbone's principal axes


def warm_start(
    model: Ranker, train: Impressions, text_model: str = "auto", *, seed: int = 0, progress: bool = False
) -> str:
    """Makes a new model rank by how alike a candidate and the history read, and returns the text model's name.

    The word vectors become the text model's, and the news encoder learns to imitate it on the titles of `train`. The
    user encoder starts as a mean of the history. No click is used.

    Args:
        model: A model that was built with a `projection`. If it has a `backbone`, that is the text model.
        train: The training log. Only the articles that it mentions are read.
        text_model: A keras-nlp preset, a Hugging Face model or a folder. `auto` chooses by the titles' language.
        seed: Seeds the order of the articles.
        progress: Show progress bars on a terminal.
    """
    settings, rng = model.settings, np.random.default_rng(seed)
    if not settings.projection:
        raise KerasrecError("A warm start needs a projection, for example `lstur_con(data.train, projection=256)`.")
    rows = train.latest_clicks(settings.history_length).mentioned_articles()
    catalogue, titles = model.lexicon.catalogue(train.articles), train.articles.titles[rows]
    name = settings.backbone or pretrained.choose(text_model, titles)
    log.info(f"Warm start from {name}")
    shown = train.times_shown()[rows] + 1e-3
    if settings.backbone:
        sample = rng.permutation(len(rows))[:_SAMPLE]
        _project_backbone(model, catalogue, rows[sample], shown[sample], progress)
    else:
        teacher = Teacher(name, progress)
        if isinstance(model.lexicon.tokenizer, JsonTokenizer) and not settings.word_vectors:
            _set_word_vectors(model, teacher.vectors(model.lexicon.tokenizer.words))
        targets = np.zeros((catalogue.size, settings.projection), np.float32)
        categories = catalogue.labels["category"][rows] if "category" in model.news_encoder.input else 0 * rows
        targets[rows] = _targets(teacher.vectors(titles), categories, shown, settings.projection)
        _imitate(model, catalogue, rows, targets, rng, progress)
    start_as_mean(model, catalogue, rng.permutation(rows)[:_ARTICLES_PER_STEP])
    if needs_teaching(model):
        teach_mean(model, train, rng)
    return name


def _principal_axes(vectors: np.ndarray, count: int, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, and `count` axes of most variance around it. Axes past the vectors' own width are zero.

    Sentence vectors share a large common part. Left in, it makes the mean of any history favour the same bland titles.
    """
    mean = np.average(vectors, axis=0, weights=weights).astype(np.float32)
    axes = np.linalg.eigh(((vectors - mean).T @ (vectors - mean)).astype(np.float64))[1][:, ::-1]
    return mean, (axes @ np.eye(len(axes), count)).astype(np.float32)


def _reduced(vectors: np.ndarray, width: int, weights: np.ndarray | None = None) -> np.ndarray:
    mean, axes = _principal_axes(vectors, width, weights)
    return keras.utils.normalize((vectors - mean) @ axes)


def _targets(titles: np.ndarray, categories: np.ndarray, shown: np.ndarray, width: int) -> np.ndarray:
    """The teacher's vectors around the typical candidate, with articles of one category made a little more alike."""
    frequent = np.argsort(-np.bincount(categories), kind="stable")[:width]
    marks = _CATEGORY_WEIGHT * (categories[:, None] == frequent).astype(np.float32)
    return _reduced(np.hstack([_reduced(titles, titles.shape[1], shown), marks]), width, shown)


def _set_word_vectors(model: Ranker, vectors: np.ndarray) -> None:
    table = model.news_encoder.get_layer("words")
    vectors = _reduced(vectors, table.output_dim) * (0.1 * table.output_dim**0.5)  # the size of a random start
    vectors[0] = 0
    table.set_weights([vectors])


def _project_backbone(model: Ranker, catalogue: Catalogue, rows: np.ndarray, shown: np.ndarray, progress: bool) -> None:
    projection = model.news_encoder.get_layer("news_projection")
    vectors = encode(keras.Model(model.news_encoder.input, projection.input), catalogue, rows, progress)[rows]
    mean, axes = _principal_axes(vectors, projection.units, shown)
    projection.set_weights([axes, -mean @ axes])


def _imitate(
    model: Ranker, catalogue: Catalogue, rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator, progress: bool
) -> None:
    encoder, groups = model.news_encoder, single_articles(rows)
    packer = Packer.measured(catalogue, encoder.input, groups, _ARTICLES_PER_STEP)
    per_pass = math.ceil(len(rows) / _ARTICLES_PER_STEP)
    passes = max(_PASSES, math.ceil(_LEAST_STEPS / per_pass))
    order, steps = np.concatenate([rng.permutation(len(rows)) for _ in range(passes)]), passes * per_pass

    def loss(wanted: Tensor, vectors: Tensor) -> Tensor:
        return -packed.dot(wanted, keras.ops.cast(vectors, "float32"))

    with (
        as_student(encoder, steps, loss) as student,
        progress_bar(len(order), "Imitating", "articles", progress) as bar,
    ):
        for pack in packer.packs(groups, order):
            wanted = np.zeros((1, packer.sizes["articles"], targets.shape[1]), np.float32)  # padding adds no loss
            wanted[0, : len(pack.articles)] = targets[pack.articles]
            student.train_on_batch({name: pack.arrays[name][None] for name in encoder.input}, wanted)
            bar.update(len(pack.rows))
