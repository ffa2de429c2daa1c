"""The model zoo. Importing it also lets `keras.saving.load_model` open a kerasrec file."""

from kerasrec.zoo.builders import cne_sue, live_ranker, lstur_con, lstur_ini, naml, nrms

__all__ = ["cne_sue", "live_ranker", "lstur_con", "lstur_ini", "naml", "nrms"]
