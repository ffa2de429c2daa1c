"""What tells one run from another."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

import kerasrec
from kerasrec import backend
from kerasrec.data.log import Impressions
from kerasrec.distribution.replicas import Replicas
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker
from kerasrec.training.options import Run
from kerasrec.training.state import RunState


def inherited(run: Run, start: Ranker, given: Mapping[str, Any]) -> Run:
    """`run` with what the starting model decides. `given` holds the fields of `run` that were chosen."""
    precision = start.dtype_policy.name
    for name, value in ("model", start.name), ("precision", precision):
        if given.get(name, value) != value:
            raise KerasrecError(f"--init keeps the starting model's {name}, {value}. Leave --{name} out.")
    if run.text_model not in ("auto", "none"):
        raise KerasrecError("--init needs no warm start. Leave --text_model out.")
    return replace(run, model=start.name, precision=precision)


def identity(run: Run, settings: Mapping[str, Any], impressions: Impressions, start: Ranker | None) -> dict[str, Any]:
    """Everything that decides a run's weights. Files count by their content, so they may move."""
    sources = {"init": start and _fingerprint(start), "data": impressions.fingerprint()}
    return plain({**asdict(run), **settings, **sources, "backend": backend.current(), "kerasrec": kerasrec.__version__})


def plain(document: Mapping[str, Any]) -> dict[str, Any]:
    """The document as it would come back from a JSON file. What JSON cannot hold becomes text."""

    def simple(value: Any) -> Any:
        return value.item() if isinstance(value, np.number | np.bool_) else str(value)

    return json.loads(json.dumps(document, default=simple), parse_constant=str)


def digest(identity: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def require_agreement(state: RunState, replicas: Replicas) -> None:
    """Refuses processes that would not take the same steps."""
    checksum = zlib.crc32(json.dumps([state.identity, state.epoch, state.step]).encode()) >> 1
    if replicas.largest(checksum) != -replicas.largest(-checksum):
        raise KerasrecError("The processes differ. Give each the same data and flags, and one --output that all see.")


def _fingerprint(model: Ranker) -> str:
    tables = {name: getattr(feature, "known", None) for name, feature in model.features.items()}
    checksum = hashlib.sha256(json.dumps([model.recipe, tables, str(model.signals and model.signals.until)]).encode())
    for weight in model.get_weights():
        checksum.update(weight.tobytes())
    return checksum.hexdigest()[:16]
