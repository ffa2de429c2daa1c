"""What a stage is given. It asks for the features that it needs, and the model then reads exactly those."""

from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from kerasrec.backend import Tensor
from kerasrec.batching.replay import recent_signals
from kerasrec.errors import KerasrecError
from kerasrec.features import columns
from kerasrec.features.features import USER, TrainingLog, click_times
from kerasrec.features.kinds import Category, Feature, IdList, Mentions, Number, Text, Vector
from kerasrec.layers.lookup import Lookup
from kerasrec.layers.masks import NeverEmpty, WithMask
from kerasrec.text.tokenizer import Tokenizer
from kerasrec.text.word_vectors import read_word_vectors

if TYPE_CHECKING:
    from kerasrec.signals import SignalState

_SAMPLE = 500_000  # candidates that suffice to standardise the signals
_DAMPED = 0.3  # the successors' signals are many and noisy, and at full size a head overfits them


class Declared(TrainingLog):
    """What the stages of one model have asked for so far."""

    def __init__(self, log: Any, options: Any) -> None:
        super().__init__(log, options)
        self.features: dict[str, Any] = {}
        self.news: dict[str, Tensor] = {}
        self.user: dict[str, Tensor] = {}
        self.signals: SignalState | None = None

    def declare(self, feature: Feature) -> Any:
        if feature.name not in self.features:
            self.features[feature.name] = self.fit(feature)
        if type(known := self.features[feature.name]) is not type(feature) or known.inputs != feature.inputs:
            raise KerasrecError(f"The column {feature.column!r} is asked for as two different features.")
        return known


class Columns:
    """The features of a table. They have a leading axis for the batch, and one for the steps if `axes` has it."""

    def __init__(self, declared: Declared, tensors: dict[str, Tensor], prefix: str = "", axes: tuple = ()) -> None:
        self.declared, self.tensors, self._prefix, self._axes = declared, tensors, prefix, axes

    def has(self, column: str) -> bool:
        """Whether the training log has a value in that column."""
        if not self.declared.articles.has(column):
            return False
        return any(value not in (None, "", []) for value in self.declared.articles.column(column).to_pylist())

    def ids(self, column: str) -> tuple[Tensor, int]:
        """Each value's row in a table, such as an `Embedding`'s, and the number of rows. Row 0 is any unknown value."""
        feature = self._declare(Category, column)
        return self.input(self._prefix + feature.name, *self._axes, dtype="int32"), feature.rows

    def category(self, column: str, width: int | None = None) -> Tensor:
        """A learned vector for each value, by default `category_dim` wide."""
        ids, rows = self.ids(column)
        return Lookup(rows, width or self.declared.options.category_dim, name=f"{self._prefix}{column}_vectors")(ids)

    def number(self, column: str) -> Tensor:
        """A standardised number, as a vector of width 1. A missing one is 0."""
        return self.input(self._prefix + self._declare(Number, column).name, *self._axes, 1)

    def vector(self, column: str) -> Tensor:
        """A vector that the table holds, such as a language model's. A missing one is zeros."""
        feature = self._declare(Vector, column)
        return self.input(self._prefix + feature.name, *self._axes, feature.width)

    def input(self, name: str, *shape: int | None, dtype: str = "float32") -> Tensor:
        if name not in self.tensors:
            self.tensors[name] = keras.Input(shape, dtype=dtype, name=name)
        return self.tensors[name]

    def masked(self, values: Tensor, name: str) -> Tensor:
        """`values` under the mask of the input `name`. Its `padded()` gives it and that mask as two tensors."""
        mask = self.input(f"{name}_mask", *(values.shape[1:-1] or values.shape[1:]), dtype="bool")
        result = WithMask()([values, mask])
        result.padded = lambda never_empty=True: (result, NeverEmpty()(mask) if never_empty else mask)
        result.to_batch = result.to_packs = lambda vectors: vectors
        return result

    def _declare(self, kind: type[Feature], column: str) -> Any:
        return self.declared.declare(kind(column, column))


class Article(Columns):
    """What a news encoder reads: the features of a batch of articles."""

    def text(self, column: str = "title") -> Tensor:
        """Word vectors with their mask, `(articles, steps, word_dim)`, after dropout."""
        return self.words(self.declared.options, column)[0]

    def words(self, options: Any, *texts: str) -> list[Tensor]:
        """As `text`, for several texts that share one table of words."""
        feature, ids = self.tokens(None, options, *texts)
        name = (
            "words"
            if len([f for f in self.declared.features.values() if isinstance(f, Text)]) == 1
            else f"{texts[0]}_words"
        )
        table = _table(feature, options.word_dim, options.word_vectors, name)
        dropout = keras.layers.Dropout(options.dropout)
        return [self.masked(dropout(table(tokens)), text) for tokens, text in zip(ids, texts, strict=True)]

    def tokens(self, tokenizer: Tokenizer | None, options: Any, *texts: str) -> tuple[Text, list[Tensor]]:
        """The token ids of each text, by a pretrained tokenizer or else by one that is learned on them."""
        if not any(any(columns.texts(self.declared.articles.column(text))) for text in texts):
            raise KerasrecError(
                f"The model reads each article's {' or '.join(texts)}, and the articles have none. If the column has "
                "another name, see --columns. live_ranker needs no text."
            )
        lengths = {text: options.title_length if text == "title" else options.abstract_length for text in texts}
        feature = self.declared.declare(Text(texts[0], texts[0], lengths, tokenizer, tokenizer is not None))
        return feature, [self.input(text, length, dtype="int32") for text, length in lengths.items()]

    def id_list(self, column: str, width: int, length: int = 10, vectors: str | None = None) -> Tensor:
        """A learned vector for each of an article's entities or tags, `(articles, length, width)`, with their mask."""
        feature = self.declared.declare(IdList(column, column, length=length))
        table = _table(feature, width, vectors, f"{column}_vectors")
        return self.masked(table(self.input(column, length, dtype="int32")), column)

    def mentions(self, column: str, width: int, vectors: str | None = None, name: str | None = None) -> Tensor:
        """As `id_list`, but in step with `text("title")`: for each word, the vector of the entity that it names."""
        length = self.declared.options.title_length
        feature = self.declared.declare(Mentions(f"{column}_along_title", column, length=length))
        table = _table(feature, width, vectors, name or f"{column}_mentions")
        return self.masked(table(self.input(feature.name, length, dtype="int32")), "title")

    def categories(self, options: Any) -> list[Tensor]:
        """The vectors of the category and of the subcategory."""
        return [self.category(column, options.category_dim) for column in ("category", "subcategory")]


class Reader(Columns):
    """What a user encoder reads: a batch of histories, with the events' other columns, such as the device."""

    @property
    def width(self) -> int:
        """That of a news vector."""
        return self.declared.news["news"].shape[-1]

    @cached_property
    def history(self) -> Any:
        """What the news encoder gives for each click, `(batch, history_length, ...)`, oldest first, with its mask."""
        return self.encoded("history", self.declared.options.history_length)

    @property
    def ages(self) -> Tensor:
        """The hours since each click, `(batch, history_length, 1)`, with the history's mask."""
        click_times(self.declared.log)
        return self.masked(self.input("history_ages", self.declared.options.history_length, 1), "history")

    @property
    def clicked(self) -> Columns:
        """The features of the history's articles, such as `reader.clicked.ids("category")`."""
        return Columns(self.declared, self.tensors, "history_", (self.declared.options.history_length,))

    def has(self, column: str) -> bool:
        return column in self.declared.log.attributes

    def users(self) -> tuple[Tensor, int]:
        """Each reader's row in a table, and the number of rows. Row 0 is any unknown reader."""
        return self.ids("user_id")

    def encoded(self, role: str, steps: int | None) -> Any:
        """The news encoder's outputs for each of `steps` articles: one tensor, or a dict if it gave several."""
        parts, news = {}, self.declared.news
        for name, output in news.items():
            if not (name == "loss" or name.endswith("_mask")):
                own = role if name == "news" else f"{role}_{name}"
                values = self.input(own, steps, *output.shape[1:])
                parts[name.removeprefix("news").removeprefix("_") or "vector"] = self.masked(
                    values, own if f"{name}_mask" in news else role
                )
        return parts if len(parts) > 1 else parts["vector"]

    def _declare(self, kind: type[Feature], column: str) -> Any:
        return self.declared.declare(kind(USER if column == "user_id" else f"request_{column}", column))


class Request(Reader):
    """What a scorer may read besides the user encoder's outputs and the candidates."""

    @property
    def shown(self) -> Columns:
        """The features of the candidates, such as `request.shown.number("words")`."""
        return Columns(self.declared, self.tensors, "candidates_", (None,))

    def signals(self, *names: str) -> Tensor:
        """The named signals of each candidate, or all, standardised on the training log. A missing one stays zero."""
        from kerasrec.signals import NAMES

        if unknown := set(names) - set(NAMES):
            raise KerasrecError(f"There is no signal {min(unknown)}. The signals are {', '.join(NAMES)}.")
        return keras.ops.take(self._signals, [NAMES.index(name) for name in names], axis=-1) if names else self._signals

    @cached_property
    def _signals(self) -> Tensor:
        from kerasrec.signals import NAMES, SignalState, without_clicks
        from kerasrec.signals.columns import COUNTED
        from kerasrec.signals.context import Context

        log, options = self.declared.log, self.declared.options
        columns = None if options.context == "auto" else [x for x in options.context.split(",") if x != "none"]
        state = SignalState(timedelta(seconds=options.feedback_delay), Context.of(log, columns))
        state = self.declared.signals = state.before(log)
        _, sample = recent_signals(state, log, _SAMPLE)
        flag, scale = NAMES.index("has_clicks"), scales(sample)
        scale[len(COUNTED) :] *= _DAMPED
        offset = -sample.mean(axis=0, dtype=np.float64) * scale
        kernel = np.diag(scale)
        kernel[flag] = offset - without_clicks(offset)  # those that need clicks are shifted only when they are there
        kernel[flag, flag] = 1
        layer = keras.layers.Dense(len(NAMES), trainable=False, name="standardise")
        standardised = layer(self.input("signals", None, len(NAMES)))
        layer.set_weights([kernel, without_clicks(offset)])
        return standardised


def scales(sample: np.ndarray) -> np.ndarray:
    """What standardises each column. One that never varied has taught a model nothing, so it stays without effect."""
    return (np.ptp(sample, axis=0) > 0) / np.maximum(sample.std(axis=0, dtype=np.float64), 0.1)


def _table(feature: Any, width: int, file: str | None, name: str) -> Lookup:
    """A vector for each of a feature's words or ids, which starts as in a GloVe or word2vec text file."""
    table = Lookup(feature.rows, width, keras.initializers.RandomNormal(stddev=0.1), name=name)
    table.build()
    if file:
        are_ids = isinstance(feature, Category)
        rows, found = read_word_vectors(file, [None, *feature.known] if are_ids else feature.words, width, are_ids)
        vectors = np.array(table.get_weights()[0]) * (found.std() / 0.1)
        vectors[rows] = found
        table.set_weights([vectors])
    return table
