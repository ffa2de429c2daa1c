"""What a newsroom relies on: histories, takedowns, corrections, restarts, replicas and a store in trouble."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sql

import kerasrec
from kerasrec import Recommender
from kerasrec.serving.histories import KEPT
from kerasrec.store import tables
from kerasrec.store.entries import DAY, now, spelled
from kerasrec.store.store import IS_EVENT
from tests.support import clean, newsroom

IDS = clean().articles.ids.tolist()
PLAIN = {"models": ["most_read"]}


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def listed(client, path="/recommend", **body):
    return [article["id"] for article in post(client, path, **body)["articles"]]


def scores(client, **body):
    return {article["id"]: article["score"] for article in post(client, "/rank", **body)["articles"]}


def report(client, *events):
    return post(client, "/events", events=events)["count"]


def history(client, reader):
    return [click["id"] for click in client.get(f"/readers/{reader}").json()["history"]]


def article(client, name):
    return next(iter(client.get("/articles", params={"search": name}).json()["articles"]), None)


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_posted_click_joins_the_history_and_leaves_the_list_at_once(serve):
    client = serve()
    first = listed(client, user="new/reader")[0]
    report(client, {"user": "new/reader", "clicked": ["N9"], "time": "2024-01-01T00:00Z"})
    report(client, {"user": "new/reader", "shown": IDS, "clicked": [first]}, {"user": "new/reader", "clicked": [first]})
    assert history(client, "new/reader") == ["N9", first]
    assert {first, "N9"}.isdisjoint(listed(client, user="new/reader", k=12))
    assert scores(client, user="new/reader", candidates=IDS) == scores(client, history=["N9", first], candidates=IDS)
    assert len(listed(client, user="new/reader", history=[], k=12)) == 12
    assert "N9" not in listed(client, article="N9", k=12)

    report(client, *({"user": "busy", "clicked": [number]} for number in range(KEPT + 5)))
    assert history(client, "busy") == [str(number) for number in range(5, KEPT + 5)]
    assert len(client.get("/readers/busy").json()["events"]) == KEPT + 5


def test_the_next_page_holds_nothing_from_the_earlier_ones(serve):
    replicas, seen, after = [serve(**PLAIN), serve(**PLAIN)], [], None
    for number in range(4):
        answer = post(replicas[number % 2], "/recommend", k=5, pin=["N3"], after=after)
        seen, after = seen + [each["id"] for each in answer["articles"]], answer["request"]
        report(replicas[0], {"user": f"U{number}", "clicked": seen[-1:]})  # the order changes between the pages
    assert (seen[0], sorted(seen)) == ("N3", sorted(IDS))
    assert replicas[0].post("/recommend", json={"after": after[:-3]}).status_code == 422


def test_a_batch_that_is_sent_twice_counts_once(serve, tmp_path):
    once, twice = serve(**PLAIN, store=tmp_path / "once"), serve(**PLAIN, store=tmp_path / "twice")
    events = [{"id": number, "clicked": [name]} for number, name in enumerate(["N1", "N2", "N2"])]
    assert [report(once, *events), report(twice, *events), report(twice, *events)] == [3, 3, 0]
    assert scores(twice, candidates=IDS) == pytest.approx(scores(once, candidates=IDS), rel=0.01)
    assert listed(twice, k=2) == ["N2", "N1"]


def test_hidden_articles_are_in_no_answer_and_stay_gone_after_a_restart(serve):
    client, hidden = serve(), ["N1", "a/b", "embargoed", "expired"]
    dates = {"embargoed": {"published": "2999-01-01T00:00Z"}, "expired": {"expires": "2020-01-01T00:00Z"}}
    post(client, "/articles", articles=[{"id": x, "title": f"Secret {x}", **dates.get(x, {})} for x in hidden])
    assert [client.delete(f"/articles/{name}").status_code for name in hidden[:2]] == [200, 200]
    post(client, "/articles", articles=[{"id": name, "title": f"Secret {name} again"} for name in hidden])
    for started in client, serve():
        answers = [
            post(started, "/recommend", k=20, history=hidden, keep_read=True, explain=True),
            post(started, "/rank", candidates=[*hidden, "N2"]),
            post(started, "/similar", article="N2", k=20),
            started.get("/articles").json(),
        ]
        assert [len(answer["articles"]) for answer in answers] == [11, 1, 10, 11]
        assert "Secret" not in str(answers)


def test_attributes_come_back_and_filter(serve):
    client = serve(**PLAIN)
    post(client, "/articles", articles=[{"id": "N1", "url": "/one", "paywall": False}, {"id": "N2", "paywall": True}])
    (found,) = post(client, "/recommend", filter={"paywall": False})["articles"]
    assert (found["id"], found["attributes"]) == ("N1", {"url": "/one", "paywall": False})


def test_the_later_of_the_file_and_a_post_wins(serve):
    def start(modified, rows=slice(None), **changes):
        columns = {name: np.array([new, *getattr(clean().articles, name)[1:]], object) for name, new in changes.items()}
        return serve(**PLAIN, articles=replace(clean().articles, **columns).take(rows), modified=modified)

    def shown(client):
        return article(client, "N1")["title"], article(client, "N1")["category"]

    client, category = start(now()), clean().articles.categories[0]
    post(client, "/articles", articles=[{"id": "N1", "title": "Posted"}])
    assert shown(client) == shown(start(now())) == ("Posted", category)  # the file was only written again
    assert shown(start(now(), categories="moved")) == ("Posted", "moved")
    assert shown(start(now(), titles="Filed")) == ("Filed", category)
    edited = now()
    post(client, "/articles", articles=[{"id": "N1", "title": "Posted again"}])
    assert shown(start(edited, titles="Filed before that")) == ("Posted again", category)
    assert shown(start(now(), slice(1, None))) == ("Posted again", category)  # it has left the file


def test_a_start_from_a_snapshot_is_one_from_the_whole_log(serve, live_model, address):
    def start():
        return serve(Recommender(live_model, newsroom().articles), store=address)

    def state(client):
        return client.service.scorer(0).rank(ids, ids[:2], user="R1", time=later), history(client, "R1")

    client, ids, later = start(), newsroom().articles.ids[:8].tolist(), np.datetime64(now() + 10**9, "us")
    events = [{"user": f"R{n % 3}", "shown": ids, "clicked": [ids[n % 7]]} for n in range(30)]
    report(client, *events[:20])
    client.service.memory.save()
    report(client, *events[20:])
    expected, store = state(client), client.service.store
    with store.database.transaction() as connection:
        connection.execute(tables.snapshots.update().values(data=b"damaged"))
    assert state(start()) == expected

    client.service.memory.save()
    report(client, *events[:5])
    with store.database.transaction() as connection:  # so that only the snapshot can have them
        connection.execute(tables.log.delete().where(tables.log.c.number <= 30))
    assert state(start()) == state(client) != expected


def test_a_forgotten_reader_stays_forgotten_though_the_models_file_has_them(serve, model, tmp_path):
    reader = model.features["user"].known[-1]
    client = serve()
    stranger = scores(client, candidates=IDS, history=["N1"])
    assert scores(client, user=reader, candidates=IDS, history=["N1"]) != stranger
    report(client, {"user": reader, "clicked": ["secret-story"]}, {"user": "other", "clicked": ["N2"]})
    client.service.memory.save()
    assert post(client, "/forget", user=reader)["count"] == 1
    client.stop()
    assert b"secret-story" not in (tmp_path / "store.sqlite").read_bytes()

    client = serve()
    assert scores(client, user=reader, candidates=IDS, history=["N1"]) == stranger
    held = client.get(f"/readers/{reader}").json()
    assert (held["events"], held["history"], held["in_model"], history(client, "other")) == ([], [], True, ["N2"])


def test_replicas_follow_each_other(serve, address):
    first, second = serve(**PLAIN, store=address), serve(**PLAIN, store=address)
    post(first, "/articles", articles=[{"id": "new", "title": "Typo", "published": "2020-01-01T00:00Z"}])
    post(second, "/articles", articles=[{"id": "new", "category": "late"}])
    report(first, {"user": "gone", "shown": IDS}, *({"user": name, "clicked": ["new"]} for name in ("gone", "U2")))
    first.delete("/articles/N1")
    soon(lambda: history(second, "gone") == ["new"] and "N1" not in listed(second, k=20))
    assert (listed(second)[0], article(first, "new")) == ("new", article(second, "new"))
    assert listed(first, max_age_hours=1) == []
    kerasrec.forget(None, "gone", store=address)
    for replica in first, second:
        soon(lambda replica=replica: replica.service.memory.number == replica.service.store.last_number())
        assert (history(replica, "gone"), replica.service.scorer(0).signals.readers) == ([], ["U2"])


@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_that_was_a_year_ahead_does_not_stick(serve, monkeypatch, restart):
    client, true_time = serve(**PLAIN, keep_days=30), time.time
    post(client, "/articles", articles=[{"id": "embargoed", "title": "x", "published": spelled(now() + DAY)}])
    report(client, *({"user": name, "clicked": ["N5"]} for name in "AB"))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: true_time() + 365 * 86_400)
        report(client, {"user": "C", "clicked": ["N7"]})
        client.service.expire()
        soon(lambda: not client.service.memory.is_stale)
        client.service.memory.save()
    if restart:
        client.stop()
        client = serve(**PLAIN)
    soon(lambda: not client.service.memory.is_stale)
    assert listed(client, k=2) == ["N5", "N7"]
    assert "embargoed" not in listed(client, k=20)
    assert client.service.scorer(0).signals.until <= np.datetime64(now(), "us")


def test_a_replica_notices_a_store_that_was_restored_from_a_backup(serve):
    client = serve(**PLAIN)
    report(client, *({"user": name, "clicked": ["N1"]} for name in "ABC"))
    with client.service.store.database.transaction() as connection:
        connection.execute(tables.log.delete().where(tables.log.c.number > 1))
        connection.execute(tables.head.update().values(number=1))
    client.delete("/articles/N2")
    soon(lambda: history(client, "B") == [] and "N2" not in listed(client, k=20))


def test_a_full_disk_shows_in_the_health(serve):
    client = serve(**PLAIN)
    with client.service.store.database.transaction() as connection:  # SQLite then fails as it does on a full disk
        sql.event.listen(connection.engine, "checkout", lambda db, *_: db.execute("PRAGMA max_page_count = 1").close())
    refusal = client.post("/events", json={"events": [{"shown": list(range(5000))}]})
    assert (refusal.status_code, "disk is full" in refusal.text) == (503, True)
    with pytest.raises(kerasrec.KerasrecError, match="disk is full"):
        client.service.store.probe()
    assert client.get("/health").json()["store_writable"] is False
    assert listed(client)


def test_events_expire_only_with_keep_days(serve, address):
    client = serve(**PLAIN, store=address)
    old = spelled(now() - 3 * DAY)
    report(client, *({"user": name, "clicked": ["N1"], "time": old} for name in "AB"), {"user": "A", "clicked": ["N2"]})
    post(client, "/articles", articles=[{"id": "new", "title": "New"}])
    client.stop()
    client = serve(**PLAIN, store=address)
    assert history(client, "A") == ["N1", "N2"]
    client.stop()
    for keep_days in 2, None:
        client = serve(**PLAIN, store=address, keep_days=keep_days)
        assert (history(client, "A"), client.service.memory.histories.readers()) == (["N2"], ["A"])
        assert (len(client.service.store.all(IS_EVENT)), article(client, "new")["title"]) == (1, "New")


def test_a_locked_store_refuses_writes_while_reads_go_on(serve, address, monkeypatch):
    monkeypatch.setattr("kerasrec.store.database.PATIENCE", 0.2)
    client, body = serve(**PLAIN, store=address), {"events": [{"id": "once", "user": "U1", "clicked": ["N1"]}]}
    with client.service.store.database.transaction() as other, ThreadPoolExecutor(45) as pool:
        other.execute(tables.head.update().values(written=0))
        writes = [pool.submit(client.post, "/events", json=body) for _ in range(44)]
        writes.append(pool.submit(client.post, "/articles", json={"articles": [{"id": "A", "title": "x"}]}))
        assert len(scores(client, candidates=IDS, user="U1")) == len(listed(client, k=12)) == 12
        assert {write.result().status_code for write in writes} == {503}
        health = client.get("/health").json()
        assert (health["status"], health["store_writable"], health["articles"]) == ("degraded", False, 12)
        assert (health["last_event_age"], history(client, "U1")) == (None, [])
    assert post(client, "/events", **body)["count"] == 1
    health = client.get("/health").json()
    assert health["store_writable"]
    assert 0 <= health["last_event_age"] < 60


def test_a_replaced_model_is_taken_up_and_a_bad_file_is_not(serve, model, live_model, tmp_path, caplog):
    model.save(path := tmp_path / "live.keras")
    live_model.save(tmp_path / "next.keras")
    client = serve(models=[str(path)])
    client.delete("/articles/N1")
    report(client, {"user": "U1", "clicked": ["N2"]})

    def answering():
        answer = post(client, "/recommend", user="U1", k=12)
        assert len(answer["articles"]) == 10
        return answer["model"]

    path.write_bytes(path.read_bytes()[:1000])
    soon(lambda: answering() == "ranker" and client.get("/health").json()["failing"] == ["reload"])
    assert "cut short" in caplog.text
    shutil.copy(tmp_path / "next.keras", path)
    soon(lambda: answering() == "live_ranker" and client.get("/health").json()["status"] == "ok")
    assert "U1" in client.service.scorer(0).signals.readers


def test_concurrent_requests_are_scored_together_and_fail_apart(serve, monkeypatch):
    client, sizes = serve(), []
    bodies = [{"history": [name], "k": k} for k, name in enumerate(IDS, 1)]
    alone, (recommender,) = [listed(client, **body) for body in bodies], client.service.recommenders
    score = recommender.recommend_batch

    def slowly(readers, **options):
        sizes.append(len(readers))
        time.sleep(0.1)
        return score(readers, **options)

    monkeypatch.setattr(recommender, "recommend_batch", slowly)
    with ThreadPoolExecutor(13) as pool:
        bad, *others = pool.map(lambda body: client.post("/recommend", json=body), [{"pin": ["gone"]}, *bodies])
    assert bad.status_code == 422
    assert [[each["id"] for each in other.json()["articles"]] for other in others] == alone
    assert max(sizes) > 1


def test_metrics_count_by_route_and_name_nobody(serve):
    client = serve(**PLAIN)
    report(client, {"user": "secret", "clicked": ["N1"]})
    listed(client), history(client, "secret"), client.get("/secret")
    text = client.get("/metrics").text
    assert "secret" not in text
    assert {
        'kerasrec_request_seconds_count{method="GET",route="/readers/{user}",status="200"} 1.0',
        'kerasrec_answers_total{model="most_read"} 1.0',
        "kerasrec_events_total 1.0",
        "kerasrec_store_writable 1.0",
    } <= set(text.splitlines())
