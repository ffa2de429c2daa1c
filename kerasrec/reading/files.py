"""Opens files, whether plain, gzipped or inside a zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from kerasrec.errors import KerasrecError
from kerasrec.reading.options import MAX_LINE, MAX_UNPACKED

File = Path | zipfile.Path
BLOCK = 2**24
"""About how many characters are parsed at a time."""

_IMPOSTORS: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`",
    (b"<!doctype html", b"<html"): "is a web page, not the data. Download it again",
}


def split_name(file: File) -> tuple[str, str]:
    """A file's stem and suffix in lower case, without any `.gz`."""
    path = Path(file.name.lower().removesuffix(".gz"))
    return path.stem, path.suffix


@contextmanager
def open_binary(file: File) -> Iterator[IO[bytes]]:
    """A file's bytes. A failure to read them, inside the `with` block too, becomes a `KerasrecError`."""
    try:
        with file.open("rb") as raw:
            stream: Any = gzip.GzipFile(fileobj=raw) if file.name.lower().endswith(".gz") else raw
            start = stream.read(64).lstrip().lower()
            for mark, cause in _IMPOSTORS.items():
                if start.startswith(mark):
                    raise KerasrecError(f"{file} {cause}.")
            stream.seek(0)
            yield stream
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, pa.ArrowInvalid) as error:
        raise KerasrecError(f"{file} is damaged, cut off or of another format: {error}") from error
    except (OSError, RuntimeError) as error:  # zipfile raises RuntimeError for passwords and unknown compression
        raise KerasrecError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def open_zip(path: Path) -> zipfile.Path:
    """The top of a zip, which is read in place and never unpacked to disk."""
    with open_binary(path):
        archive = zipfile.ZipFile(path)
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED:
        raise KerasrecError(f"{path} unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED:,}.")
    return zipfile.Path(archive)


class Lines:
    """A text file in whole lines that end in a line feed, with a count of those read so far."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str) -> None:
        self.name = name
        self.count = 0
        self._size = 0
        self._encoding = encoding
        # Undecodable bytes are let through here and refused in `read`, which knows their line.
        self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")

    def read(self, size: int = 0) -> str:
        """The lines that hold the next `size` characters, at least one. Empty at the end of the file."""
        text = ""
        try:
            text = self._text.read(size) + self._text.readline(MAX_LINE + 1)
            data = b"" if text.isascii() else text.encode()
        except UnicodeError as error:
            line = self.count + text.count("\n", 0, getattr(error, "start", 0)) + 1
            raise KerasrecError(
                f"{self.name}, line {line}: the text is not {self._encoding}. Name its encoding with --encoding, "
                "such as cp1252 or utf-16."
            ) from None
        start = 0
        while len(text) - start > MAX_LINE:
            if (end := text.rfind("\n", start, start + MAX_LINE + 1)) < 0:
                line = self.count + text.count("\n", 0, start) + 1
                raise KerasrecError(f"{self.name}, line {line}: a line may hold at most {MAX_LINE:,} characters.")
            start = end + 1
        self._size += len(data or text)
        if self._size > MAX_UNPACKED:
            raise KerasrecError(f"{self.name} holds more than the limit of {MAX_UNPACKED:,} bytes.")
        if text and not text.endswith("\n"):
            text += "\n"
        self.count += text.count("\n")
        return text.replace("\ufeff", "")  # files joined end to end hold a byte-order mark at each seam
