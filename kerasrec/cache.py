"""Where results that can be computed again are kept."""

import os
from pathlib import Path


def cache_dir(kind: str) -> Path:
    """The folder for one kind of cached result, under `KERASREC_CACHE` or the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kerasrec"
    return Path(os.environ.get("KERASREC_CACHE") or default) / kind
