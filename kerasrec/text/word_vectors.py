"""Word vectors from a GloVe or word2vec text file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kerasrec.errors import KerasrecError


def read_word_vectors(path: str | Path, words: Sequence[str], width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `words` that the file holds, and their vectors. A lower-case entry wins over other spellings."""
    rows = {word: row for row, word in enumerate(words)}
    found: dict[int, np.ndarray] = {}
    number = 0
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                word, _, rest = line.rstrip().replace("\t", " ").partition(" ")
                row = rows.get(word.lower())
                is_header = number == 1 and word.isdigit() and rest.isdigit()
                if row is None or is_header or (row in found and word != word.lower()):
                    continue
                values = rest.split()
                if len(values) > width and not re.fullmatch(
                    r"-?[0-9.]*[0-9](e.*)?", values[0]
                ):  # a phrase, such as ". . ."
                    continue
                if len(values) != width:
                    raise ValueError(f"it has {len(values)} numbers, but word_dim is {width}")
                found[row] = np.asarray_chkfinite(values, np.float32)
    except (OSError, ValueError) as error:
        place = f"{path}, line {number}" if number else path
        raise KerasrecError(f"{place}: cannot read word vectors as GloVe or word2vec text: {error}.") from error
    if not found:
        raise KerasrecError(f"{path} holds none of the catalogue's words. Is it a GloVe or word2vec text file?")
    return np.fromiter(found, np.int64), np.stack(list(found.values()))
