"""Times in their usual spellings."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.table import TEXT, Table, factorize, lookup

NAT = np.datetime64("NaT", "us")
SECOND = 10**6
_MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", r"\n"])
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<second>\d\d?|[a-z]{3,9})[-/., ] ?(?P<third>\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d)(?:[.,](?P<micro>\d{1,6})\d*)?)?"
    r"\pZ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>[01]?\d):?(?P<zone_minute>[0-5]\d)?)?)?$"
)
_Refuse = Callable[[np.ndarray, str], None]


def parse_times(
    table: Table, field: str, options: ReadOptions, required: bool = True, mind: bool = False
) -> np.ndarray:
    """A column as `datetime64[us]`, in UTC where the zone is known.

    Args:
        table: The whole file, since one date in it may settle the order of day and month for all.
        field: The column.
        options: The date order and the time zone.
        required: A missing time is an error. Otherwise it is `NaT`.
        mind: Dates with AM or PM are in MIND's own spelling, which puts the month first.
    """
    codes, distinct = factorize(table.text(field))
    present = lookup(pc.utf8_lower(distinct), _MISSING) < 0
    if required:
        table.refuse(~present[codes], field, "is not a time.")

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            table.refuse(np.isin(codes, np.flatnonzero(present)[bad]), field, cause)

    times = np.full(len(distinct), NAT)
    if present.any():
        found, zoned = _parse(distinct.filter(present), options.date_order, mind, refuse)
        if options.timezone:
            local = pc.assume_timezone(pa.array(found), options.timezone, ambiguous="earliest", nonexistent="latest")
            found = np.where(zoned, found, local.to_numpy())
        elif zoned.any():
            refuse(~zoned, "has no time zone, but other times have one. Name its zone with --timezone.")
        times[present] = found
    return times[codes]


def recent(log: Impressions, options: ReadOptions, name: str) -> np.ndarray | slice:
    """The rows of the log that `options.since` keeps."""
    if not options.since:
        return slice(None)
    try:
        zone = "Z" if isinstance(options.since, np.datetime64) else ""  # a model's and a log's own times are in UTC
        text = pa.array([str(options.since).strip() + zone], TEXT)
        (start,) = parse_times(Table("", {"--since": text}, np.zeros(1, int)), "--since", options)
    except KerasrecError as error:
        raise KerasrecError(str(error).partition(": ")[2]) from None  # it has no file and no line
    if start > log.times.max():
        last = log.times.max().astype("datetime64[s]")
        raise KerasrecError(f"{name} has no impression since {options.since}. Its last is at {last} UTC.")
    return np.flatnonzero(log.times >= start)


def _parse(texts: pa.Array, order: str, mind: bool, refuse: _Refuse) -> tuple[np.ndarray, np.ndarray]:
    """The times, and whether each names its zone."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(pa.timestamp("us", zone))  # Arrow would try every value before it fails
            return texts.cast(pa.timestamp("us", zone)).to_numpy(), np.full(len(texts), bool(zone))
    numeric = np.array(pc.match_substring_regex(texts, r"^\d+(\.\d+)?([eE]\+?\d+)?$"))
    if numeric.mean() > 0.5:
        refuse(~numeric, "is not a number, as the other times are.")
        if not pc.all(pc.match_substring_regex(texts, r"^(19|20)\d{6}(\d{6})?$")).as_py():
            return _from_numbers(texts, refuse)
    texts = pc.replace_substring_regex(pc.utf8_lower(texts), r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:")
    return _from_words(pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"), order, mind, refuse)


def _from_numbers(texts: pa.Array, refuse: _Refuse) -> tuple[np.ndarray, np.ndarray]:
    """Unix times or a spreadsheet's days. Between 1973 and 2286, the size tells the unit."""
    rounded = np.array(pc.match_substring_regex(texts, r"^\d(\.\d{1,5})?E"))
    refuse(rounded, "was rounded by a spreadsheet. Export the times again as text.")
    numbers = texts.cast(pa.float64()).to_numpy()
    micros = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (numbers >= 1e8 * per_second) & (numbers < 1e10 * per_second)
        micros[fits] = np.rint(numbers[fits] * (SECOND / per_second))
    days = (numbers >= 26_665) & (numbers < 73_051)
    micros[days] = np.rint((numbers[days] - 25_569) * 86_400) * SECOND
    refuse(np.isnan(micros), "is not a time. A number must count from 1970, in seconds or a smaller unit.")
    return micros.astype(np.int64).astype("datetime64[us]"), ~days


def _from_words(texts: pa.Array, order: str, mind: bool, refuse: _Refuse) -> tuple[np.ndarray, np.ndarray]:
    parts = pc.extract_regex(texts, _PATTERN)
    refuse(np.array(parts.is_null()), "is not a time. Write it as 2024-03-13 09:05:58, with an offset if it has one.")

    def equals(name: str, value: str) -> np.ndarray:
        return np.array(pc.equal(parts.field(name), value))

    def number(name: str) -> np.ndarray:
        """A part's value: 0 if it is absent, a month's number for its name, and -1 for another word."""
        codes, words = factorize(pc.utf8_rpad(parts.field(name), 6 * (name == "micro"), "0"))
        months = lookup(pc.utf8_slice_codeunits(words, 0, 3), _MONTHS)
        digits = pc.if_else(pc.utf8_is_alpha(words), "-1", pc.utf8_lpad(words, 1, "0")).cast(pa.int64())
        return np.where(months >= 0, months + 1, digits)[codes]

    first, second, third, hour, minute, seconds = map(number, ("first", "second", "third", "hour", "minute", "seconds"))
    first_named, second_named = (np.array(pc.utf8_is_alpha(parts.field(name))) for name in ("first", "second"))
    twelve_hours = ~equals("half", "")
    year_first = first > 99
    open_order = ~(year_first | first_named | second_named)
    if not order:
        refuse(open_order & (third < 100) & equals("mark", "-"), "may start with its year. Write all four digits.")
        if (open_order & (first > 12)).any():
            order = "dmy"
        elif (open_order & (second > 12)).any() or (mind and twelve_hours.all()):
            order = "mdy"
        else:  # dates with dots put the day first wherever they are used
            unsettled = open_order & (first != second) & ~equals("mark", ".")
            refuse(unsettled, "may have its day or its month first. Say which with --date_order=dmy or mdy.")
    month_first = first_named | (open_order & (order == "mdy"))
    year = np.where(year_first, first, np.where(third < 100, third + np.where(third < 70, 2000, 1900), third))
    month = np.where(month_first, first, second)
    day = np.where(year_first, third, np.where(month_first, second, first))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    wrong = (month < 1) | (month > 12) | (dates.astype("datetime64[M]") != months) | (year < 1000)
    refuse(wrong & open_order, f"is no date with the {'month' if order == 'mdy' else 'day'} first (see --date_order).")
    refuse(wrong | (hour > np.where(twelve_hours, 12, 23)) | (minute > 59) | (seconds > 60), "is not a possible time.")
    hour = np.where(twelve_hours, hour % 12 + 12 * equals("half", "p"), hour)
    offset = (number("zone_hour") * 60 + number("zone_minute")) * np.where(equals("sign", "-"), -1, 1)
    micros = ((hour * 60 + minute - offset) * 60 + seconds) * SECOND + number("micro")
    return dates + micros.astype("timedelta64[us]"), ~(equals("zone", "") & equals("sign", ""))
