"""What an encoder is given. It asks for the inputs that it needs, and packs then hold exactly those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import keras
import numpy as np

from kerasrec.backend import Tensor
from kerasrec.batching.lexicon import COLUMNS, Lexicon
from kerasrec.data.log import Impressions
from kerasrec.layers.layout import ToBatch, ToLanes, ToPacks, ToPadded
from kerasrec.layers.lookup import Lookup
from kerasrec.layers.packed import Lanes
from kerasrec.settings import Settings
from kerasrec.text.tokenizer import JsonTokenizer, Tokenizer
from kerasrec.text.word_vectors import read_word_vectors

if TYPE_CHECKING:
    from kerasrec.signals import SignalState


@dataclass(frozen=True)
class Sequences:
    """Texts or histories in a pack: a table with a row per distinct word or article, and the lanes that index it."""

    table: Tensor
    lanes: Lanes

    def in_lanes(self) -> Tensor:
        """`(packs, lanes, steps, width)`."""
        return ToLanes()(self.table, self.lanes)

    def padded(self, never_empty: bool = True) -> tuple[Tensor, Tensor]:
        """An ordinary right-padded `(batch, steps, width)` tensor and its mask, for any Keras layer.

        An empty sequence counts as one step of zeros, unless `never_empty` is off.
        """
        return ToPadded(never_empty)(self.table, self.lanes)

    def to_batch(self, vectors: Tensor) -> Tensor:
        """Takes a vector per sequence, `(packs, sequences, width)`, to the rows of `padded()`: `(batch, width)`."""
        return ToBatch()(vectors)

    def to_packs(self, vectors: Tensor) -> Tensor:
        """Takes the `(batch, width)` result of a layer on `padded()` back to the shape that an encoder returns."""
        return ToPacks()(vectors, self.lanes)


class PackInputs:
    """The Keras inputs for a pack's arrays, made when they are first asked for."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}

    def tensor(self, name: str, *shape: int | None, dtype: str = "int32") -> Tensor:
        """The input for one array. `shape` leaves out the axis of packs and the array's first axis."""
        if name not in self.tensors:
            self.tensors[name] = keras.Input((None, *shape), dtype=dtype, name=name)
        return self.tensors[name]

    def lanes(self, name: str) -> Lanes:
        widths = {"items": None, "segments": None, "spans": 2}
        return {part: self.tensor(f"{name}_{part}", width) for part, width in widths.items()}

    def text(self, name: str) -> Sequences:
        """The token ids of `title` or `abstract`."""
        return Sequences(self.tensor(f"{name}_words"), self.lanes(name))


class _Inputs(PackInputs):
    def __init__(self, train: Impressions, lexicon: Lexicon) -> None:
        super().__init__()
        self._train, self._lexicon = train, lexicon

    def _known(self, column: str) -> np.ndarray:
        """A column of the articles that the training log mentions. The catalogue may hold later ones too."""
        return getattr(self._train.articles, COLUMNS[column])[self._mentioned]

    @cached_property
    def _mentioned(self) -> np.ndarray:
        return self._train.mentioned_articles()


class ArticleInputs(_Inputs):
    """What a news encoder reads. It returns `(packs, articles, width)`."""

    def words(self, settings: Settings, *texts: str) -> Sequence[Sequences]:
        """The word vectors of `"title"`, `"abstract"` or both, from one table that is learned on those texts."""
        corpus = (text for name in texts for text in self._known(name) if text)
        tokenizer = JsonTokenizer.from_texts(corpus, settings.vocabulary_size)
        words = tokenizer.words
        table = Lookup(len(words), settings.word_dim, keras.initializers.RandomNormal(stddev=0.1), name="words")
        table.build()
        if settings.word_vectors:
            rows, found = read_word_vectors(settings.word_vectors, words, settings.word_dim)
            vectors = np.array(table.get_weights()[0]) * (found.std() / 0.1)
            vectors[rows] = found
            table.set_weights([vectors])
        dropout = keras.layers.Dropout(settings.dropout)
        return [Sequences(dropout(table(ids.table)), ids.lanes) for ids in self.tokens(tokenizer, settings, *texts)]

    def tokens(self, tokenizer: Tokenizer, settings: Settings, *texts: str) -> Sequence[Sequences]:
        """The token ids of each text."""
        self._lexicon.tokenizer = tokenizer
        self._lexicon.lengths = {name: getattr(settings, f"{name}_length") for name in texts}
        return [self.text(name) for name in texts]

    def categories(self, settings: Settings) -> list[Tensor]:
        """The vectors of each article's category and subcategory, `(packs, articles, category_dim)` each."""
        vectors = []
        for name in "category", "subcategory":
            table = Lookup(self._lexicon.learn(name, self._known(name)), settings.category_dim, name=f"{name}_vectors")
            vectors.append(table(self.tensor(name)))
        return vectors


class ReaderInputs(_Inputs):
    """What a user encoder reads. It returns `(packs, histories, width)`, or `(packs, rows, slots, width)` for a vector
    per candidate. Without a projection, that width must be `self.width`."""

    def __init__(self, train: Impressions, lexicon: Lexicon, width: int) -> None:
        super().__init__(train, lexicon)
        self.width = width
        """The width of a news vector."""
        self.signals: SignalState | None = None

    @property
    def news(self) -> Tensor:
        """`(packs, articles, width)`."""
        return self.tensor("news", self.width, dtype="float32")

    @property
    def history(self) -> Sequences:
        """The news vectors of each history, oldest first."""
        return Sequences(self.news, self.lanes("history"))

    @property
    def lists(self) -> dict[str, Tensor]:
        """`candidates`, `(packs, rows, slots)`, which index `news`, and `readers`: the history of each row."""
        return {"candidates": self.tensor("candidates", None), "readers": self.tensor("readers")}

    def users(self) -> tuple[Tensor, int]:
        """Each history's row in a table of the training log's readers, `(packs, histories)`, and the table's size."""
        return self.tensor("users"), self._lexicon.learn("user", self._train.reader_ids())

    def clusters(self, part: str) -> Tensor:
        """The histories' clusters by category: `places`, `owners` or `members`."""
        self._lexicon.learn("category", self._known("category"))
        return self.tensor(f"cluster_{part}", *([] if part == "owners" else [None]))
