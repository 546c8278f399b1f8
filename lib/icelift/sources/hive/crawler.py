"""What a Glue crawler notes in a table's parameters. Glue's jobs obey these, and Athena and Hive do not."""

from __future__ import annotations

import json

import pyarrow as pa

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.globs import NOTHING, Globs
from icelift.core.inventory import rows_of
from icelift.metastore.table import HiveTable
from icelift.sources.hive.locations import Places

QUOTED, JSON_PATH = "areColumnsQuoted", "jsonPath"
CLOUDTRAIL_RECORDS = (JSON_PATH, "$.Records[*]")


def crawler_settings(table: HiveTable, file_format: str) -> dict[str, str]:
    """The crawler has looked at the files, and the SerDe alone would not give their records."""
    if file_format == "text" and table.flag(QUOTED):
        return {QUOTED: "true"}
    path = table.parameter(JSON_PATH).strip()
    return {JSON_PATH: path} if path and file_format in ("json", "openx-json") else {}


def exclusions(table: HiveTable, places: Places, source: str) -> Globs:
    if not (text := table.parameter("exclusions").strip()):
        return NOTHING
    try:
        if not isinstance(globs := json.loads(text), list):
            raise TypeError(text)
        return Globs.below(places.root, map(places.respelled, globs))
    except (ValueError, TypeError) as error:
        message = (
            f"The exclusions that a crawler has noted on {source} are not a JSON list of patterns. "
            "Pass --crawler-settings ignore, and name any files to leave out with --exclude."
        )
        raise RefusedError.because(fault(Code.UNSUPPORTED_FEATURE, message)) from error


def check_none_excluded(files: pa.Table, excluded: Globs, source: str) -> None:
    for (path,) in rows_of(files, "path") if excluded else ():
        if excluded.match(path):
            message = (
                f"The crawler's exclusions of {source} match {path}, so Glue's jobs leave its rows out, and Athena "
                "reads them. Pass --crawler-settings follow to leave them out, or --crawler-settings ignore."
            )
            raise RefusedError.because(fault(Code.ENGINES_DISAGREE, message, file=path))
