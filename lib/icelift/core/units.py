"""Sizes, durations and counts, to and from the text that people use."""

import re

from icelift.core.errors import UsageError

KB, MB, GB, TB = (1024**power for power in (1, 2, 3, 4))
_UNITS = {"": 1, "k": KB, "m": MB, "g": GB, "t": TB, "p": 1024 * TB}
_SIZE = re.compile(r"(\d{1,30}(?:\.\d+)?)\s*(?:([kmgtp])i?)?b?", re.IGNORECASE)
_DURATION = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([a-z]*)")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def parse_size(size: int | str, option: str) -> int:
    """Units are powers of 1,024, as in Spark and Iceberg."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise UsageError(f"{option}: {size!r} is not a size. Give bytes, or a number and a unit, as in 512MB or 1.5TB.")
    return int(float(match[1]) * _UNITS[(match[2] or "").lower()])


def format_size(size: int) -> str:
    for unit, name in ((TB, "TB"), (GB, "GB"), (MB, "MB"), (KB, "KB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(fraction: float) -> str:
    return f"{fraction * 100:.4g}%"


def parse_duration(text: str | int | float, option: str, *, bare_seconds: bool = False) -> float:
    """In seconds. A bare number is refused by default: a retention of 7 may well mean days."""
    match = _DURATION.fullmatch(str(text).strip().lower())
    if not match or (match[2] and match[2] not in _SECONDS):
        raise UsageError(f"{option}: {text!r} is not a duration. Give a number and a unit, as in 90s, 15m, 2h or 7d.")
    number, unit = match.groups()
    if not unit and float(number) and not bare_seconds:
        raise UsageError(f"{option}: {text!r} needs a unit. Give {number}s, {number}m, {number}h or {number}d.")
    return float(number) * _SECONDS[unit or "s"]


def format_duration(seconds: float) -> str:
    """Tenths of a second below a minute, and else the two largest units, as in `2h 5m`."""
    if round(seconds, 1) < 60:
        return f"{round(seconds, 1):g}s"
    whole = round(seconds)
    parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h"), (whole // 60 % 60, "m"), (whole % 60, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)
