import numpy as np
import pandas as pd

import kerasrec
from kerasrec.data.clicks import clicks_of


def rows(log):
    ids = log.articles.ids
    return [
        (log.user_ids[user], str(time)[11:16], ids[log.candidates[row][0]], "".join(ids[log.histories[row]]))
        for row, (user, time) in enumerate(zip(log.users, log.times, strict=True))
    ]


def test_late_clicks_and_page_views_are_one_row_each_at_their_own_times():
    events = [
        *(("u", "09:00", article, "view", "app") for article in "ab"),
        *(("v", "09:10", article, "view", "web") for article in "bc"),
        ("v", "09:10", "c", "click", "web"),
        ("u", "09:20", "d", "click", "app"),
        ("u", "09:40", "a", "click", "app"),
        *(("u", "10:00", article, "view", "app") for article in "bc"),
        ("u", "10:05", "b", "click", "app"),
    ]
    table = pd.DataFrame(events, columns=["user_id", "timestamp", "article_id", "event", "device"])
    table["timestamp"] = "2024-03-13 " + table["timestamp"]
    articles = pd.DataFrame({"article_id": list("abcd"), "title": list("ABCD")})
    clicks = clicks_of(kerasrec.load_dataset(articles=articles, events=table, dev_share=0).train)
    assert rows(clicks) == [
        ("v", "09:10", "c", ""),
        ("u", "09:20", "d", ""),
        ("u", "09:40", "a", "d"),
        ("u", "10:05", "b", "da"),
    ]
    assert clicks.attributes["device"].to_pylist() == ["web", "app", "app", "app"]


def test_a_history_that_stands_still_in_the_files_grows():
    train = kerasrec.simulate(200, 10, 60).train
    _, later = train.split_by_time(0.3)
    clicks = clicks_of(later)
    assert len(clicks) == later.labels.flat().sum()
    for row, (user, time) in enumerate(zip(clicks.users, clicks.times, strict=True)):
        own = np.flatnonzero(train.users == user)
        earlier = [a for i in own[train.times[own] < time] for a in train.candidates[i][train.labels[i]]]
        assert clicks.histories[row].tolist() == [*train.histories[own[0]], *earlier]
