"""Checks a `.keras` file before Keras reads it, so that a damaged or padded one costs little."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from kerasrec.errors import KerasrecError

ALWAYS_UNPACKED = 32 * 2**20
MOST_GROWTH = 100
"""Beyond `ALWAYS_UNPACKED` bytes, a zip may unpack to this many times its size. Keras itself does not compress."""
LARGEST_CONFIG = 8 * 2**20
DEEPEST = 100
"""Levels of JSON. A model's own take about 25."""


def read_config(path: Path) -> dict[str, Any]:
    """The file's `config.json`, once every member has been found sound."""
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise KerasrecError(f"Cannot read {path}: {error.strerror}. `kerasrec zoo` lists the presets.") from error
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise KerasrecError(f"{path} is not a .keras file, or it was cut short.") from error
    with archive:
        if "config.json" not in archive.namelist():
            raise KerasrecError(f"{path} is not a .keras file: it has no config.json.")
        try:
            _check(archive)
            return _document(archive, "config.json")
        except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise KerasrecError(f"Cannot load {path}: it is damaged: {error}.") from error


def _check(archive: zipfile.ZipFile) -> None:
    _check_sizes(archive)
    for name in archive.namelist():
        with archive.open(name) as member:
            while member.read(2**20):  # verifies the checksum, which h5py's seeks would skip
                pass
        if name.endswith(".json"):
            _document(archive, name)
        elif name.endswith(".npz"):
            with archive.open(name) as member, zipfile.ZipFile(member) as inner:
                _check_sizes(inner, archive.getinfo(name).compress_size)


def _check_sizes(archive: zipfile.ZipFile, packed: int | None = None) -> None:
    members = archive.infolist()
    packed = Path(archive.filename or "").stat().st_size if packed is None else packed
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed in a way that Keras never writes")
    too_large = [each for each in members if "/" not in each.filename and each.filename.endswith(".json")]
    too_large = [each for each in too_large if each.file_size > LARGEST_CONFIG]
    if too_large or sum(member.file_size for member in members) > max(ALWAYS_UNPACKED, MOST_GROWTH * packed):
        largest = max(too_large or members, key=lambda member: member.file_size)
        raise ValueError(f"{largest.filename} unpacks to {largest.file_size / 1e6:,.0f} MB, which no such model needs")


def _document(archive: zipfile.ZipFile, name: str) -> Any:
    try:
        document = json.loads(archive.read(name))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON, or is nested too deeply") from error
    if not isinstance(document, dict) and name == "config.json":
        raise ValueError(f"{name} is not a JSON object")
    level: list[Any] = [[document]]
    for _ in range(DEEPEST):
        values = (value for part in level for value in (part.values() if isinstance(part, dict) else part))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise ValueError(f"{name} is nested over {DEEPEST} levels deep")
    return document
