"""What is visible, attributes and filters, corrections, equal titles, and search."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from kerasrec import KerasrecError, Recommender
from kerasrec.serving.timeline import Timeline
from tests.cli.conftest import command  # noqa: F401
from tests.serving.own_models import columns_model, enriched
from tests.support import article_rows, clean, make_articles

NOON, HOUR = np.datetime64("2024-05-01T12:00", "us"), np.timedelta64(1, "h")
ROWS = [
    {
        "id": "a",
        "title": "Storm hits coast",
        "category": "news",
        "url": "/a",
        "paywall": False,
        "tags": ["sea", "wind"],
    },
    {"id": "b", "title": "Beyoncé på Østlandet", "category": "music", "paywall": True, "read_time": 4},
    {"id": "c", "title": "Club wins cup", "category": "sports", "paywall": False, "tags": ["cup"]},
    {"id": "d", "title": "東京で地震 100%", "category": "news"},
]


def ids(results):
    return [result.id for result in results]


@pytest.fixture
def recommender(model):
    return Recommender(model, ROWS)


@pytest.mark.parametrize("how", ["embargo", "expiry", "takedown"])
def test_a_hidden_article_is_in_no_answer(model, how):
    recommender = Recommender(model, clean().articles)
    read, everything = ["N1", "N3", "N9"], clean().articles.ids
    name = next(reason.id for article in recommender.recommend(read, explain=True) for reason in article.because)

    def answers():
        explained = recommender.recommend(read, explain=True)
        return {
            "recommend": name in ids(recommender.recommend(k=100)),
            "pin": name in ids(recommender.recommend(k=1, pin=[name])),
            "because": name in [reason.id for article in explained for reason in article.because],
            "rank": name in ids(recommender.rank(everything)),
            "similar": name in ids(recommender.similar("N2", 100)),
            "search": name in ids(recommender.search()),
            "by id": name in ids(recommender.search(name)),
            "in": name in recommender,
        }

    assert all(answers().values())
    if how == "takedown":
        recommender.remove([name])
    else:
        recommender.add_articles(
            [{"id": name, **({"published": "2999-01-01"} if how == "embargo" else {"expires": NOON})}]
        )
    recommender.add_articles([{"id": name, "abstract": "A correction does not bring it back."}])
    assert not any(answers().values())
    assert (recommender.has(name), len(recommender)) == (True, 12 - (how == "takedown"))
    with pytest.raises(KerasrecError, match="no article"):
        recommender.similar(name)


def test_visibility_follows_the_time_of_the_request_and_not_of_the_latest_event(recommender):
    recommender.add_articles([{"id": "a", "published": NOON, "expires": "2024-05-01T15:00+02:00"}])
    recommender.observe([{"clicked": ["a"], "time": NOON + HOUR / 2}])
    for hours, visible in (-1, False), (0, True), (1, False):
        time = NOON + hours * HOUR
        assert ("a" in ids(recommender.recommend(time=time))) == visible
        assert ids(recommender.rank(["a"], time=time)) == ["a"] * visible
        assert recommender.unknown(["a", "b", "x"], time) == ["a"] * (not visible) + ["x"]


def test_a_takedown_may_come_before_its_article(recommender):
    recommender.remove(["late", "late", "a"])
    assert ids(recommender.rank(["late", "never", "b"])) == ["b", "never"]
    assert ids(recommender.recommend(k=1, pin=["late", "c"])) == ["c"]
    for _ in range(2):
        recommender.add_articles([{"id": "late", "title": "Late"}])
        recommender.remove(["a"])
    assert (len(recommender), "late" in recommender) == (3, False)


def test_answers_carry_attributes(recommender):
    for results in recommender.recommend(), recommender.rank(list("abcd")), recommender.search():
        assert {result.id: result.attributes for result in results} == {
            row["id"]: {name: row[name] for name in row.keys() - {"id", "title", "category"}} for row in ROWS
        }


def test_filters(recommender):
    for wanted, expected in [
        ({"category": ["sports", "music"]}, "bc"),
        ({"category": "News", "paywall": False}, "a"),
        ({"paywall": [False, None]}, "acd"),
        ({"paywall": "true"}, "b"),
        ({"tags": ["wind", "cup"]}, "ac"),
        ({"read_time": 4.0}, "b"),
        ({"category": []}, ""),
    ]:
        assert "".join(sorted(ids(recommender.recommend(filter=wanted)))) == expected, wanted
    assert ids(recommender.similar("a", filter={"paywall": False}, pin=["b"])) == ["c"]
    for message, wanted in ("paywal'.*url, paywall", {"paywal": False}), ("not dict", {"url": {}}), ("a dict", "url"):
        with pytest.raises(KerasrecError, match=message):
            recommender.recommend(filter=wanted)


def test_a_file_gives_attributes_and_expiry_to_the_command(command, model, tmp_path):  # noqa: F811
    model.save(tmp_path / "model.keras")
    (tmp_path / "articles.csv").write_text(
        "id,title,url,paywall,region,expires\n"
        "a,One,/a,False,north,\nb,Two,/b,0,south,2024-05-01 15:00\nc,Three,/c,True,north,\n"
        "d,Four,/d,false,north,2024-05-01 13:00\ne,Five,/e,false,west,\n"
    )
    flags = f"--model={tmp_path}/model.keras --articles={tmp_path}/articles.csv --json --time={NOON}Z --article=a"
    flags += " --timezone=Europe/Oslo --filter=paywall=false --filter=region=north --filter=region=south"
    (listed,) = json.loads(command("recommend", *flags.split(), "--attributes=paywall", "--attributes=region")[1])
    assert (listed["id"], listed["attributes"]) == ("b", {"paywall": "0", "region": "south"})


def test_attributes_are_what_json_can_hold(model):
    columns = {"id": [1, 2], "seen": [datetime(2024, 5, 1), None], "share": [0.5, np.nan], "llm": [[0.1], [0.2]]}
    found = Recommender(model, pd.DataFrame(columns)).search()
    assert [article.attributes for article in found] == [{}, {"seen": "2024-05-01T00:00:00", "share": 0.5}]


def test_ids_and_attributes_of_dicts_keep_together(recommender):
    names = [" x\u2003", "e\u0301", "7.0", "NA", 2**70, "\x1cy\xa0"]
    recommender.add_articles([{"id": name, "n": n, "mixed": [0.5] if n else "text"} for n, name in enumerate(names)])
    expected = [{"n": 0, "mixed": "text"}, *({"n": n} for n in range(1, 6))]
    assert [article.attributes for article in recommender.search(k=6)[::-1]] == expected


def test_a_correction_keeps_what_it_leaves_out(recommender, model):
    recommender.add_articles([{"id": "a", "published": NOON, "topic": "weather", "category": "news"}])
    recommender.add_articles(
        [
            {"id": "a", "headline": "Storm passes", "url": None, "topic": "wind"},
            {"id": "c", "category": ""},
            {"id": "e"},
        ]
    )
    recommender.add_articles(pd.DataFrame({"id": ["b", "d"], "title": ["", "Quake"], "paywall": [None, True]}))
    a, b, c, d, _ = found = recommender.search()[::-1]
    assert (a.title, a.category, recommender.published("a")) == ("Storm passes", "news", NOON)
    assert a.attributes == {"paywall": False, "tags": ["sea", "wind"], "topic": "wind"}
    assert (b.title, b.attributes) == (ROWS[1]["title"], {"paywall": True, "read_time": 4})
    assert (c.title, c.category, d.title, d.attributes) == ("Club wins cup", "", "Quake", {"paywall": True})
    fresh = Recommender(model, make_articles(article_rows(recommender.articles)))
    scores = [[article.score for article in each.rank(ids(found), ["a"])] for each in (recommender, fresh)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    with pytest.raises(KerasrecError, match="expires 'soon'"):
        recommender.add_articles([{"id": "a", "title": "Lost", "expires": "soon"}])
    assert ids(recommender.search("passes")) == ["a"]


def test_a_correction_keeps_the_columns_that_the_model_reads():
    recommender = Recommender(columns_model(), enriched(clean()).articles)

    def scores():
        return {article.id: article.score for article in recommender.rank(["N2", "N3", "N4"], ["N1"])}

    before = scores()
    for url in "/first", "/second":
        recommender.add_articles([{"id": "N3", "url": url}, {"id": "N2", "llm": [1.0, 2.0, 3.0, 4.0]}, {"id": "new"}])
    assert [scores()[name] == pytest.approx(before[name], abs=1e-5) for name in ("N2", "N3")] == [False, True]


def test_a_list_has_one_of_two_articles_with_the_same_title(recommender):
    recommender.add_articles([{"id": "copy", "title": "storm  hits COAST"}, {"id": "x"}, {"id": "y"}])

    def twins(results):
        assert {"x", "y"} <= set(ids(results))
        return [name for name in ids(results) if name in ("a", "copy")]

    assert len(twins(recommender.recommend(["b"]))) == len(twins(recommender.similar("b"))) == 1
    assert len(twins(recommender.recommend(["a"], keep_read=True))) == 1
    assert twins(recommender.recommend(pin=["copy", "a"])) == ["copy"]
    for asked in {"history": ["a"], "pin": ["copy"]}, {"article": "copy", "keep_read": True}, {"block": ["a"]}:
        assert twins(recommender.recommend(**asked)) == []
    assert twins(recommender.similar("a")) == []
    assert "y" in ids(recommender.recommend(["x"]))
    recommender.add_articles([{"id": "copy", "title": "Storm is over"}])
    assert twins(recommender.recommend(["a"])) == ["copy"]


def test_search(recommender):
    for text, expected in {
        "": "dcba",
        "beyonce OSTLANDET": "b",
        "news oast": "a",
        "地震": "d",
        "%": "d",
        "c": "cba",
        "a": "ab",
        'cup" OR "storm': "",
        "\0 \ud800": "",
    }.items():
        assert "".join(ids(recommender.search(text))) == expected, text
    assert ids(recommender.search("", 2, 1)) == ["c", "b"]
    recommender.add_articles(
        [{"id": "c", "title": "Club loses"}, *({"id": i, "title": f"Cup {i}"} for i in range(300))]
    )
    recommender.remove(range(2, 299))
    assert ids(recommender.search("cup")) == ["299", "1", "0"]


def test_the_timeline_stays_sorted_through_additions_and_corrections():
    rng, timeline, times = np.random.default_rng(0), Timeline(), np.full(600, "NaT", "datetime64[us]")
    for rows in np.arange(300), *(rng.choice(600, size, replace=False) for size in (1, 50, 400, 50, 1)):
        times[rows] = np.where(
            rng.random(len(rows)) < 0.2, np.datetime64("NaT", "us"), NOON + rng.integers(-9, 9, len(rows)) * HOUR
        )
        timeline.put(rows, times[rows])
        expected = sorted(np.flatnonzero(times <= NOON), key=lambda row: (times[row], row), reverse=True)
        assert list(timeline.newest(1000, NOON)) == expected
        assert list(timeline.newest(5, NOON)) == expected[:5]
