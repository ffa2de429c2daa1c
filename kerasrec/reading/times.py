"""Times in their usual spellings."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.table import TEXT, Column, Table, factorize, lookup, strings

NAT = np.datetime64("NaT", "us")
SECOND = 10**6
_MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", r"\n"])
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>\d{8}|\w+[-/., ]+\w+[-/., ]+\d+)(?:(?:t|,? +|)"
    r"(?P<clock>\d\d?[:.]\d\d(?:[:.]\d\d)?|\d{6})(?:[.,](?P<micro>\d{1,6})\d*)?\pZ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>z|utc|gmt)?(?P<offset>[+-][\d:]+)?)?$"
)
_DATES = ["%Y %m %d", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"]
_OPEN_DATES = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"]}
_CLOCKS = ["%H:%M:%S", "%I:%M:%S%p", "%H:%M", "%I:%M%p", "%H%M%S"]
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
    if (whole := _at_once(table.columns.get(field))) is not None:
        found, zoned = whole
        if required and np.isnat(found).any():
            table.refuse(np.isnat(found), field, "is not a time.")
        return found if zoned else _from_local(found, options.timezone)
    codes, distinct = factorize(table.text(field))
    present = lookup(pc.utf8_lower(distinct), _MISSING) < 0
    if required:
        table.refuse(~present[codes], field, "is not a time.")

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            table.refuse(np.isin(codes, np.flatnonzero(present)[bad]), field, cause)

    times = np.full(len(distinct), NAT)
    if present.any():
        found, has_zone = _parse(distinct.filter(present), options.date_order, mind, refuse)
        if has_zone.any() and not options.timezone:
            refuse(~has_zone, "has no time zone, but other times have one. Name its zone with --timezone.")
        times[present] = np.where(has_zone, found, _from_local(found, options.timezone))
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


def _at_once(column: Column | None) -> tuple[np.ndarray, bool] | None:
    """A column that is all timestamps, all ISO 8601 or all Unix times, and whether its times have a zone."""
    if column is None or not len(column):
        return None
    if pa.types.is_timestamp(column.type):
        return np.array(column).astype("datetime64[us]"), bool(column.type.tz)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) if column.type == TEXT else ():
        with suppress(pa.ArrowInvalid):
            column[:1].cast(kind)  # Arrow would try every value before it fails
            return _at_once(column.cast(kind))
    with suppress(pa.ArrowException):
        column[:1].cast(pa.int64())
        if not column.null_count and not np.isnat(times := _from_unix(np.array(column.cast(pa.int64())))).any():
            return times, True
    return None


def _from_local(times: np.ndarray, zone: str) -> np.ndarray:
    if not zone:
        return times
    return np.array(pc.assume_timezone(pa.array(times), zone, ambiguous="earliest", nonexistent="latest"))


def _from_unix(numbers: np.ndarray) -> np.ndarray:
    """Between 1973 and 2286, a number's size tells its unit. Any other, and a date such as 20240313090558, is NaT."""
    times = np.full(len(numbers), NAT)
    for per_second in (1, 10**3, 10**6, 10**9):
        if (fits := (numbers >= 10**8 * per_second) & (numbers < 10**10 * per_second)).any():
            micros = numbers // 1000 if per_second > SECOND else numbers * (SECOND // per_second)
            np.copyto(times.view(np.int64), np.round(micros), "unsafe", where=fits)
    return times


def _parse(texts: pa.Array, order: str, mind: bool, refuse: _Refuse) -> tuple[np.ndarray, np.ndarray]:
    """The times, and whether each names its zone."""
    if (whole := _at_once(pc.replace_substring(texts, " UTC", "Z"))) is not None:  # as BigQuery writes times
        return whole[0], np.full(len(texts), whole[1])
    numeric = _matches(texts, r"^\d+(\.\d+)?([eE]\+?\d+)?$")
    if numeric.mean() <= 0.5 or _matches(texts, r"^(19|20)\d{6}(\d{6})?$").all():
        return _from_words(texts, order, mind, refuse)
    refuse(~numeric, "is not a number, as the other times are.")
    refuse(_matches(texts, r"^\d(\.\d{1,5})?E"), "was rounded by a spreadsheet. Export the times again as text.")
    numbers = texts.cast(pa.float64()).to_numpy()
    days = (numbers >= 26_665) & (numbers < 73_051)  # a spreadsheet's, whose day 25,569 is 1 January 1970
    times = _from_unix(np.where(days, np.rint((numbers - 25_569) * 86_400), numbers))
    refuse(np.isnat(times), "is not a time. A number must count from 1970, in seconds or a smaller unit.")
    return times, ~days


def _from_words(texts: pa.Array, order: str, mind: bool, refuse: _Refuse) -> tuple[np.ndarray, np.ndarray]:
    """pandas parses dates, times of day and offsets apart, because a log has few distinct ones of each."""
    parts = pc.extract_regex(pc.utf8_lower(texts), _PARTS)
    refuse(np.array(parts.is_null()), "is not a time. Write it as 2024-03-13 09:05:58, with an offset if it has one.")
    days, written = factorize(parts.field("date"))
    words = _rewritten(written, {r"[-/., ]+": " ", r"([a-z]{3})[a-z]+": r"\1"})
    dates, either = _strptime(words, _DATES), {name: _strptime(words, forms) for name, forms in _OPEN_DATES.items()}
    fits = {name: np.isnat(dates) & ~np.isnat(found) for name, found in either.items()}
    if not order:
        refuse(_matches(written, r"^\d\d?-\d+-\d\d$")[days], "may start with its year. Write all four digits.")
        if (fits["dmy"] & ~fits["mdy"]).any():
            order = "dmy"
        elif (fits["mdy"] & ~fits["dmy"]).any() or (mind and _matches(parts.field("half"), ".").all()):
            order = "mdy"
        else:  # dates with dots put the day first wherever they are used
            order, unsettled = "dmy", fits["dmy"] & (either["dmy"] != either["mdy"]) & ~_matches(written, r"\.")
            refuse(unsettled[days], "may have its day or its month first. Say which with --date_order=dmy or mdy.")
    misfits = (fits["dmy"] | fits["mdy"]) & ~fits[order]
    refuse(misfits[days], f"is no date with the {'month' if order == 'mdy' else 'day'} first (see --date_order).")

    clocks = pc.binary_join_element_wise(parts.field("clock"), parts.field("half"), pa.scalar("", TEXT))
    times = np.where(fits[order], either[order], dates)[days]
    times += _since_midnight(clocks, {r"\.": ":", "([ap])": r"\1m", "^$": "0:00"}, _CLOCKS)
    times += _since_midnight(parts.field("offset"), {"^$": "Z", r"^(.)(\d(:|$))": r"\10\2", "^(...)$": r"\100"}, ["%z"])
    refuse(np.isnat(times), "is not a possible time.")
    times += np.array(pc.utf8_rpad(parts.field("micro"), 6, "0").cast(pa.int64())).astype("timedelta64[us]")
    return times, _matches(parts.field("zone"), ".") | _matches(parts.field("offset"), ".")


def _since_midnight(texts: pa.Array, rules: dict[str, str], formats: list[str]) -> np.ndarray:
    codes, distinct = factorize(texts)
    return (_strptime(_rewritten(distinct, rules), formats) - np.datetime64("1900-01-01"))[codes]


def _strptime(texts: pa.Array, formats: list[str]) -> np.ndarray:
    """Each text by the first format that fits it, or NaT."""
    times, values = np.full(len(texts), NAT), strings(texts)
    for form in formats:
        if (left := np.isnat(times)).any():
            times[left] = pd.to_datetime(values[left], format=form, errors="coerce", utc=True).tz_localize(None)
    return times


def _rewritten(texts: pa.Array, rules: dict[str, str]) -> pa.Array:
    for pattern, replacement in rules.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(texts, pattern))
