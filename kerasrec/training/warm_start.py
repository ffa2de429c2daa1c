"""Starts a model from a pretrained sentence encoder, before it has seen a click."""

import logging
import math
from contextlib import ExitStack

import keras
import numpy as np

from kerasrec.backend import Tensor
from kerasrec.batching.groups import single_articles
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue
from kerasrec.features.kinds import Text
from kerasrec.layers.functions import dot
from kerasrec.models.encoding import encode, progress_bar
from kerasrec.models.ranker import Ranker
from kerasrec.models.stage import Compiled, Stage
from kerasrec.text import pretrained
from kerasrec.training.teacher import Teacher

log = logging.getLogger("kerasrec")

OWN_VECTORS = "its own vectors"
"""In place of a text model's name, for a model that reads no title."""

_LEARNING_RATE = 2e-3
_CATEGORY_WEIGHT = 0.4
_ARTICLES_PER_STEP = 128
_PASSES = 3
_LEAST_STEPS = 150  # a small catalogue gets more passes
_SAMPLE = 4000  # articles that suffice to find the principal axes


def warm_start(
    model: Ranker, train: Impressions, text_model: str = "auto", *, seed: int = 0, progress: bool = False
) -> str:
    """Makes a new model rank by how alike a candidate and the history read, and returns the text model's name.

    The word vectors become the text model's, and the news encoder learns to imitate it on the titles of `train`. A
    model that reads no title keeps the principal axes of its own vectors instead. With a projection, the user vector
    already starts as the mean of the history. No click is used.

    Args:
        model: A model that was built with a `projection`. If it has a `backbone`, that is the text model.
        train: The training log. Only the articles that it mentions are read.
        text_model: A keras-nlp preset, a Hugging Face model or a folder. `auto` chooses by the titles' language.
        seed: Seeds the order of the articles.
        progress: Show progress bars on a terminal.
    """
    options, rng = model.options, np.random.default_rng(seed)
    if not options.projection:
        raise KerasrecError("A warm start needs a projection, for example `lstur_con(data.train, projection=256)`.")
    rows = train.latest_clicks(options.history_length).mentioned_articles()
    catalogue, titles = model.features.catalogue(train.articles), train.articles.titles[rows]
    taught = "title" in model.news_encoder.input and not options.backbone
    name = pretrained.choose(text_model, titles) if taught else options.backbone or OWN_VECTORS
    log.info(f"Warm start from {name}")
    shown = train.times_shown()[rows] + 1e-3
    if not taught:
        sample = rng.permutation(len(rows))[:_SAMPLE]
        _keep_principal_axes(model, catalogue, rows[sample], shown[sample], progress)
        return name
    teacher = Teacher(name, progress)
    for text in [] if options.word_vectors else model.features.texts:
        _set_word_vectors(model, text, teacher)
    targets = np.zeros((catalogue.size, options.projection), np.float32)
    categories = catalogue.arrays["category"][rows] if "category" in model.news_encoder.input else 0 * rows
    targets[rows] = _targets(teacher.vectors(titles), categories, shown, options.projection)
    _imitate(model, catalogue.only(model.news_encoder.input), rows, targets, rng, progress)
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


def _set_word_vectors(model: Ranker, text: Text, teacher: Teacher) -> None:
    for node in model.stages.news.graph.downstream([text.name])[: bool(text.words)]:
        if isinstance(table := node.operation, keras.layers.Embedding):
            vectors = _reduced(teacher.vectors(text.words), table.output_dim)
            vectors[0] = 0
            table.set_weights([vectors * (0.1 * table.output_dim**0.5)])  # the size of a random start


def _keep_principal_axes(
    model: Ranker, catalogue: Catalogue, rows: np.ndarray, shown: np.ndarray, progress: bool
) -> None:
    graph, projection = model.stages.news.graph, model.news_encoder.get_layer("news_projection")
    (node,) = (node for node in graph.nodes if node.operation is projection)
    before = Stage(keras.Model(graph.inputs, node.arguments[0][0]), "news")
    vectors = encode(before, catalogue, rows, progress)["news"][rows]
    mean, axes = _principal_axes(vectors, projection.units, shown)
    projection.set_weights([axes, -mean @ axes])


def _imitate(
    model: Ranker, catalogue: Catalogue, rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator, progress: bool
) -> None:
    encoder, groups = model.news_encoder, single_articles(rows)
    packer = Packer.measured(catalogue, groups, _ARTICLES_PER_STEP)
    per_pass = math.ceil(len(rows) / _ARTICLES_PER_STEP)
    passes = max(_PASSES, math.ceil(_LEAST_STEPS / per_pass))
    order, steps = np.concatenate([rng.permutation(len(rows)) for _ in range(passes)]), passes * per_pass

    def loss(wanted: Tensor, vectors: Tensor) -> Tensor:
        return -dot(wanted, keras.ops.cast(vectors, "float32"))

    rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=_LEARNING_RATE, warmup_steps=steps // 20)
    with ExitStack() as stack:
        if model.options.freeze_news:  # it is thawed for this
            encoder.trainable = True
            stack.callback(setattr, encoder, "trainable", False)
        bar = stack.enter_context(progress_bar(len(order), "Imitating", "articles", progress))
        student = Compiled(lambda pack, training: model.stages.news.on_articles(pack, training)["news"], encoder)
        student.compile(keras.optimizers.Adam(rate), loss)
        for pack in packer.packs(groups, order):
            wanted = np.zeros((packer.sizes["articles"], targets.shape[1]), np.float32)  # padding adds no loss
            wanted[: len(pack.articles)] = targets[pack.articles]
            student.train_on_batch(pack.arrays, wanted)
            bar.update(len(pack.rows))
