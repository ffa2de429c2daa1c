"""The model zoo, with a file for each paper. Importing it also lets `keras.saving.load_model` open a kerasrec file."""

from kerasrec.saving import migration  # noqa: F401
from kerasrec.zoo.caum import caum
from kerasrec.zoo.cne_sue import cne_sue
from kerasrec.zoo.dkn import dkn
from kerasrec.zoo.fastformer import fastformer
from kerasrec.zoo.live_ranker import live_ranker
from kerasrec.zoo.lstur import lstur_con, lstur_ini
from kerasrec.zoo.miner import miner
from kerasrec.zoo.mins import mins
from kerasrec.zoo.naml import naml
from kerasrec.zoo.npa import npa
from kerasrec.zoo.nrms import nrms
from kerasrec.zoo.pp_rec import pp_rec
from kerasrec.zoo.tanr import tanr

__all__ = [
    "caum",
    "cne_sue",
    "dkn",
    "fastformer",
    "live_ranker",
    "lstur_con",
    "lstur_ini",
    "miner",
    "mins",
    "naml",
    "npa",
    "nrms",
    "pp_rec",
    "tanr",
]
