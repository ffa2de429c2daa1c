"""What rows mean: lists, late clicks, page views, other events and stray times."""

import numpy as np
import pandas as pd
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading.inspection import format_inspection, inspect
from kerasrec.reading.loading import load_dataset
from kerasrec.reading.strays import strays

ARTICLES = pd.DataFrame({"id": list("abcdef"), "title": "Title"})


def load(*rows, column="event", **options):
    """From `ID READER TIME ARTICLES EVENT`, where `-` is an empty field and each letter of ARTICLES is a row."""
    cells = [[cell.strip("-") for cell in row.split()] for row in rows]
    events = [
        (number, user, time if "T" in time else f"2024-03-13T{time}", item, event)
        for number, user, time, items, event in cells
        for item in items or [""]
    ]
    table = pd.DataFrame(events, columns=["impression_id", "user", "time", "item", column])
    return load_dataset(articles=ARTICLES, events=table, **{"dev_share": 0} | options)


def lone(log):
    clicks = zip(log.lone_clicks.articles, log.lone_clicks.times, strict=True)
    return [f"{log.articles.ids[row]} {str(time)[11:16]}" for row, time in clicks]


@pytest.mark.parametrize(("folder", "first"), [("view_and_click_rows", "09:06:18"), ("late_clicks", "11:15:58")])
def test_click_rows_give_the_clean_log(inputs, spelled, folder, first):
    data, clean = (load_dataset(inputs / "own_logs" / name) for name in (folder, "clean"))
    assert spelled(data.train, data.dev) == spelled(clean.train, clean.dev)
    assert (len(data.train.lone_clicks), data.train.notes) == (11, ())
    times = data.train.history_times[data.train.histories.take(slice(5, 6)).positions()]
    assert list(times) == [np.datetime64(f"2024-03-13T{first}")]
    assert [split["late_clicks"] for split in inspect(data)["splits"].values()] == [9, 2]


def test_an_analytics_export_gives_its_page_views(inputs):
    data, clicks = (load_dataset(inputs / "own_logs" / name) for name in ("analytics_export", "clicks_only"))
    assert [data.train.fingerprint(), data.dev.fingerprint()] == [clicks.train.fingerprint(), clicks.dev.fingerprint()]
    assert inspect(data)["other_events"] == {"scroll": 11, "session_start": 11, "user_engagement": 11}
    assert "Events passed over: scroll 11, session_start 11, user_engagement 11." in format_inspection(inspect(data))


@pytest.mark.parametrize(("column", "view", "click"), [("event", "view", "click"), ("clicked", "0", "1")])
@pytest.mark.parametrize("ids", ["123", "---"])
def test_a_click_labels_the_latest_list_that_showed_it(spelled, column, view, click, ids):
    lists = [f"{ids[0]} u 09:00 ab {view}", f"{ids[1]} u 10:00 bc {view}", f"{ids[2]} u 11:00 de {view}"]
    clicks = [f"- u 11:30 b {click}", f"{ids[0]} u 23:00 a {click}", f"- u 10:30 d {click}", f"- v 12:00 c {click}"]
    log = load(*clicks, *lists, column=column).train
    assert [row[2:] for row in spelled(log)] == [("", "a b", "10"), ("", "b c", "10"), ("d", "d e", "00")]
    assert lone(log) == ["d 10:30", "b 11:30", "c 12:00", "a 23:00"]
    assert "page views: 2." in log.notes[0]


def test_an_id_says_which_list_was_clicked(spelled):
    log = load("1 u 09:00 ab view", "2 u 10:00 ab view", "1 u 12:00 ab click", "3 - 13:00 cd view", "3 - 15:00 d click")
    assert [row[4] for row in spelled(log.train)] == ["11", "00", "01"]


def test_a_clicked_row_may_stand_for_its_view(spelled):
    rows = "- u 09:00 ab {0}", "- u 10:00 a {1}", "- u 10:00 c {0}", "7 v 11:00 de {1}"
    for words in ("0", "1"), ("view", "click"):
        log = load(*(row.format(*words) for row in rows)).train
        assert [row[3:] for row in spelled(log)] == [("a b", "00"), ("a c", "10"), ("d e", "11")]
        assert (log.click_times, lone(log)) == (None, [])


def test_a_click_in_the_second_of_the_next_list_is_no_part_of_it(spelled):
    log = load("- u 09:00 ab view", "- u 09:01 a click", "- u 09:01 cd view", "- u 09:02 c click").train
    assert [row[3:] for row in spelled(log)] == [("a b", "10"), ("c d", "10")]


def test_page_views_beside_a_widget(spelled):
    log = load(
        "- u 09:00 a page_view",
        "- u 09:00 bc view_item_list",
        "- u 09:05 b select_item",
        "- u 09:06 b page_view",  # where that click led
        "- u 09:06 cd view_item_list",
        "- u 09:07 - page_view",
        "- u 18:00 b page_view",
    ).train
    assert [row[2:] for row in spelled(log)] == [("", "b c", "10"), ("a b", "c d", "00")]
    assert (lone(log), log.other_events) == (["a 09:00", "b 09:05", "b 18:00"], {"page_view": 1})


def test_event_names(spelled):
    rows = "- u 09:00 ab Seen", "- u 09:01 b tap", "- u 09:02 a click", "- u 09:03 - login"
    log = load(*rows, click_events="tap, open", view_events="seen").train
    assert (spelled(log)[0][3:], log.other_events) == (("a b", "01"), {"click": 1, "login": 1})
    pages = load("- u 09:00 a $pageview", "- u 09:01 a click", "- v 09:02 b PageView").train
    assert (len(pages), pages.negatives_drawn, pages.other_events) == (1, True, {"click": 1})
    assert load("- u 09:00 a view", "- v 09:02 b view", click_events="view").train.negatives_drawn
    with pytest.raises(KerasrecError, match=r"'Seen, tap' is a click or a view. Name them with --click_events"):
        load(*rows[:2])
    with pytest.raises(KerasrecError, match="both name 'tap'"):
        load(*rows, click_events="tap", view_events="tap")
    with pytest.raises(KerasrecError, match="no column of event names"):
        load(*rows, column="what", click_events="tap")


def test_a_click_after_a_boundary_is_no_label_before_it(spelled):
    rows = "- u 09:00 ab view", "- u 09:30 a click", "- v 10:00 ab view", "- u 10:00 b click", "- w 11:00 cd view"
    whole = load(*rows, "- v 11:30 a click").train
    assert [row[4] for row in spelled(whole)] == ["11", "10", "00"]
    train, dev = whole.split_by_time(0.3)
    assert [row[4] for row in spelled(train)] == ["11", "00"]
    assert [row[4] for row in spelled(*train.split_by_time(0.5))] == ["10", "00"]
    assert lone(dev) == ["a 09:30", "b 10:00", "a 11:30"]
    times = [f"2024-03-13T{time}" for time in ("09:00", "09:00", "10:00", "10:00", "10:30")]
    events = {"user": list("uuvvu"), "time": times, "item": list("ababa"), "clicked": [0, 0, 0, 1, 1]}
    given = load_dataset(articles=ARTICLES, events=pd.DataFrame(events).assign(split=["train"] * 2 + ["dev"] * 3))
    assert [row[4] for row in spelled(given.train, given.dev)] == ["00", "01"]


def test_an_impression_has_the_other_columns_of_its_first_row():
    times = [f"2024-03-13T{time}" for time in ("10:00", "10:00", "09:30", "08:00", "09:00", "09:00")]
    events = {"user": list("vvuuuu"), "time": times, "item": list("abacab"), "device": list("ttxxpp")}
    events["event"] = ["view", "view", "click", "scroll", "view", "view"]
    data = load_dataset(articles=ARTICLES, events=pd.DataFrame(events))
    assert [log.attributes["device"].to_pylist() for log in (data.train, data.dev)] == [["p"], ["t"]]


def test_drawn_negatives_depend_on_neither_row_order_nor_later_clicks(spelled):
    rng = np.random.default_rng(0)
    articles = pd.DataFrame({"id": np.arange(40), "title": "Title"})
    events = pd.DataFrame({"user": rng.integers(30, size=400), "item": rng.integers(40, size=400)})
    events["time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(100, size=400), "h")
    whole, shuffled, earlier = (
        spelled(load_dataset(articles=articles, events=rows, dev_share=0, live_hours=9, drawn_negatives=3).train)
        for rows in (events, events.sample(frac=1, random_state=0), events[events.time < "2024-03-03"])
    )
    assert shuffled == whole
    assert earlier == whole[: len(earlier)]
    drawn = [item for *_, shown, labels in whole for item, x in zip(shown.split(), labels, strict=True) if x == "0"]
    assert len(set(drawn)) == 40


@pytest.mark.parametrize("time", ["9999-12-31T00:00", "1970-01-01T00:00", "2024-06-13T09:00"])
def test_a_stray_time_is_set_aside_with_its_line(inputs, edited, time):
    folder = edited("own_logs/clean", "events.csv", lambda text: text.replace("\n", f"\n0,U1,{time}:00,N1,1\n", 1))
    data, clean = load_dataset(folder), load_dataset(inputs / "own_logs/clean")
    assert [data.train.fingerprint(), data.dev.fingerprint()] == [clean.train.fingerprint(), clean.dev.fingerprint()]
    assert f"events.csv, line 2: the time {time}:00 is far from the rest" in data.train.notes[0]


def test_a_benchmark_with_a_stray_time_is_refused(edited):
    folder = edited("same/clean", "behaviors.tsv", lambda text: text.replace("/2024", "/9999", 1))
    with pytest.raises(KerasrecError, match="line 1: the time 9999-03-13T09:05:58 is far from the rest"):
        load_dataset(folder).split("train")


@pytest.mark.parametrize(
    ("days", "far"),
    [
        ([0, 40], []),
        ([0, 0, 10**6], [10**6]),
        ([*range(0, 700, 31)], []),  # monthly
        ([*range(20), *range(400, 405)], []),  # two exports
        ([*range(20), *range(-(10**4), 5 - 10**4)], [*range(-(10**4), 5 - 10**4)]),
        ([-900, *range(20), 900, 900], [-900, 900, 900]),
    ],
)
def test_which_times_are_strays(days, far):
    times = np.datetime64("2024-03-01", "us") + np.array(days, "timedelta64[D]")
    assert np.array(days)[strays(times)].tolist() == far
