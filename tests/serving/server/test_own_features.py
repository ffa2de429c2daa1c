"""A model's own columns, in Python, over HTTP and through the store."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from kerasrec import KerasrecError, Recommender
from tests.cli.conftest import command  # noqa: F401
from tests.serving.own_models import columns_model, enriched
from tests.support import clean

ARTICLES = enriched(clean()).articles
IDS = list(ARTICLES.ids)
COLUMNS = {"id": IDS} | {name: column.to_pylist() for name, column in ARTICLES.attributes.items()}
ROWS = pa.table(COLUMNS).to_pylist()
ASKED = {"history": ["N2", {"id": "N5", "time": "2020-01-01T00:00Z"}], "context": {"device": "mobile", "width": 320}}


@pytest.fixture(scope="module")
def model():
    return columns_model()


def scores(results):
    return pytest.approx({result.id: result.score for result in results}, abs=1e-4)


def test_what_is_left_out_is_unknown_or_just_now(model):
    recommender, time = Recommender(model, ARTICLES), "2030-01-01T12:00"

    def rank(history, **context):
        return recommender.rank(IDS, history, context=context, time=time)

    plain = rank(["N1"])
    assert plain == rank(["N1"], device="fridge", width=None) != rank(["N1"], device="mobile")
    assert plain == rank([{"id": "N1"}]) == rank([{"id": "gone", "time": "2020-01-01"}, {"id": "N1", "time": time}])
    assert plain != rank([{"id": "N1", "time": "2030-01-01T11:00"}])
    recommender.add_articles([{"id": "bare"}])
    recommender.add_articles([{"id": "blank", "llm": [0] * 4, "tags": [], "words": None, "region": "moon"}])
    bare, blank = recommender.rank(["bare", "blank"], ["N1"])
    assert bare.score == pytest.approx(blank.score)
    recommender.add_articles([{"id": "huge", "words": 1e300}])  # it must not overflow, and so spoil everyone's list
    assert len(recommender.recommend(["N1"], 20)) == len(recommender) - 1


def test_bad_input_names_its_cause(model):
    recommender = Recommender(model, ARTICLES)
    for message, call in {
        "does not read 'devise'.*device, width": lambda: recommender.recommend(context={"devise": "mobile"}),
        "'width' cannot be read": lambda: recommender.rank(IDS, context={"width": "wide"}),
        "context must be a dict": lambda: recommender.recommend(context="mobile"),
        "must have an id": lambda: recommender.recommend([{"id": "N1", "when": "2030-01-01"}]),
        "not a time": lambda: recommender.recommend([{"id": "N1", "time": "noon"}]),
        "no column 'tags'": lambda: Recommender(model, clean().articles),
    }.items():
        with pytest.raises(KerasrecError, match=message):
            call()


def test_posted_fields_count_at_once_and_after_a_restart(serve, model):
    expected = scores(Recommender(model, ARTICLES).rank(IDS, **ASKED))
    client = serve(Recommender(model, ROWS[:1]))
    as_text = {**ROWS[1], "llm": json.dumps(ROWS[1]["llm"]), "words": str(ROWS[1]["words"])}
    for rows in [as_text], ROWS[2:]:
        assert client.post("/articles", json={"articles": rows}).json()["count"] == len(rows)
    for started in client, serve(Recommender(model, ROWS[:1])):
        answer = started.post("/rank", json={"candidates": IDS, **ASKED}).json()
        assert ({row["id"]: row["score"] for row in answer["articles"]}, answer["unknown"]) == (expected, [])


def test_a_bad_field_is_refused_before_anything_is_stored(serve, model):
    client = serve(Recommender(model, ARTICLES))
    for fields, words in [
        ({"llm": [1, 2]}, "vectors of 4 numbers"),
        ({"llm": 3}, "'llm' cannot be read"),
        ({"llm": [1e300] * 4}, "not finite"),
        ({"words": "many"}, "'words' cannot be read"),
        ({"region": ["north"]}, "'region' cannot be read"),
        ({"region": {"name": "north"}}, "articles.1.region"),
    ]:
        response = client.post("/articles", json={"articles": [{"id": "fine"}, {"id": "bad", **fields}]})
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
    assert (client.service.store.all(), client.get("/health").json()["articles"]) == ([], 12)


def test_the_command_takes_a_context_and_the_times_of_clicks(command, model, tmp_path):  # noqa: F811
    model.save(tmp_path / "model.keras")
    pyarrow.parquet.write_table(pa.table(COLUMNS), tmp_path / "articles.parquet")
    flags = f"--model={tmp_path}/model.keras --articles={tmp_path}/articles.parquet --json --time=2030-01-01T12:00Z"
    flags += " --history=N2 --history_times=2030-01-01T12:00 --timezone=Europe/Oslo --context=device=mobile"
    listed = json.loads(command("recommend", *flags.split(), "--context=width=320")[1])
    history = [{"id": "N2", "time": "2030-01-01T11:00"}]
    expected = Recommender(model, ARTICLES).recommend(history, context=ASKED["context"], time="2030-01-01T12:00")
    assert {row["id"]: row["score"] for row in listed} == scores(expected)
