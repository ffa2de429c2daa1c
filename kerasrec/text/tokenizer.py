"""Text to token ids."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, trainers

from kerasrec.data.ragged import Ragged, slices

UNKNOWN_WORD = "[UNK]"
_CHUNK = 10_000  # texts at a time: an encoding is far larger than its ids
_NORMALIZER = normalizers.Sequence([normalizers.NFC(), normalizers.BertNormalizer(strip_accents=False)])
_SPLITTER = pre_tokenizers.BertPreTokenizer()


def words_of(text: str) -> list[str]:
    """The words that a learned vocabulary gives an id each."""
    return [word for word, _ in _SPLITTER.pre_tokenize_str(_NORMALIZER.normalize_str(text))]


class Tokenizer(Protocol):
    def encode(self, texts: Sequence[str], length: int) -> Ragged:
        """At most `length` token ids per text."""

    def save(self, folder: Path) -> None: ...


class JsonTokenizer:
    """A tokenizer that is one `tokenizer.json` file: the words of a catalogue, or a pretrained model's pieces."""

    FILE = "tokenizer.json"

    def __init__(self, tokenizer: tokenizers.Tokenizer) -> None:
        tokenizer.no_padding()
        self._tokenizer = tokenizer

    @classmethod
    def from_texts(cls, texts: Iterable[str], size: int) -> Self:
        """Learns the `size` most frequent words, in lower case with their accents. Id 0 is the unknown word."""
        tokenizer = tokenizers.Tokenizer(models.WordLevel(unk_token=UNKNOWN_WORD))
        tokenizer.normalizer, tokenizer.pre_tokenizer = _NORMALIZER, _SPLITTER
        trainer = trainers.WordLevelTrainer(vocab_size=size, special_tokens=[UNKNOWN_WORD], show_progress=False)
        tokenizer.train_from_iterator(texts, trainer)
        return cls(tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(tokenizers.Tokenizer.from_file(str(folder / cls.FILE)))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / self.FILE), pretty=False)

    @property
    def words(self) -> list[str]:
        """The vocabulary, in the order of its ids."""
        ids = self._tokenizer.get_vocab()
        return sorted(ids, key=ids.__getitem__)

    def with_words(self, words: Iterable[str]) -> Self:
        """A copy of a word tokenizer that also knows `words`. The known ones keep their ids."""
        copy = tokenizers.Tokenizer.from_str(self._tokenizer.to_str())
        ids = {word: row for row, word in enumerate(dict.fromkeys([*self.words, *words]))}
        copy.model = models.WordLevel(ids, unk_token=UNKNOWN_WORD)
        return type(self)(copy)

    def with_prefix(self, prefix: str, lower_case: bool = False) -> Self:
        """A copy whose own file puts `prefix` before each text, so that whatever reads the file does too."""
        if not (prefix or lower_case):
            return self
        copy = tokenizers.Tokenizer.from_str(self._tokenizer.to_str())
        steps = [prefix and normalizers.Prepend(prefix), lower_case and normalizers.Lowercase(), copy.normalizer]
        copy.normalizer = normalizers.Sequence([step for step in steps if isinstance(step, normalizers.Normalizer)])
        return type(self)(copy)

    def encode(self, texts: Sequence[str], length: int) -> Ragged:
        self._tokenizer.enable_truncation(length)
        chunks = (list(texts[rows]) for rows in slices(len(texts), _CHUNK))
        return Ragged.from_rows(text.ids for chunk in chunks for text in self._tokenizer.encode_batch_fast(chunk))


class PresetTokenizer:
    """The tokenizer of a preset in keras-nlp's own format."""

    FILE = "keras_nlp_tokenizer.json"

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @classmethod
    def load(cls, folder: Path) -> Self:
        import keras

        tokenizer = keras.saving.deserialize_keras_object(json.loads((folder / cls.FILE).read_text(encoding="utf-8")))
        tokenizer.load_assets(str(folder))
        return cls(tokenizer)

    def save(self, folder: Path) -> None:
        import keras

        (folder / self.FILE).write_text(
            json.dumps(keras.saving.serialize_keras_object(self._tokenizer)), encoding="utf-8"
        )
        self._tokenizer.save_assets(str(folder))

    def encode(self, texts: Sequence[str], length: int) -> Ragged:
        marks = (getattr(self._tokenizer, f"{side}_token_id", None) for side in ("start", "end"))
        start, end = ([] if mark is None else [mark] for mark in marks)
        room = max(length - len(start) - len(end), 0)
        rows = self._tokenizer(list(texts)) if len(texts) else []
        return Ragged.from_rows([*start, *row[:room], *end][:length] for row in rows)


def load_tokenizer(folder: Path) -> Tokenizer | None:
    """The tokenizer that was saved in `folder`, if one was."""
    kinds: tuple[Any, ...] = (JsonTokenizer, PresetTokenizer)
    return next((kind.load(folder) for kind in kinds if (folder / kind.FILE).exists()), None)
