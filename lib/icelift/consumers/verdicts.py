"""What becomes of one statement after the cutover. Each rule was seen on Spark or Trino, or in its source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from icelift.consumers.table_change import Shift, TableChange
from icelift.consumers.usage import EVERY, VARIABLE, ColumnUse, EngineName, Operation, Session, TableAccess
from icelift.core.quoting import sql_string
from icelift.core.results.impact import Effect, Verdict
from icelift.core.syntax import show_name, show_path

SESSION_CATALOG = "org.apache.iceberg.spark.SparkSessionCatalog"
DYNAMIC = "spark.sql.sources.partitionOverwriteMode=dynamic"
_REDIRECT = "hive.iceberg-catalog-name=iceberg"
_UTC = {"utc", "etc/utc", "gmt", "etc/gmt", "z", "uct", "universal", "zulu", "+00:00", "utc+00:00", "gmt+00:00"}
_INSERTS = (Operation.APPEND, Operation.OVERWRITE, Operation.SAVE_APPEND)
_ROWS = (Operation.READ, Operation.CHANGE_ROWS, *_INSERTS)
_NOT_NEEDED = "Leave it out: Iceberg makes a partition as rows are written to it, by the table's name."
_FAILS, _CHANGES = Verdict.FAILS, Verdict.CHANGES
# {t} is the table, and {p} the name of its partitions' metadata table.
_RULES = {
    Operation.SHOW_PARTITIONS: (_FAILS, "SHOW PARTITIONS fails on an Iceberg table.", "SELECT partition FROM {p}"),
    Operation.ADD_PARTITION: (_FAILS, "Adding or altering a partition fails on an Iceberg table.", _NOT_NEEDED),
    Operation.DROP_PARTITION: (_FAILS, "Dropping or truncating a partition fails.", "DELETE FROM {t} WHERE {where}"),
    Operation.REPAIR: (_FAILS, "MSCK REPAIR and RECOVER PARTITIONS fail on an Iceberg table.", _NOT_NEEDED),
    Operation.ANALYZE: (_FAILS, "ANALYZE TABLE fails on an Iceberg table.", "icelift maintain --steps statistics"),
    Operation.LOAD_DATA: (
        _FAILS,
        "LOAD DATA fails on an Iceberg table.",
        "INSERT INTO {t} SELECT * FROM parquet.`...`",
    ),
    Operation.DELTA_UPKEEP: (_FAILS, "Delta's own commands fail on an Iceberg table.", "icelift maintain"),
    Operation.OVERWRITE_IF_ABSENT: (
        _FAILS,
        "INSERT OVERWRITE ... IF NOT EXISTS fails on an Iceberg table.",
        "INSERT INTO {t} SELECT ... WHERE NOT EXISTS (SELECT 1 FROM {t} WHERE {where})",
    ),
    Operation.SAVE_APPEND: (
        _FAILS,
        "saveAsTable fails, as the table has another format.",
        'df.writeTo("{t}").append()',
    ),
    Operation.SAVE_OVERWRITE: (
        _FAILS,
        "saveAsTable in the mode overwrite fails, before it drops the table.",
        'df.writeTo("{t}").overwrite(lit(True))',
    ),
    Operation.REPLACE_WHERE: (
        _CHANGES,
        "Iceberg does not know the option replaceWhere, and replaces the whole table.",
        'df.writeTo("{t}").overwrite(expr("the same condition"))',
    ),
    Operation.REPLACE_TABLE: (
        _CHANGES,
        "Replacing the table drops its properties, gc.enabled too, so an expiry then deletes the source's files.",
        "DELETE FROM {t}; INSERT INTO {t} SELECT ...",
    ),
    Operation.DROP_TABLE: (
        _CHANGES,
        "Dropping or renaming the table takes the Iceberg table away. Trino and Athena also delete its files.",
        "DELETE FROM {t}; INSERT INTO {t} SELECT ...",
    ),
    Operation.SET_LOCATION: (
        _CHANGES,
        "SET LOCATION no longer changes which rows the table has.",
        "INSERT OVERWRITE {t} SELECT * FROM parquet.`...`",
    ),
    Operation.SYNC_PARTITIONS: (
        _CHANGES,
        "Trino's partition procedures add no rows to an Iceberg table, and may unregister the old partitions.",
        _NOT_NEEDED,
    ),
    Operation.READ_PARTITIONS: (
        _CHANGES,
        "$partitions gets another shape: the keys are in one row-typed column, beside counts and sizes.",
        "SELECT {keys} FROM {p}",
    ),
}


def settings_for(engine: str, catalog: str | None) -> tuple[str, ...]:
    """What an engine needs to find the table under its old name. `catalog` is hive or glue."""
    if engine == "spark":
        prefix = "spark.sql.catalog.spark_catalog"
        extensions = "spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        return f"{prefix}={SESSION_CATALOG}", f"{prefix}.type={catalog or 'hive'}", extensions
    return (_REDIRECT,) if engine == "trino" else ()


def effects_of(
    change: TableChange, engine: EngineName, access: TableAccess, columns: ColumnUse, session: Session
) -> Iterator[Effect]:
    """For an access by the table's name. A file that shows no engine is judged for each that could run it."""
    if engine == "sql":
        yield from effects_of(change, "spark", access, columns, session)
        if access.operation in (Operation.READ, Operation.APPEND, Operation.CHANGE_ROWS):
            yield from effects_of(change, "trino", access, columns, session)
        return
    if not change.takes_name:
        why = "It goes on using the old table, since the Iceberg table has another name."
        yield Effect(_CHANGES, why, "Name the Iceberg table.")
        return
    yield from _of_operation(change, engine, access, session)
    if access.operation in _ROWS:
        for name, shift in change.shifts:
            yield from _column(change, engine, name, shift, columns, session, inserts=access.operation in _INSERTS)
    yield from _set_up(change, engine, session)


def by_rule(change: TableChange, operation: Operation, engine: EngineName) -> Effect:
    verdict, why, instead = _RULES[operation]
    return Effect(verdict, why, _filled(instead, change, engine))


def by_path(change: TableChange, access: TableAccess) -> Effect:
    table = show_path(change.name) if change.name and change.takes_name else "the Iceberg table"
    if access.operation.writes:
        why = "It writes to the old folder, where the Iceberg table does not look."
        if access.operation not in (Operation.APPEND, Operation.SAVE_APPEND):
            why += " It can also delete files that the table has borrowed."
        return Effect(_CHANGES, why, f"Write to {table} by its name.")
    why = "It reads the old folder, which gets none of the later writes."
    return Effect(_CHANGES, why, f"Read {table} by its name.")


def for_any_job(change: TableChange) -> Iterator[Effect]:
    """The statements that no longer do the same on this table."""
    if change.takes_name:
        partitions = (Operation.SHOW_PARTITIONS, Operation.ADD_PARTITION, Operation.DROP_PARTITION, Operation.REPAIR)
        overwrite = TableAccess(Operation.OVERWRITE, dynamic=True)
        yield from _overwrite(change, overwrite, Session(dynamic_overwrite=change.is_repartitioned))
        has_partitions = bool(change.keys) and change.connector.has_catalog_partitions
        own = (*change.connector.own_statements, *(partitions if has_partitions else ()))
        for operation in (
            *own,
            Operation.ANALYZE,
            Operation.SAVE_APPEND,
            Operation.SAVE_OVERWRITE,
            Operation.REPLACE_TABLE,
        ):
            yield by_rule(change, operation, "spark")
        if has_partitions:
            yield from (by_rule(change, one, "trino") for one in (Operation.SYNC_PARTITIONS, Operation.READ_PARTITIONS))
            why = "A sensor that waits for a partition in the catalog waits for ever."
            yield Effect(_FAILS, why, _filled("SELECT 1 FROM {t} WHERE {where} LIMIT 1", change, "spark"))
    effect = by_path(change, TableAccess(Operation.READ))
    yield replace(effect, why="A job that goes by the path reads stale rows, and what it writes there is not seen.")


def _of_operation(change: TableChange, engine: EngineName, access: TableAccess, session: Session) -> Iterator[Effect]:
    if access.operation is Operation.UNKNOWN:
        yield Effect(Verdict.UNKNOWN, f"{access.detail[:1].upper()}{access.detail[1:]}.")
    elif access.operation is Operation.ANALYZE and engine == "trino":
        why = "Trino does not redirect ANALYZE, so it fails in the hive catalog."
        yield Effect(_FAILS, why, _filled("ANALYZE iceberg.{t}", change, engine))
    elif access.operation in _RULES:
        yield by_rule(change, access.operation, engine)
    elif access.operation is Operation.OVERWRITE:
        yield from _overwrite(change, access, session)
    elif access.operation is Operation.APPEND and session.insert_overwrites:
        why = "Iceberg's connector has no insert_existing_partitions_behavior, so the INSERT appends and doubles rows."
        yield Effect(_CHANGES, why, _filled("DELETE FROM {t} WHERE {where}; INSERT INTO {t} ...", change, engine))


def _overwrite(change: TableChange, access: TableAccess, session: Session) -> Iterator[Effect]:
    """Iceberg goes by the session alone, where Hive's tables and a table's own option did not."""
    known = (access.dynamic, change.dynamic_overwrite, session.dynamic_overwrite)
    was_dynamic = bool(next(mode for mode in known if mode is not None) and set(change.keys) - access.static_keys)
    by_condition = _filled('df.writeTo("{t}").overwrite(expr("{where}"))', change, "spark")
    if change.is_repartitioned:
        if was_dynamic or access.static_keys or session.dynamic_overwrite:
            yield Effect(_CHANGES, "The table has other partitions now, so it replaces other rows.", by_condition)
    elif was_dynamic and not session.dynamic_overwrite:
        reach = "every partition under its fixed keys" if access.static_keys else "the whole table"
        why = (
            f"An overwrite that replaces only the partitions it writes will replace {reach}. The setting keeps its "
            "meaning, but also holds for the session's other tables."
        )
        yield Effect(_CHANGES, why, _filled('df.writeTo("{t}").overwritePartitions()', change, "spark"), (DYNAMIC,))
    elif session.dynamic_overwrite and not was_dynamic and set(change.keys) - access.static_keys:
        why = "The table's option made this overwrite static. Under the session's dynamic mode, old partitions stay."
        yield Effect(_CHANGES, why, _filled('df.writeTo("{t}").overwrite(lit(True))', change, "spark"))


def _column(
    change: TableChange, engine: EngineName, name: str, shift: Shift, use: ColumnUse, session: Session, *, inserts: bool
) -> Iterator[Effect]:
    constants, column = use.constants_of(name), _spelled(name, engine)
    if shift is Shift.PADDED:
        yield from _padded(change.width_of(name), engine, name, use, inserts=inserts)
    elif shift is Shift.TRIMMED and (name in use.computed or any(text.endswith(" ") for text in constants)):
        why = f"{column} has lost its padding, which this statement computes with."
        yield Effect(_CHANGES, why, f"rpad({column}, {change.width_of(name)}, ' ')")
    elif shift is Shift.GAINS_ZONE and engine == "trino" and (inserts or use.works_on(name)):
        why = f"{column} now has a zone, so Trino reads and writes other times"
        yield from _outside_utc(session, why, "SET TIME ZONE 'UTC', or migrate with --timestamps local.")
    elif shift is Shift.LOSES_ZONE and engine == "spark" and (inserts or use.touches(name)):
        why = f"{column} no longer has a zone, so Spark reads and writes other times"
        yield from _outside_utc(session, why, "SET TIME ZONE 'UTC', or migrate with --timestamps instant.")
    elif shift is Shift.RETYPED and use.touches(name):
        yield Effect(_CHANGES, f"{column} has another type.", f"CAST({column} AS its old type)")
    elif shift is Shift.GONE and (inserts or name in use.shown or use.works_on(name)):
        yield Effect(_FAILS, f"The table no longer has {column}.")
    elif shift is Shift.NEW and inserts:
        yield Effect(_FAILS, f"The table has one more column, {column}.")
    elif shift in (Shift.GONE, Shift.NEW) and EVERY in use.shown:
        yield Effect(
            _CHANGES, f"SELECT * {'lacks' if shift is Shift.GONE else 'also gives'} {column}.", "Name the columns."
        )


def _padded(width: int, engine: EngineName, name: str, use: ColumnUse, *, inserts: bool) -> Iterator[Effect]:
    column = _spelled(name, engine)
    short = [text for text in use.constants_of(name) if len(text) < width or VARIABLE in text]
    if short or (engine != "spark" and name in use.computed):
        why = f"{column} holds padded text, which a shorter value no longer equals. Migrate with --char trim, or:"
        yield Effect(_CHANGES, why, f"rtrim({column}) = {sql_string(short[0]) if short else '...'}")
    if inserts:
        why = f"Values of {column} are no longer padded, so new ones differ from old. Migrate with --char trim, or:"
        yield Effect(_CHANGES, why, f"rpad({column}, {width}, ' ')")


def _outside_utc(session: Session, why: str, instead: str) -> Iterator[Effect]:
    if session.zone is None:
        yield Effect(Verdict.UNKNOWN, f"{why} outside UTC, and the workload does not show the session's zone.", instead)
    elif session.zone.strip().lower() not in _UTC:
        yield Effect(_CHANGES, f"{why} in {session.zone}.", instead)


def _set_up(change: TableChange, engine: EngineName, session: Session) -> Iterator[Effect]:
    settings = settings_for(engine, change.catalog)
    if engine == "trino":
        why = "Trino's hive catalog fails on the table unless it redirects to an Iceberg catalog."
        if change.connector.trino_dead_end:
            why, settings = change.connector.trino_dead_end, ()
        yield Effect(Verdict.NEEDS_SETTING, why, settings=settings)
    elif engine == "spark" and session.catalog != SESSION_CATALOG:
        why = "Without Iceberg's jar and catalog, Spark fails on every use of the table."
        if session.catalog is None:
            why += " The file does not show whether its session has them."
        elif session.catalog:
            why += f" Iceberg's takes the place of {session.catalog.rpartition('.')[2]}."
        yield Effect(Verdict.NEEDS_SETTING, why, settings=settings)


def _filled(template: str, change: TableChange, engine: EngineName) -> str:
    table, keys = ".".join(_spelled(part, engine) for part in change.name), [_spelled(k, engine) for k in change.keys]
    if engine == "spark":
        partitions = f"{table}.partitions"
    else:
        partitions = f"{_spelled(change.name[0], engine)}.{_spelled(f'{change.name[1]}$partitions', engine)}"
    where, fields = " AND ".join(f"{key} = ..." for key in keys), ", ".join(f"partition.{key}" for key in keys)
    return template.format(t=table, p=partitions, where=where or "...", keys=fields or "*")


def _spelled(name: str, engine: EngineName) -> str:
    """Trino and Athena take no backticks."""
    shown = show_name(name)
    return shown if engine == "spark" or shown == name else '"' + name.replace('"', '""') + '"'
