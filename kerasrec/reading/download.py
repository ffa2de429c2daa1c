"""Downloads MIND from the Hugging Face Hub."""

import logging
import tempfile
import zipfile
from pathlib import Path

from kerasrec.cache import cache_dir
from kerasrec.errors import KerasrecError

REPOSITORY = "Recommenders/MIND"
RELEASES = {"MINDdemo": ("train", "dev"), "MINDsmall": ("train", "dev"), "MINDlarge": ("train", "dev", "test")}
LICENCE = (
    "MIND is for non-commercial research only, under the Microsoft Research License Terms (https://msnews.github.io)."
)


def known_zips(name: str) -> dict[str, str]:
    """The zip of each split that a name such as `MINDsmall` or `MINDsmall_dev` stands for. Empty for any other name."""
    return {
        split: f"{release}_{split}.zip"
        for release, splits in RELEASES.items()
        for split in splits
        if name.lower() in (release.lower(), f"{release}_{split}".lower())
    }


def download(filename: str) -> Path:
    """The cached copy of one of MIND's zips. Only a whole zip ever enters the cache."""
    target = cache_dir("datasets") / filename
    if target.is_file():
        return target
    from huggingface_hub import hf_hub_download  # slow to import, and most runs download nothing

    logging.getLogger("kerasrec").warning("%s Downloading %s from %s.", LICENCE, filename, REPOSITORY)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            path = hf_hub_download(REPOSITORY, filename, repo_type="dataset", local_dir=folder, cache_dir=folder)
            if not zipfile.is_zipfile(path):
                raise zipfile.BadZipFile("the server sent something other than a zip, such as an error page")
            Path(path).replace(target)
    except Exception as error:  # the types depend on which HTTP library this version of huggingface_hub uses
        raise KerasrecError(
            f"{filename} could not be downloaded from {REPOSITORY}: {' '.join(str(error).split()).rstrip('.')}. "
            "If the data set asks you to accept its terms, do so and set HF_TOKEN. Or get the zips yourself, and give "
            "their folder in place of the name."
        ) from error
    return target
