"""Small models and logs for the tests."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import kerasrec
from kerasrec.data.attributes import Attributes
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged

ROOT = Path(__file__).parents[1]
INPUTS = Path(__file__).parent / "inputs"

_CNN = {"word_dim": 6, "filters": 7, "attention_dim": 5, "category_dim": 3}
TINY = {
    "lstur_ini": _CNN,
    "lstur_con": _CNN,
    "cne_sue": {"word_dim": 6, "lstm_units": 4, "attention_dim": 5, "category_dim": 3},
    "nrms": {"word_dim": 6, "attention_dim": 5, "heads": 2, "head_dim": 4},
    "naml": _CNN,
    "npa": {"word_dim": 6, "filters": 7, "user_dim": 3, "query_dim": 5},
    "tanr": {"word_dim": 6, "filters": 7, "attention_dim": 5},
    "fastformer": {"word_dim": 6, "attention_dim": 5, "heads": 2, "head_dim": 4},
    "mins": {"word_dim": 6, "attention_dim": 5, "category_dim": 3, "heads": 2, "head_dim": 4, "channels": 3},
    "miner": {"word_dim": 6, "attention_dim": 5, "heads": 2, "head_dim": 4, "interests": 3, "code_dim": 5},
    "caum": {**_CNN, "heads": 2, "head_dim": 4, "hidden_units": 5, "entities": False},
    "dkn": {"word_dim": 6, "filters": 4, "window": 2, "hidden_units": 5, "entities": False},
    "pp_rec": {"word_dim": 6, "attention_dim": 5, "heads": 2, "head_dim": 4, "hidden_units": 5, "entities": False},
    "live_ranker": _CNN,
}


OWN = ("interests", "vectors", "fading")
"""The models of `docs/your-model.md`."""
TINY |= {"interests": {"word_dim": 6, "category_dim": 3, "interests": 2}, "vectors": {}, "fading": _CNN}


@cache
def own(name):
    """One of `OWN`, from its code in the page."""
    names = {}
    exec(
        compile(blocks(ROOT / "docs/your-model.md", "python")[OWN.index(name)], name, "exec", dont_inherit=True), names
    )
    return names[name]


def with_columns(log):
    """The log with what `OWN` reads: a vector for each article, a device, and the times of the histories' clicks."""
    vectors = [np.random.default_rng(list(name.encode())).normal(size=3).round(3) for name in log.articles.ids]
    articles = replace(log.articles, attributes=Attributes.of({"llm": np.array(vectors)}))
    times = np.datetime64("2024-03-01", "us") + np.arange(len(log.histories.values)) * np.timedelta64(1, "m")
    devices = Attributes.of({"device": np.array(["phone", "desk"])[log.users % 2]})
    return replace(log, articles=articles, history_times=times, attributes=devices, part_of=None)


def blocks(page, language):
    """A page's examples in one language."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def tiny_flags(name):
    return [f"--model={name}", *(f"--{setting}={value}" for setting, value in TINY[name].items())]


def tiny(name, train=None, seed=0, **settings):
    """A small model of the zoo, as its builder starts it."""
    import keras

    from kerasrec import zoo

    keras.utils.set_random_seed(seed)
    return (own(name) if name in OWN else getattr(zoo, name))(train or clean(), **{**TINY[name], **settings})


def scrambled(model, seed=0):
    """The model with no weight left at zero, so that every part shows in its scores."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        spread = 0.1 if "standardise" in weight.path else 0.4  # it sums a hundred signals, and scores should stay small
        weight.assign(rng.normal(weight.name == "gamma", spread, weight.shape).astype("float32"))
    return model


@cache
def clean():
    return with_columns(kerasrec.load_dataset(INPUTS / "same/clean").split("train"))


@cache
def newsroom():
    return kerasrec.simulate(impressions=600, readers=60, articles=150, candidates=6)


def make_articles(rows):
    """From `(id, title, abstract, category, subcategory)` rows."""
    columns = (np.array(column, object) for column in zip(*rows, strict=True))
    return Articles(*columns, np.full(len(rows), "NaT", "datetime64[us]"))


def article_rows(articles):
    columns = articles.ids, articles.titles, articles.abstracts, articles.categories, articles.subcategories
    return list(zip(*columns, strict=True))


def make_log(articles, rows):
    """From `(reader, history, candidates)` rows of ids, all at one time in 2030. The first candidate is the click."""
    index = {name: row for row, name in enumerate(articles.ids)}
    readers, histories, candidates = zip(*rows, strict=True)
    histories, candidates = (
        Ragged.from_rows([[index[i] for i in ids] for ids in lists]) for lists in (histories, candidates)
    )
    user_ids, users = np.unique(np.array(readers, object), return_inverse=True)
    clicked = np.isin(np.arange(len(candidates.values)), candidates.starts)
    ids, times = (
        np.array([str(i) for i in range(len(rows))], object),
        np.full(len(rows), "2030-01-01", "datetime64[us]"),
    )
    return with_columns(Impressions(articles, ids, times, user_ids, users, histories, candidates, clicked))


@cache
def awkward():
    """A later log over the clean articles and some new ones, with the cases that break encoders."""
    new = [
        ("empty", "", "", "", ""),
        ("unseen", "Zebras juggle after the storm", "Quokkas too.", "circus", "juggling"),
        ("long", "storm warning " * 30, "the club thanks him " * 50, "news", "weather"),
    ]
    articles = make_articles(article_rows(clean().articles) + new)
    everything = list(articles.ids)
    return make_log(
        articles,
        [
            ("U1", [], everything),  # no history
            ("stranger", [], ["N1", "N3"]),
            ("U2", ["N3"], ["N1", "N2", "empty"]),  # one article, with no abstract
            ("U4", ["N1", "N2", "N11"], ["N5", "unseen", "long"]),  # one cluster
            ("stranger", everything, everything),  # many clusters
            ("U5", ["N5", "N1", "N5", "empty"] * 15, ["N9", "N4", "N7"]),  # repeats, and more than 50
        ],
    )


def with_articles(log, rows):
    """The same log over another catalogue that holds its articles."""
    articles = make_articles(rows)
    moved = np.array([list(articles.ids).index(name) for name in log.articles.ids], np.int32)
    lists = {
        name: replace(getattr(log, name), values=moved[getattr(log, name).values])
        for name in ("histories", "candidates")
    }
    return with_columns(replace(log, articles=articles, **lists))
