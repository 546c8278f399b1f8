"""Text files that people wrote, however their editor saved them."""

import codecs

from icelift.core.errors import UsageError
from icelift.core.locations import resolve
from icelift.storage.stores import Stores

_MAX_BYTES = 16 * 1024 * 1024
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(stores: Stores, typed: str, option: str) -> str:
    path = resolve(typed)
    try:
        content = stores.at(path).read(path, 0, _MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{option}: cannot read {typed}: {error.strerror or error}. Check the path.") from error
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{option}: {typed} is larger than 16 MB. Check that it is the file you meant.")
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{option}: line {line} of {typed} is not UTF-8. Save the file as UTF-8.") from error
    if "\0" in text:
        raise UsageError(f"{option}: {typed} is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
