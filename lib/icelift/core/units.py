"""Sizes and counts, to and from the text that people use."""

import re

from icelift.core.errors import UsageError

KB, MB, GB, TB = (1024**power for power in (1, 2, 3, 4))
_UNITS = {"": 1, "k": KB, "m": MB, "g": GB, "t": TB, "p": 1024 * TB}
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgtp])i?)?b?", re.IGNORECASE)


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
