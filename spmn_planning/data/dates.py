"""Dates and times as people write them, to seconds and back. One with a zone is taken in UTC."""

import datetime as dt
import functools
import re
from typing import Any

import numpy as np

DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = r"(?P<hour>\d{1,4}):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d(\.\d+)?))?( ?(?P<half>[ap]m))?"
_TIME = re.compile(_CLOCK)
_STAMP = re.compile(
    rf"(?P<day>.{{6,20}}?)(,?[t ]{_CLOCK} ?(z|utc|(?P<east>[-+])(?P<h>\d\d):?(?P<m>\d\d)?)?)?"
)
_EITHER_WAY = re.compile(r"(?P<d>\d\d?)[-/](?P<m>\d\d?)(-(?=\d{4})|/)(?P<y>\d{4}|\d\d)")
_DAYS = (
    re.compile(r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)"),
    _EITHER_WAY,
    re.compile(r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})"),
    re.compile(r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)"),
    re.compile(r"(?P<d>\d\d?)\.?[- ]?(?P<m>[a-z]{3,9})\.?[- ]?(?P<y>\d{4}|\d\d)"),
    re.compile(r"(?P<m>[a-z]{3,9})\.?( (?P<d>\d\d?),?)?[- ](?P<y>\d{4})"),
    re.compile(r"(?P<y>(19|20)\d\d)-(?P<m>\d\d)"),
)


def as_date(cell: Any, day_first: bool) -> float | None:
    """The seconds since 1970. `day_first` settles dates such as 01/02/2024."""
    if isinstance(cell, dt.date | np.datetime64):
        cell = str(cell)
    if not isinstance(cell, str) or not (stamp := _STAMP.fullmatch(cell.lower())):
        return None
    if (midnight := _midnight(stamp["day"], day_first)) is None or not stamp["hour"]:
        return midnight
    zone = 3600 * int(stamp["h"] or 0) + 60 * int(stamp["m"] or 0)
    return midnight + _seconds(stamp) + (zone if stamp["east"] == "-" else -zone)


def as_time(cell: Any) -> float | None:
    """The seconds of a time of day, or of a duration."""
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    clock = isinstance(cell, str | dt.time) and _TIME.fullmatch(str(cell).lower().lstrip("-"))
    return _seconds(clock) * (-1 if str(cell).startswith("-") else 1) if clock else None


def spell_date(seconds: float) -> str:
    text = str(np.datetime64(round(seconds * 1e6), "us"))
    return text.replace("T", " ").removesuffix(".000000").removesuffix(" 00:00:00")


def spell_time(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    text = f"{'-' * (seconds < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    return text.removesuffix(".000000").removesuffix(":00")


def roundest_moment(low: float, high: float, is_date: bool) -> float:
    """The start of a year, or else of a month, a day and so on, after `low` and up to `high`."""
    for unit in ("Y", "M", "D", "h", "m", "s")[0 if is_date else 2 :]:
        for point in (low / 2 + high / 2, high):
            start = np.datetime64(int(point // 1), "s").astype(f"M8[{unit}]").astype("M8[s]")
            if low < (moment := float(start.astype(np.int64))) <= high:
                return moment
    return float(high)


def _seconds(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    return 3600 * hour + 60 * int(clock["minute"]) + float(clock["second"] or 0)


@functools.lru_cache(maxsize=1 << 14)
def _midnight(text: str, day_first: bool) -> float | None:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DAYS)), None)
    if match is None:
        return None
    year, month, day = match["y"], match["m"], match.groupdict().get("d") or "1"
    if match.re is _EITHER_WAY and not day_first:
        month, day = day, month
    # As in POSIX, 69 is 1969 and 68 is 2068.
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
    named = [number for number, name in enumerate(_MONTHS.split(), 1) if name.startswith(month)]
    try:
        date = dt.datetime(century + int(year), named[0] if named else int(month), int(day))
    except ValueError:
        return None
    return (date - _EPOCH).total_seconds()
