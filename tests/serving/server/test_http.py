import numpy as np
import pytest

from kerasrec import KerasrecError, Recommender
from kerasrec.serving.guard import MOST_BYTES, bind
from tests.support import clean, newsroom

TOKEN = "a-token-for-these-tests"
JSON = {"Content-Type": "application/json"}


def listed(response):
    assert response.status_code == 200, response.text
    return [article["id"] for article in response.json()["articles"]]


def test_the_answers_are_the_recommenders(serve, model):
    client, recommender = serve(), Recommender(model, clean().articles)
    asked = {"history": ["N1", "gone", "N6"], "k": 4, "pin": ["N9"], "block": ["N2"], "explain": True}
    answer, expected = client.post("/recommend", json=asked).json(), recommender.recommend(**asked)
    assert [(a["id"], a["score"], a["pinned"], [r["id"] for r in a["because"]]) for a in answer["articles"]] == [
        (a.id, a.score, a.pinned, [reason.id for reason in a.because]) for a in expected
    ]
    assert answer["unknown"] == ["gone"]
    ranked = client.post("/rank", json={"candidates": [7, "N2"], "history": ["N1"]}).json()["articles"]
    assert [(a["id"], a["score"]) for a in ranked] == [("N2", recommender.rank(["N2"], ["N1"])[0].score), ("7", None)]
    assert listed(client.post("/similar", json={"article": "N1"})) == [a.id for a in recommender.similar("N1")]
    assert listed(client.get("/articles", params={"search": "SPORTS after", "k": 2})) == ["N11", "N2"]
    assert (answer["model"], client.get("/health").json()["articles"]) == ("ranker", 12)
    pages = [client.get("/articles", params={"k": 6, "offset": offset}) for offset in (0, 6)]
    assert [page.json()["more"] for page in pages] == [True, False]
    assert sorted(listed(pages[0]) + listed(pages[1])) == sorted(clean().articles.ids)
    paths = {"/recommend", "/rank", "/similar", "/articles", "/events", "/forget", "/health", "/metrics"}
    paths |= {"/articles/{article}", "/readers/{user}", "/experiments"}
    assert client.get("/openapi.json").json()["paths"].keys() == paths


def test_a_new_article_is_dated_on_arrival_and_a_correction_keeps_its_date(serve):
    client = serve()
    articles = [{"id": 1, "title": "Now"}, {"id": "old", "title": "Typo", "published": "2020-01-01T00:00+01:00"}]
    assert client.post("/articles", json={"articles": articles}).json()["count"] == 2
    client.post("/articles", json={"articles": [{"id": "old", "title": "Fixed"}]})
    assert listed(client.post("/recommend", json={"max_age_hours": 1})) == ["1"]
    assert listed(client.get("/articles", params={"search": "fixed"})) == ["old"]


def test_events_feed_live_ranker_again_after_a_restart_until_their_reader_is_forgotten(serve, live_model, tmp_path):
    first, second, third = recommenders = [Recommender(live_model, newsroom().articles) for _ in range(3)]
    shown = list(first.articles.ids[:4])
    events = [{"user": "secret", "shown": [*shown, "gone"], "time": "2999-01-01T00:00Z"}, {"clicked": shown[:1]}]
    client = serve(first)
    assert client.post("/events", json={"events": events}).json() == {"count": 2, "unknown": ["gone"]}
    client.service.follow()
    client = serve(second)
    time = second.signals.until + np.timedelta64(1, "m")
    assert str(time) < "2999"
    ranks = [recommender.rank(shown, user="secret", time=time) for recommender in recommenders]
    assert ranks[0] == ranks[1] != ranks[2] == third.rank(shown, time=time)

    assert client.post("/forget", json={"user": "secret"}).json()["count"] == 1
    assert second.rank(shown, user="secret", time=time) == second.rank(shown, time=time) != ranks[1]
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_malformed_and_oversized_requests_get_a_clear_4xx(serve):
    client = serve()
    article = '{"id": "A", "title": "Fine"}'
    for path, body, status, words in [
        ("/recommend", '{"history": [', 422, "not valid JSON"),
        ("/recommend", "", 422, "The body"),
        ("/recommend", b'{"user": "\xff"}', 400, "parsing"),
        ("/recommend", "[" * 2_000_000, 400, "parsing"),
        ("/recommend", '{"history": "N1"}', 422, "history: Input should be a valid list"),
        ("/recommend", '{"history": [null]}', 422, "history.0: Input should be a valid string"),
        ("/recommend", '{"history": ["\\ud800"]}', 422, "history.0"),
        ("/recommend", f'{{"history": {[1] * 1001}}}', 422, "at most 1000"),
        ("/recommend", '{"blok": ["N1"]}', 422, "blok"),
        ("/recommend", '{"k": 101}', 422, "k:"),
        ("/recommend", '{"diversity": NaN}', 422, "finite"),
        ("/recommend", '{"max_per_category": 0}', 422, "at least 1"),
        ("/recommend", '{"pin": ["gone"]}', 422, "Cannot pin"),
        ("/rank", "{}", 422, "candidates: Field required"),
        ("/rank", f'{{"candidates": {[1] * 10_001}}}', 422, "at most 10000"),
        ("/articles", f'{{"articles": [{article}, {{"id": " ", "title": "x"}}]}}', 422, "articles.1.id"),
        ("/articles", f'{{"articles": [{article}, {{"id": "A", "title": "x"}}]}}', 422, "other content"),
        ("/articles", '{"articles": [{"id": "A", "title": "\\ud800"}]}', 422, "title"),
        ("/articles", '{"articles": [{"id": 1, "title": "x", "published": "0001-01-01T00:00+09:00"}]}', 422, "time"),
        ("/articles", '{"articles": [{"id": "A"}]}', 422, "reads titles"),
        ("/recommend", '{"history": [{"id": "N1", "time": "noon"}]}', 422, "history.0.time"),
        ("/events", '{"events": [{"user": "U1"}]}', 422, "shown, clicked or both"),
        ("/events", '{"events": [{"user": "a\\u0000", "clicked": [1]}]}', 422, "events.0.user"),
        ("/events", '{"events": [{"request": "ranker.AAAA"}]}', 422, "request must be"),
        ("/recommend", '{"after": "é"}', 422, "after must be"),
        ("/recommend", '{"filter": {"colour": "red"}}', 422, "Cannot filter on 'colour'"),
        ("/articles", '{"articles": [{"id": 1, "title": "x", "published_at": "2999-01-01"}]}', 422, "`published`"),
        ("/articles", " " * (MOST_BYTES + 1), 413, "in parts"),
        ("/articles", iter([b" " * MOST_BYTES, b"{}"]), 413, "in parts"),
    ]:
        response = client.post(path, content=body, headers=JSON)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    assert client.get("/health").json()["articles"] == serve().get("/health").json()["articles"] == 12


def test_without_a_token_other_sites_pages_are_turned_away(serve):
    client = serve()
    for headers, status in [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert client.post("/recommend", content="{}", headers=JSON | headers).status_code == status, headers


def test_a_token_guards_everything_that_shows_an_article(serve):
    client = serve(token=TOKEN)
    for given in b"", b"Bearer", b"Bearer \xe9", f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}":
        assert client.get("/articles", headers={"Authorization": given}).status_code == 401
    assert client.post("/recommend", json={}).status_code == client.delete("/articles/N1").status_code == 401
    assert [client.get(path).status_code for path in ("/readers/U1", "/experiments", "/metrics")] == [401] * 3
    assert listed(client.post("/recommend", json={}, headers={"Authorization": f"Bearer {TOKEN}", "Host": "a.example"}))
    assert [client.get(path).status_code for path in ("/", "/health", "/openapi.json")] == [200] * 3


def test_only_loopback_may_go_without_a_token(monkeypatch):
    with bind("127.0.0.1", 0, None) as taken:
        taken.listen()
        with pytest.raises(KerasrecError, match="Cannot listen"):
            bind(*taken.getsockname(), None)
    monkeypatch.delattr("socket.getaddrinfo")  # the refusals must come before any address is touched
    for host, token, message in [("0.0.0.0", None, "needs a token"), ("", None, "needs a token"), ("::", "", "16")]:
        with pytest.raises(KerasrecError, match=message):
            bind(host, 0, token)
