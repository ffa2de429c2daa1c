"""The settings of reading, and its limits."""

import io
import zoneinfo
from dataclasses import dataclass

from kerasrec.errors import KerasrecError
from kerasrec.settings import option

MAX_LINE = 2_000_000
"""Characters in a line of a text file, and in any one field."""
MAX_CANDIDATES = 10_000
"""Candidates in one impression."""
MAX_UNPACKED = 64 * 2**30
"""The size of a compressed file once unpacked."""
MAX_PACKING = 250
"""How many times its own size a compressed file may unpack to, beyond its first MiB. Real logs stay far below."""


@dataclass(frozen=True)
class ReadOptions:
    """What the files cannot say for themselves. Each field is a keyword of `load_dataset` and a command-line flag."""

    columns: str = option(
        "", "Columns with unusual names, such as user_id=visitor,title=rubrik. FIELD= ignores a field."
    )
    click_events: str = option("", "The events that are clicks, with commas between, in place of the usual names.")
    view_events: str = option("", "The events that show an article in a list, in place of the usual names.")
    encoding: str = option("utf-8", "The encoding of text files, such as cp1252 or utf-16.")
    date_order: str = option("", "dmy or mdy, for dates such as 01/02/2024 where the file does not settle it.")
    timezone: str = option("", "The zone of times that name none, such as Europe/Oslo. Without it, UTC.")
    since: str = option("", "Leave out impressions before this time, such as 2024-03-13. Histories stay whole.")
    dev_share: float = option(
        0.2, "The latest share of an events table without splits that becomes dev. 0 keeps it whole."
    )
    drawn_negatives: int = option(9, "How many other articles to draw for each click, in a log of clicks alone.")
    live_hours: float = option(
        48.0, "Drawn negatives were published or clicked at most this many hours before the click."
    )

    def __post_init__(self) -> None:
        if self.date_order not in ("", "dmy", "mdy"):
            raise KerasrecError(f"--date_order must be dmy or mdy, not {self.date_order!r}.")
        if not 0 <= self.dev_share < 1:
            raise KerasrecError(f"--dev_share must be at least 0 and below 1, not {self.dev_share}.")
        if not 0 < self.drawn_negatives < MAX_CANDIDATES:
            raise KerasrecError(f"--drawn_negatives must be 1 to {MAX_CANDIDATES - 1:,}, not {self.drawn_negatives}.")
        if not 0 < self.live_hours <= 1e6:
            raise KerasrecError(f"--live_hours must be above 0 and at most a million, not {self.live_hours}.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise KerasrecError(f"--timezone must be a name such as Europe/Oslo or UTC, not {self.timezone!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise KerasrecError(f"--encoding must be a name such as utf-8 or cp1252, not {self.encoding!r}.") from None
