#!/usr/bin/env python3
"""Trains a preset by its recipe, and puts it into the package.

Usage: python zoo/make_preset.py lstur_con.mind_sample PATH_TO_THE_MIND_SAMPLE

Training sees the `train` split alone, without its reader ids. `dev` is read only to score the finished file.
"""

import io
import json
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

import kerasrec
from kerasrec import presets
from kerasrec.cli.main import main
from kerasrec.data.log import UNKNOWN
from kerasrec.data.writing import write_mind


def halve(source: Path, target: Path) -> None:
    """Copies a `.keras` file with its weights in 16 bits. Keras widens them again as it loads."""

    def copy(name: str, item: h5py.Group | h5py.Dataset) -> None:
        if isinstance(item, h5py.Group):
            narrow.require_group(name).attrs.update(item.attrs)
        else:
            narrow[name] = item[()].astype(np.float16) if item.dtype == np.float32 else item[()]

    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = io.BytesIO(old.read(name))
            if name.endswith(".h5"):
                with h5py.File(content) as wide, h5py.File(content := io.BytesIO(), "w") as narrow:
                    narrow.require_group("vars")
                    wide.visititems(copy)
            new.writestr(name, content.getvalue())


def make(name: str, sample: str) -> None:
    data, target = kerasrec.load_dataset(sample), presets.FOLDER / f"{name}.keras"
    train = data.split("train")
    with tempfile.TemporaryDirectory() as scratch:
        write_mind(replace(train, users=np.full_like(train.users, UNKNOWN)), Path(scratch, "train"))
        recipe = Path(__file__).parent / name / "recipe.flags"
        if main(["train", f"--flagfile={recipe}", f"--data={scratch}/train", f"--output={scratch}/run"]):
            sys.exit(1)
        halve(Path(scratch, "run/model.keras"), target)
        config = json.loads(Path(scratch, "run/config.json").read_text(encoding="utf-8"))
    entry = {
        "sha256": presets.checksum(target),
        "bytes": target.stat().st_size,
        "text_model": config["text_model"],
        "best_epoch": config["best_epoch"],
        "scores": {
            key: round(value, 4) for key, value in kerasrec.evaluate(kerasrec.load(target), data.split("dev")).items()
        },
    }
    presets.INDEX.write_text(json.dumps({**presets.index(), name: entry}, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    make(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
