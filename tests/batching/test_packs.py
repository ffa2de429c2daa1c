from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from kerasrec import KerasrecError
from kerasrec.batching.epochs import Epochs
from kerasrec.batching.lanes import arrange
from kerasrec.batching.sampling import Examples, draw_distinct
from kerasrec.data.ragged import Ragged, ranges
from kerasrec.features.encoded import Catalogue, Requests
from kerasrec.text.tokenizer import JsonTokenizer
from tests.support import clean, make_log, newsroom


def plan(log, rows, cap=8, packs=1, negatives=4):
    titles = JsonTokenizer.from_texts(log.articles.titles, 1000).encode(log.articles.titles, 32)
    catalogue, requests = (
        Catalogue(len(titles), {}, {"title": titles}),
        Requests(log.histories.last(50), 50, {"user": log.users}),
    )
    return Epochs(Examples(log, requests, negatives, cap), catalogue, rows, packs), catalogue


def sequence(pack, name, number):
    first, length = pack[f"{name}.spans"][number]
    assert (pack[f"{name}.segments"] == number).sum() == length
    return pack[f"{name}.items"].ravel()[first : first + length]


@pytest.mark.parametrize("seed", range(20))
def test_sequences_never_overlap_or_cross_lanes(seed):
    rng = np.random.default_rng(seed)
    steps = int(rng.integers(1, 60))
    lengths = rng.integers(0, rng.integers(1, steps + 2), rng.integers(0, 300))
    first, lanes = arrange(lengths, steps)
    places = ranges(first, lengths)
    assert len(set(places)) == len(places)
    assert places.max(initial=-1) < lanes * steps
    assert (first % steps + lengths <= steps).all()
    assert lanes <= 1.15 * lengths.sum() / steps + 2


def test_negatives_are_a_uniform_sample_without_replacement():
    pools = Ragged(np.arange(10, 16), np.zeros(6000, int), np.repeat([6, 2], 3000))
    drawn = draw_distinct(pools, 4, np.random.default_rng(0))
    assert (np.sort(drawn[3000:]) == [-1, -1, 10, 11]).all()
    subsets = Counter(map(frozenset, drawn[:3000]))
    assert {len(subset) for subset in subsets} == {4}
    assert len(subsets) == 15
    assert min(subsets.values()) > 150


@pytest.mark.parametrize(("rows", "cap", "packs"), [(32, 8, 1), (1, 1, 1), (20, 3, 2), (5000, 8, 1)])
def test_an_epoch_holds_the_logs_clicks_in_one_shape(rows, cap, packs):
    log = newsroom().train
    epochs, catalogue = plan(log, rows, cap, packs)
    allowed = {}
    for i in range(len(log)):
        for click in log.candidates[i][log.labels[i]]:
            key = log.users[i], tuple(log.histories[i][-50:]), click
            allowed.setdefault(key, {-1}).update(log.candidates[i][~log.labels[i]])
    steps, seen = list(epochs.epoch(0)), set()
    assert len(steps) == epochs.steps
    assert len({tuple(array.shape for array in inputs.values()) for inputs, _, _ in steps}) == 1
    for inputs, labels, weights in steps:
        for p in range(packs):
            pack = {name: array[p] for name, array in inputs.items()}
            articles = np.append(pack["articles"], -1)
            np.testing.assert_array_equal(
                pack["title"][sequence(pack, "title", 0)], catalogue.sequences["title"][articles[0]]
            )
            assert np.bincount(pack["owners"][weights[p] > 0]).max() <= cap
            assert (pack["candidates"][weights[p] == 0] == -1).all()
            for row in np.flatnonzero(weights[p]):
                reader, (click, *negatives) = pack["owners"][row], articles[pack["candidates"][row]]
                key = pack["user"][reader], tuple(articles[sequence(pack, "history", reader)]), click
                assert labels[p, row].tolist() == [1, 0, 0, 0, 0]
                assert set(negatives) <= allowed[key]
                seen.add(key)
    assert len(seen) == sum(len(others) > 1 for others in allowed.values())


@pytest.mark.parametrize("tries", [20, 0])
def test_no_click_sits_out_an_epoch(tries, monkeypatch):
    monkeypatch.setattr("kerasrec.batching.epochs._TRIES", tries)
    log = newsroom().train
    epochs, _ = plan(log := replace(log, users=np.arange(len(log))), 64, cap=1)
    expected = {
        (i, click) for i in range(len(log)) if not log.labels[i].all() for click in log.candidates[i][log.labels[i]]
    }
    for seed in range(25):
        packs = [
            ({name: x[0] for name, x in inputs.items()}, weights[0] > 0) for inputs, _, weights in epochs.epoch(seed)
        ]
        pairs = (
            zip(x["user"][x["owners"][real]], x["articles"][x["candidates"][real, 0]], strict=True) for x, real in packs
        )
        assert set().union(*pairs) == expected


def test_a_list_too_long_for_its_row_keeps_its_clicks():
    ids = list(clean().articles.ids)
    log = make_log(clean().articles, [("U1", [], ids[:3])] * 99 + [("U2", [], ids[::-1])])
    epochs, _ = plan(log, 500, negatives=None)
    drawn = set()
    for inputs, labels, _ in (next(epochs.epoch(seed)) for seed in range(5)):
        articles = inputs["articles"][0][inputs["candidates"][0]]
        row = np.flatnonzero(articles[:, 0] == 11)[0]
        assert labels[0, row].tolist() == [1, 0, 0]
        drawn.add(tuple(articles[row]))
    assert len(drawn) > 1


def test_a_process_builds_its_own_stream_alone():
    epochs, _ = plan(newsroom().train, 32, packs=2)
    for (both, _, _), (second, _, _) in zip(epochs.epoch(3), epochs.epoch(3, streams=[1]), strict=True):
        np.testing.assert_array_equal(both["candidates"][1:], second["candidates"])


def test_a_short_impression_trains_and_padding_is_no_negative():
    epochs, _ = plan(make_log(clean().articles, [("U1", [], ["N1", "N2"]), ("U1", [], ["N3"])]), 8)
    inputs, _, weights = next(epochs.epoch(0))
    assert {tuple(sorted(row)) for row in inputs["candidates"][weights > 0]} == {(-1, -1, -1, 0, 1)}


def test_a_log_that_cannot_teach_is_refused():
    with pytest.raises(KerasrecError, match="Nothing to train on"):
        plan(replace(clean(), clicked=np.zeros_like(clean().clicked)), 8)
    with pytest.raises(KerasrecError, match="no labels"):
        plan(replace(clean(), clicked=None), 8)


def test_the_dataset_is_new_each_epoch_and_repeats_with_its_seed():
    from kerasrec.batching.dataset import as_dataset

    def two_epochs(seed):
        dataset = as_dataset(epochs, seed)
        assert len(dataset) == epochs.steps
        return [np.stack([inputs["candidates"] for inputs, _, _ in dataset]) for _ in range(2)]

    epochs, _ = plan(newsroom().train, 128)
    first, second = two_epochs(0)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(two_epochs(0), [first, second])
    assert not np.array_equal(two_epochs(1)[0], first)
