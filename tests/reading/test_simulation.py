from dataclasses import replace

import numpy as np
import pytest

from kerasrec.data.ragged import Ragged
from kerasrec.data.simulation import simulate
from kerasrec.data.writing import write_mind
from kerasrec.reading.loading import load_dataset


@pytest.fixture(scope="module")
def data():
    return simulate()


def test_the_seed_decides(data):
    assert simulate().dev.fingerprint() == data.dev.fingerprint() != simulate(seed=1).dev.fingerprint()


def test_shape(data):
    log, articles = data.train, data.articles
    assert log.times.max() < data.dev.times.min()
    assert 11 < np.mean([len(title.split()) for title in articles.titles]) < 13
    assert 32 < np.mean([len(abstract.split()) for abstract in articles.abstracts]) < 38
    assert 21 < log.histories.last(50).lengths.mean() < 27
    assert log.histories.lengths.min() == 0
    assert (articles.published[log.candidates.flat()] < log.times[log.candidates.owners()]).all()
    for row in range(len(log)):
        assert 0 < log.labels[row].sum() < len(log.candidates[row]) == len(set(log.candidates[row]))


def test_histories_predict_clicks_and_positions_do_not(data):
    log, categories = data.dev, data.articles.categories

    def auc(score):
        gaps = (score(row)[log.labels[row], None] - score(row)[~log.labels[row]] for row in range(len(log)))
        return np.mean([(np.sign(gap).mean() + 1) / 2 for gap in gaps])

    assert auc(lambda row: (categories[log.candidates[row], None] == categories[log.histories[row]]).sum(1)) > 0.75
    assert 0.45 < auc(lambda row: np.arange(len(log.candidates[row]))) < 0.55


@pytest.mark.parametrize("labelled", [True, False])
def test_mind_files_read_back(tmp_path, spelled, labelled):
    log = simulate(impressions=60, readers=9, articles=30, candidates=4).train
    log = log if labelled else replace(log, clicked=None)
    write_mind(log, tmp_path)
    read = load_dataset(tmp_path).train
    assert spelled(read) == spelled(log)
    assert list(read.articles.abstracts) == list(log.articles.abstracts)


def test_a_fingerprint_follows_content_and_not_layout(data):
    log = data.dev.take(slice(5, 50))
    rows = [log.histories[row] for row in range(len(log))]
    padded = Ragged.from_rows([np.ones(2**20 - 99, int), *rows]).take(slice(1, None))
    assert replace(log, histories=padded).fingerprint() == log.fingerprint()
    backwards = Ragged.from_rows(row[::-1] for row in rows)
    for change in ({"histories": backwards}, {"clicked": ~log.clicked}, {"users": log.users[::-1]}):
        assert replace(log, **change).fingerprint() != log.fingerprint()


def test_histories_were_read_in_order_after_publication_and_before_the_log(data):
    log = data.train
    times = log.history_times[log.histories.positions()]
    assert (log.articles.published[log.histories.flat()] <= times).all()
    assert times.max() < log.times.min()
    assert (np.diff(times.view(np.int64))[np.diff(log.histories.owners()) == 0] >= 0).all()
