"""Splits readers between models, and compares the models' click rates."""

import hashlib
import math
import random
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

import sqlalchemy as sql

from kerasrec.errors import KerasrecError
from kerasrec.store.entries import spelled
from kerasrec.store.store import Store
from kerasrec.store.tables import log

_Z = 1.959964  # for 95%


class Split:
    """Gives each reader one of the models, the same on every replica and after every restart.

    Attributes:
        experiment: Names these models in these shares.
    """

    def __init__(self, models: Sequence[str], shares: Sequence[int] = ()) -> None:
        if len(set(models)) < len(models):
            raise KerasrecError("--model names one model twice. To compare a model with itself, copy its file.")
        shares = list(shares or [1] * len(models))
        if len(shares) != len(models) or min(shares) < 0 or not sum(shares):
            raise KerasrecError(f"--split needs a share for each of the {len(models)} models, such as 90,10 for two.")
        self.models, self.shares = list(models), [share / sum(shares) for share in shares]
        self.experiment = _digest(self.models, self.shares)[:4].hex()
        self._bounds = list(accumulate(self.shares[:-1]))

    def place(self, reader: str | None) -> int:
        """The place of the reader's model. When only the shares change, no more readers move than must."""
        if not self._bounds:
            return 0
        return bisect(self._bounds, int.from_bytes(_digest(self.models, reader)) / 2**64 if reader else random.random())


def _digest(*values: Any) -> bytes:
    return hashlib.blake2s(ascii(values).encode(), digest_size=8).digest()


def results(store: Store, since: int | None = None) -> list[dict[str, Any]]:
    """Each experiment that the store's events name, the latest first."""
    with store.database.transaction() as connection:
        rows = connection.execute(_sums(since)).all()
    experiments = []
    for name, group in groupby(rows, lambda row: row.experiment):
        sums = sorted(group, key=lambda row: (-row.shown, row.model))
        models = [_click_rate(row) for row in sums]
        for model in models[1:]:
            model |= _difference(model, models[0])
        first, last = min(row.first for row in sums), max(row.last for row in sums)
        experiments.append({"experiment": name, "since": spelled(first), "until": spelled(last), "models": models})
    return sorted(experiments, key=lambda experiment: experiment["until"], reverse=True)


def _sums(since: int | None) -> sql.Select:
    """For each model of each experiment, sums over its readers of their answers and of those that were clicked."""
    func, named = sql.func, log.c.answer.is_not(None)
    answers = (
        sql.select(
            log.c.experiment,
            log.c.model,
            func.coalesce(func.max(log.c.reader), log.c.answer).label("reader"),
            func.max(sql.case((log.c.clicks > 0, 1), else_=0)).label("clicked"),
            func.min(log.c.time).label("time"),
        )
        .where(named, log.c.time.between(-(2**58) if since is None else since, 2**58))
        .group_by(log.c.experiment, log.c.model, log.c.answer)
        .subquery()
    ).c
    readers = (
        sql.select(
            answers.experiment,
            answers.model,
            func.count().label("shown"),
            func.sum(answers.clicked).label("clicked"),
            func.min(answers.time).label("first"),
            func.max(answers.time).label("last"),
        )
        .group_by(answers.experiment, answers.model, answers.reader)
        .subquery()
    ).c
    shown, clicked = readers.shown, readers.clicked
    terms = {"shown": shown, "clicked": clicked, "ss": shown * shown, "sc": shown * clicked, "cc": clicked * clicked}
    return (
        sql.select(
            readers.experiment,
            readers.model,
            func.count().label("readers"),
            func.min(readers.first).label("first"),
            func.max(readers.last).label("last"),
            *(sql.cast(func.sum(term), sql.BigInteger).label(name) for name, term in terms.items()),
        )
        .group_by(readers.experiment, readers.model)
        .order_by(readers.experiment)
    )


def _click_rate(sums: sql.Row) -> dict[str, Any]:
    """The share of answers that drew a click, with Wilson's interval.

    One reader's answers are not independent. So the interval is that of as many independent answers as would have the
    variance that the readers show (Kish's effective sample size). Where they show none, each reader counts once.
    """
    rate, size = sums.clicked / sums.shown, sums.readers
    squares = sums.cc - 2 * rate * sums.sc + rate**2 * sums.ss  # of each reader's clicks less those expected
    if squares > 1e-6:
        variance = squares / sums.shown**2 * sums.readers / (sums.readers - 1)
        size = min(rate * (1 - rate) / variance, sums.shown)
    middle, half = rate + _Z**2 / (2 * size), _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    interval = [min(max(end / (1 + _Z**2 / size), 0), 1) for end in (middle - half, middle + half)]
    counts = {"readers": sums.readers, "shown": sums.shown, "clicked": sums.clicked}
    return {"model": sums.model, **counts, "click_rate": rate, "interval": interval}


def _difference(model: dict[str, Any], control: dict[str, Any]) -> dict[str, Any]:
    """With Newcombe's interval, which is made from the two rates' own."""
    (rate, (low, high)), (base, (base_low, base_high)) = ((x["click_rate"], x["interval"]) for x in (model, control))
    below, above = math.hypot(rate - low, base_high - base), math.hypot(high - rate, base - base_low)
    return {"difference": rate - base, "difference_interval": [rate - base - below, rate - base + above]}
