"""The pretrained models that ship in the package. Listing them imports no framework."""

import hashlib
import json
from pathlib import Path
from typing import Any

from kerasrec.errors import KerasrecError

FOLDER = Path(__file__).parent / "zoo" / "weights"
INDEX = FOLDER / "index.json"
TERMS = "The presets were trained on a sample of MIND, whose licence allows non-commercial research only."


def index() -> dict[str, dict[str, Any]]:
    """By name, each preset's `sha256`, `bytes`, `text_model` and its `scores` on the MIND sample's dev split."""
    return json.loads(INDEX.read_text(encoding="utf-8"))


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def verified_path(name: str) -> Path:
    """The file of a preset, once it has matched its pinned checksum."""
    if name not in index():
        raise KerasrecError(f"There is no preset {name}. The presets are {', '.join(index())}.")
    path = FOLDER / f"{name}.keras"
    if not path.is_file() or checksum(path) != index()[name]["sha256"]:
        raise KerasrecError(f"The file of the preset {name} is missing or damaged. Install kerasrec again.")
    return path
