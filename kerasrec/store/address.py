"""Tells a store from other data, without importing a database library."""

import re
from os import PathLike
from pathlib import Path

type Address = str | PathLike[str]
"""An SQLite file, or a `postgresql://` URL."""


def is_url(address: Address) -> bool:
    return isinstance(address, str) and bool(re.match(r"[\w+]+://", address))


def is_store(address: Address) -> bool:
    if is_url(address):
        return str(address).startswith("postgres")
    try:
        with Path(address).expanduser().open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def without_password(address: Address) -> str:
    """The address as messages and a run's record may show it."""
    text = str(address)
    return re.sub(r"(://[^:/@]*:).*(?=@)|(password=)[^&]*", r"\1\2***", text) if is_url(address) else text
