"""Lists and opens files, whether plain, gzipped or inside a zip."""

import glob
import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from kerasrec.errors import KerasrecError
from kerasrec.reading.options import MAX_LINE, MAX_PACKING, MAX_UNPACKED

File = Path | zipfile.Path
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *JSON_LINES)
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


def is_zip(file: File) -> bool:
    return isinstance(file, Path) and file.suffix.lower() == ".zip" and file.is_file()


def children(folder: File) -> list[File]:
    """What a folder or zip holds, less the files that systems and Spark keep for themselves."""
    with _reporting(folder):
        inside: list[File] = list((open_zip(folder) if is_zip(folder) else folder).iterdir())
    if any(child.name == "_delta_log" for child in inside):
        raise KerasrecError(f"{folder} is a Delta table, whose files hold deleted rows too. Export it as Parquet.")
    return sorted((child for child in inside if _is_visible(child.name)), key=_natural)


def table_files(place: File) -> list[File]:
    """The files of a table that is given as one file, or as a folder, a zip or a glob of many."""
    if place.is_dir() or is_zip(place):
        parts = children(place)
    elif place.exists() or not re.search(r"[*?[]", str(place)):
        return [place]
    else:
        matches = map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207, as the pattern may be absolute
        shown = (path for path in matches if all(map(_is_visible, set(path.parts) - set(Path(str(place)).parts))))
        parts = sorted(shown, key=_natural)
    found: list[File] = []
    for part in parts:
        if part.is_dir() or is_zip(part) or split_name(part)[1] in ("", *SUFFIXES, *SPREADSHEETS):
            found += table_files(part)
        else:
            logging.getLogger("kerasrec").warning("%s is ignored: it is not CSV, Parquet or JSON Lines.", part)
    return found


def partition(file: File) -> dict[str, str | None]:
    """The columns that Hive's layout keeps in the names of a file's folders, as in `date=2024-03-13/part-0.csv`."""
    pairs = (name.split("=", 1) for name in takewhile(lambda name: "=" in name, Path(str(file)).parts[-2::-1]))
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def stamp(file: File) -> tuple[int, int, int]:
    """The size and the times of change of a file, or of the zip that holds it."""
    with _reporting(file):
        stat = (file if isinstance(file, Path) else Path(str(file.root.filename))).stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def packed_size(file: File) -> int:
    """The bytes that a file takes on disk, or in its zip."""
    return file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).compress_size


def check_unpacked(file: File, size: int, packed: float) -> None:
    """Refuses a file of which `packed` bytes unpack to `size`, if that is more than real data does."""
    if size > MAX_UNPACKED:
        raise KerasrecError(f"{file} unpacks to {size:,} bytes or more, and the limit is {MAX_UNPACKED:,}.")
    if size > 2**20 + MAX_PACKING * packed:
        raise KerasrecError(
            f"{file} unpacks to over {MAX_PACKING} times its size, which is the limit. If it really is a table, "
            "give it as uncompressed CSV."
        )


@contextmanager
def open_binary(file: File) -> Iterator[IO[bytes]]:
    """A file's bytes. A failure to read them, inside the `with` block too, becomes a `KerasrecError`."""
    with _reporting(file), file.open("rb") as raw:
        stream: Any = _Gzip(file, raw) if file.name.lower().endswith(".gz") else raw
        start = stream.read(64).lstrip().lower()
        for mark, cause in _IMPOSTORS.items():
            if start.startswith(mark):
                raise KerasrecError(f"{file} {cause}.")
        stream.seek(0)
        yield stream


def open_zip(path: File) -> zipfile.Path:
    """The top of a zip, which is read in place and never unpacked to disk."""
    with open_binary(path):
        archive = zipfile.ZipFile(str(path))
    check_unpacked(path, sum(member.file_size for member in archive.infolist()), packed_size(path))
    for member in archive.infolist():
        check_unpacked(zipfile.Path(archive, member.filename), member.file_size, member.compress_size)
    return zipfile.Path(archive)


@contextmanager
def _reporting(file: File) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, pa.ArrowInvalid) as error:
        raise KerasrecError(f"{file} is damaged, cut off or of another format: {error}") from error
    except (OSError, RuntimeError) as error:  # zipfile raises RuntimeError for passwords and unknown compression
        raise KerasrecError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and ("=" in name or not name.startswith("_"))


def _natural(file: File) -> list[str]:
    """Sorts `day_2` before `day_10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(file))]


class _Gzip(gzip.GzipFile):
    """Unlike a zip, gzip does not state its unpacked size, so the limits are checked as it is read."""

    def __init__(self, file: File, raw: IO[bytes]) -> None:
        super().__init__(fileobj=raw)
        self._file, self._raw, self._packed = file, raw, packed_size(file)

    def read(self, size: int | None = -1) -> bytes:
        return b"".join(iter(self.read1, b"")) if size is None or size < 0 else self._checked(super().read(size))

    def read1(self, size: int = 2**20) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        check_unpacked(self._file, self.tell(), min(self._raw.tell(), self._packed))
        return data


class Lines:
    """A text file in whole lines that end in a line feed, with a count of those read so far."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str) -> None:
        self.name = name
        self.count = 0
        self._encoding = encoding
        # Undecodable bytes are let through here and refused in `read`, which knows their line.
        self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")

    def close(self) -> None:
        self._text.close()

    def read(self, size: int = 0) -> str:
        """The lines that hold the next `size` characters, at least one. Empty at the end of the file."""
        text = ""
        try:
            text = self._text.read(size) + self._text.readline(MAX_LINE + 1)
            if not text.isascii():
                text.encode()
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
        if text and not text.endswith("\n"):
            text += "\n"
        count = text.count("\n")
        if count > max(2**21, len(text) // 4):  # a spreadsheet's unused rows are fewer
            raise KerasrecError(f"{self.name}: millions of empty lines follow line {self.count}. Remove them.")
        self.count += count
        return text.replace("\ufeff", "")  # files joined end to end hold a byte-order mark at each seam
