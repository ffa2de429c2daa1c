import numpy as np
import pandas as pd
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading.loading import read_articles


def parse(*times, **options):
    table = pd.DataFrame({"id": range(len(times)), "title": "Title", "published": list(times)})
    return [str(time) for time in read_articles(table, **options).published.astype("datetime64[s]")]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-13T21:05:00",
        "2024-03-13 21:05",
        "2024-03-13T21:05:00.123456789Z",
        "2024-03-14T02:35:00+05:30",
        "2024-03-13 16:05:00 -0500",
        "2024-03-13 21:05:00 UTC",
        "2024-03-13 22:05:00.000 +0100",
        "13 Mar 2024 22:05 GMT+1",
        "20240313T210500Z",
        "2024/03/13 21:05:00",
        "20240313210500",
        "3/13/2024 9:05:00 PM",
        "3/13/24, 9:05\u202fpm",
        "13/03/2024 21:05",
        "13.03.2024 21.05.00",
        "13-Mar-24 21:05",
        "March 13, 2024 9:05 p.m.",
        "Wed, 13 Mar 2024 21:05:00 GMT",
        "45364.878472",
        1710363900,
        1710363900_000,
        1710363900_000_000_000,
        pd.Timestamp("2024-03-13 22:05:00.000000001", tz="Europe/Oslo"),
    ],
)
def test_spellings(spelling):
    assert parse(spelling, None) == ["2024-03-13T21:05:00", "NaT"]


def test_one_date_settles_the_order_for_all():
    assert parse("01/02/2024", "13/02/2024")[0] == "2024-02-01T00:00:00"
    assert parse("01/02/2024", "02/13/2024")[0] == "2024-01-02T00:00:00"
    assert parse("01.02.2024") == parse("01/02/2024", date_order="dmy") == ["2024-02-01T00:00:00"]
    assert parse("01/02/2024 12:30 AM", date_order="mdy") == ["2024-01-02T00:30:00"]


def test_timezone_applies_to_times_without_one():
    times = parse("2024-07-01 12:00", "2024-01-01 12:00", "2024-07-01 12:00Z", timezone="Europe/Oslo")
    assert times == ["2024-07-01T10:00:00", "2024-01-01T11:00:00", "2024-07-01T12:00:00"]


def test_fractions_of_a_second():
    table = pd.DataFrame({"id": [1], "title": "Title", "published": "13.03.2024 21:05:00,25"})
    assert read_articles(table).published[0] == np.datetime64("2024-03-13T21:05:00.250")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/01/2024", "01/02/2024"], "position 1: .*'01/02/2024'.*--date_order"),
        (["13/02/2024", "02/14/2024"], "position 1: .*no date with the day first"),
        (["24-03-13"], "all four digits"),
        (["2024-03-13 10:00Z", "2024-03-13 10:00"], "position 1: .*--timezone"),
        (["2024-02-30"], "not a possible time"),
        (["2024-03-13 25:00"], "not a possible time"),
        (["13 Foo 2024"], "not a possible time"),
        (["2024-03-13", "yesterday"], "position 1: .*'yesterday' is not a time"),
        (["1.71036E+12"], "rounded by a spreadsheet"),
        (["17"], "must count from 1970"),
    ],
)
def test_refused(times, message):
    with pytest.raises(KerasrecError, match=message):
        parse(*times)
