"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kerasrec.errors import KerasrecError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty temporary file that takes the place of `path` if the block ends without an error.

    Missing folders are made. The temporary name keeps the suffixes, from which Keras chooses a file format.

    Raises:
        KerasrecError: in place of an `OSError`, such as a full disk. An earlier file at `path` is then intact.
    """
    target = Path(os.path.realpath(path))  # a link keeps pointing at the new file
    temporary = target.parent / f".partial-{secrets.token_hex(6)}{''.join(Path(path).suffixes[-2:])}"
    try:
        if target.exists() and not target.is_file():
            raise KerasrecError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        with suppress(FileExistsError):  # the next line gives the clearer "Not a directory"
            target.parent.mkdir(parents=True)
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise KerasrecError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
