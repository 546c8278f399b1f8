"""Whether a command may add to the table that is already there, and with which options."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from pyiceberg.table.metadata import TableMetadata

from icelift.core.columns import walk
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.iceberg_types import from_schema
from icelift.core.option_model import flag_of
from icelift.core.options import Options, Strategy, parse_options
from icelift.core.quoting import quoted_word
from icelift.planning.partitioning import arrange_new, arrangement_of
from icelift.state.model import State, TrackedSource

_DEFAULTS = {"timestamps": "instant", "char": "keep"}
_TABLE_OPTIONS = ("partition_by", "sort_by", "schema")  # with add-files, the table itself says what these are


def options_for(
    strategy: Strategy, source: str, options: Options, name: str, table: TableMetadata, state: State | None
) -> Options:
    """Refuse a target that belongs to another migration. add-files takes what is not given from the first run."""
    tracked = state.tracked_source(source) if state else None
    if tracked is None and strategy != "add-files":
        owner = f"was migrated from {state.source}" if state else "exists, and icelift did not make it"
        message = f"The table {name} {owner}. Choose another --target, or use add-files to add to it."
        raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
    if tracked and tracked.strategy != strategy:
        message = f"{name} was made from this source by {tracked.strategy}. Run that again, or choose another --target."
        raise RefusedError.because(fault(Code.TARGET_TAKEN, message))
    if strategy == "add-files":
        _check_against_table(options, name, table, tracked)
    if tracked is None:
        return options

    given, recorded = options.shaping(), dict(tracked.options)
    if strategy == "add-files":
        given = recorded | {key: value for key, value in given.items() if key not in _TABLE_OPTIONS}
    if _restates_types(options, table):
        recorded["partition_types"] = given["partition_types"] = sorted(
            {*given["partition_types"], *recorded.get("partition_types", ())}
        )
    for key in sorted(given.keys() | recorded.keys()):
        if _comparable(key, given.get(key)) != _comparable(key, recorded.get(key)):
            raise _changed(name, key, recorded.get(key), given.get(key))
    shaped = parse_options(given)
    return replace(options, **{field: getattr(shaped, field) for field in Options.SHAPING_FIELDS})


def _comparable(key: str, value: Any) -> Any:
    if key == "schema":
        return value and parse_options({key: value}).schema
    return value if key in ("compute", "rename") else json.dumps(value).lower()


def _changed(name: str, key: str, before: Any, now: Any) -> RefusedError:
    def shown(value: Any) -> str:
        return (
            _DEFAULTS.get(key, "none")
            if not value
            else quoted_word(value if isinstance(value, str) else ", ".join(value))
        )

    message = (
        f"{name} has {flag_of(key)} {shown(before)}, and this run gives {shown(now)}. "
        "Use the same options to bring it up to date, or choose another --target."
    )
    return RefusedError.because(fault(Code.OPTIONS_CHANGED, message))


def _restates_types(options: Options, table: TableMetadata) -> bool:
    """Naming a type that the column already has changes no row. It lets `01` be read into an integer."""
    columns = {column.key: column for column in from_schema(table.schema())}
    return bool(options.partition_types) and all(
        typed.key in columns and columns[typed.key].same_type(typed) for _, typed in options.partition_types
    )


def _check_against_table(options: Options, name: str, table: TableMetadata, tracked: TrackedSource | None) -> None:
    columns = from_schema(table.schema())
    if options.schema is not None:
        if tracked is None:
            raise UsageError(f"--schema is for a new table, and {name} has its own. Leave it out.")
        given, current = ([(path, c.type_name) for path, c in walk(side)] for side in (options.schema, columns))
        if given != current:
            raise _changed(name, "schema", [f"{c.name} {c.type_name}" for c in columns], options.schema_text)
    wanted, actual = arrange_new(columns, (), options), arrangement_of(table, columns, options)
    if options.partition_by is not None and wanted.partition_text != actual.partition_text:
        raise _changed(name, "partition_by", actual.partition_text, wanted.partition_text)
    if options.sort_by and wanted.sort_text != actual.sort_text:
        raise _changed(name, "sort_by", actual.sort_text, wanted.sort_text)
