"""Writing a folder whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasrec.errors import KerasrecError


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a temporary folder, whose content appears at `path` if the block ends without an error.

    Raises:
        KerasrecError: if `path` is anything but missing or an empty folder, and in place of an `OSError`.
    """
    target = path.resolve()
    try:
        _require_vacant(path)
        # A folder that exists may be a mount or the working directory, so it is filled and not replaced.
        inside = target.exists()
        staging = (target if inside else target.parent) / f".partial-{secrets.token_hex(6)}"
        staging.mkdir(parents=True)
        try:
            yield staging
            _require_vacant(path, staging.name)
            if inside:
                for entry in list(staging.iterdir()):
                    entry.rename(target / entry.name)
            else:
                staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise KerasrecError(f"Cannot write {path}: {error.strerror or error}.") from error


def _require_vacant(path: Path, own: str = "") -> None:
    """Refuses a file, and a folder that holds anything besides `own`."""
    if path.exists() and (not path.is_dir() or any(entry.name != own for entry in path.iterdir())):
        raise KerasrecError(f"{path} already exists, and an export overwrites nothing. Name a new or empty folder.")
