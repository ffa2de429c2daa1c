"""Word vectors from a GloVe or word2vec text file, which may be in a `.gz` or a `.zip`."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from kerasrec.errors import KerasrecError

_LONGEST_LINE = 1_000_000
_MOST_EMPTY_LINES = 1000


def read_word_vectors(
    path: str | Path, words: Sequence[str | None], width: int, are_ids: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `words` that the file holds, and their vectors. A lower-case entry wins over other spellings,
    but ids must match exactly."""
    what, setting = ("ids", "the model's width for them") if are_ids else ("words", "word_dim")
    rows = {word: row for row, word in enumerate(words)}
    found: dict[int, np.ndarray] = {}
    number = empty = 0
    try:
        with ExitStack() as stack:
            for number, line in enumerate(_lines(_open(Path(path).expanduser(), width, stack)), 1):
                word, _, rest = line.rstrip().replace("\t", " ").partition(" ")
                if (empty := empty + (not rest)) > _MOST_EMPTY_LINES:
                    raise ValueError(f"over {_MOST_EMPTY_LINES:,} lines hold no numbers")
                row = rows.get(word if are_ids else word.lower())
                is_header = number == 1 and word.isdigit() and rest.isdigit()
                if row is None or is_header or (row in found and word != word.lower()):
                    continue
                values = rest.split()
                if len(values) > width and not re.fullmatch(
                    r"-?[0-9.]*[0-9](e.*)?", values[0]
                ):  # a phrase, such as ". . ."
                    continue
                if len(values) != width:
                    raise ValueError(f"it has {len(values)} numbers, but {setting} is {width}")
                found[row] = np.asarray_chkfinite(values, np.float32)
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        place = f"{path}, line {number}" if number else path
        raise KerasrecError(f"{place}: cannot read word vectors as GloVe or word2vec text: {error}.") from error
    if not found:
        raise KerasrecError(f"{path} holds none of the catalogue's {what}. Is it a GloVe or word2vec text file?")
    return np.fromiter(found, np.int64), np.stack(list(found.values()))


def _open(path: Path, width: int, stack: ExitStack) -> Any:
    """The file's bytes. Of a zip, those of its one file with vectors of this width."""
    if path.suffix.lower() != ".zip":
        return stack.enter_context(gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*\.(txt|vec)$", name)]
    widths = {name: _width(archive.open(name)) for name in names}
    fitting = [name for name in names if widths[name] == width]
    if len(fitting) != 1:
        held = ", ".join(f"{name} of width {widths[name]}" for name in names) or "no .txt or .vec file"
        raise ValueError(f"it needs exactly one file as wide as word_dim, {width}, but holds {held}")
    return archive.open(fitting[0])


def _width(file: IO[bytes]) -> int:
    first = file.readline(_LONGEST_LINE).removeprefix(b"\xef\xbb\xbf").split()
    return int(first[1]) if len(first) == 2 and all(map(bytes.isdigit, first)) else len(first[1:])


def _lines(file: IO[bytes]) -> Iterator[str]:
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ValueError(f"the next line has over {_LONGEST_LINE:,} characters")
            yield line
