"""The options that Spark's CSV and JSON sources share. Their names are in lower case here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from icelift.core.columns import Column
from icelift.formats.text import spellings
from icelift.formats.text.dialect import Settings, UnsupportedSettingError, unsupported
from icelift.formats.text.times import spark_times

BLANK_LINE = r"^[\x00-\x20]*$"
# Options that change the rows, each with the values at which it does not.
_HARMLESS = {
    "mode": ("permissive", "failfast"),
    "multiline": ("false",),
    "locale": ("en", "en-us"),
    "enabledatetimeparsingfallback": ("false",),
    "singlevariantcolumn": (),
    "pathglobfilter": (),
    "modifiedbefore": (),
    "modifiedafter": (),
}


def check_options(options: Settings, columns: Sequence[Column]) -> None:
    for key, harmless in _HARMLESS.items():
        if key in options and options[key].lower() not in harmless:
            raise unsupported(options, key)
    corrupt = options.get("columnnameofcorruptrecord", "_corrupt_record")
    if any(column.name == corrupt for column in columns):
        raise UnsupportedSettingError(f"the column {corrupt!r}, which Spark fills with malformed records")


def line_separator(options: Settings, encoding: str) -> bytes | None:
    try:
        return options.get("linesep", "").encode(encoding) or None
    except UnicodeError:
        raise unsupported(options, "linesep") from None


def spark_spellings(
    options: Settings, columns: Sequence[Column], special_floats: Mapping[str, str]
) -> spellings.Spellings:
    return {
        **spellings.integers(),
        **spellings.floats(special_floats),
        **spellings.decimals(lambda text: text.replace(",", "")),
        **spellings.booleans(),
        **spark_times(options, columns),
    }
