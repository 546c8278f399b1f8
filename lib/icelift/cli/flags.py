"""Every flag, declared once. A command names the ones that it takes."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import typer

from icelift.core.maintenance_policy import STEPS
from icelift.core.options import flag_of


class Flag(NamedTuple):
    panel: str
    metavar: str
    help: str
    repeats: bool = False  # a list, given with commas or by repeating the flag


_WHAT, _LAYOUT, _COLUMNS, _SAFETY, _SETUP = "Tables", "Layout", "Columns", "Safety", "Set-up"
_LIVE, _COMPARE, _GATE, _SHADOW, _SWITCH = "Cutover", "Comparison", "Expectations", "Shadow", "[true|false]"
_ESTATE, _AWS, _READ = "Estate", "AWS", "Reading the source"
_JOBS = "Jobs"
_COMPACT, _CLEAN, _HEALTH, _ADVICE = "Compaction", "Clean-up", "Checks", "Queries"
FLAGS = {
    "source": Flag(_WHAT, "PATH|TABLE", "A folder of Parquet files, a Delta table's folder, or catalog.db.table."),
    "source_version": Flag(_WHAT, "NUMBER", "The version of a Delta table. Default: the latest."),
    "target": Flag(_WHAT, "TABLE", "The Iceberg table: catalog.db.table, or db.table in the embedded catalog."),
    "location": Flag(_WHAT, "DIR", "A new table's own folder. Default: where its catalog keeps tables."),
    "strategy": Flag(_WHAT, "NAME", "Plan for snapshot, add-files or ctas. Default: the best fit."),
    "partition_filter": Flag(
        _WHAT, "CONDITIONS", 'List only these partitions: "dt >= 2026-01-01 and region in (eu, us)".'
    ),
    "exclude": Flag(_READ, "GLOBS", 'Files and folders to leave out: "*.csv, backup/**". none forgets them.', True),
    "calendar": Flag(_READ, "julian|gregorian", "Of dates before 1582, in files that do not say which."),
    "match_columns": Flag(_READ, "name|position", "How a Hive table's columns are found in its ORC and Parquet files."),
    "null_folders": Flag(_READ, "null|text", "What a folder such as store=NULL stands for."),
    "crawler_settings": Flag(_READ, "follow|ignore", "A Glue crawler's exclusions, quotes and JSON path."),
    "estate": Flag(_ESTATE, "FILE", "An estate file, whose tables take the place of --target."),
    "wave": Flag(_ESTATE, "NAMES", "Only the tables of these waves.", True),
    "only": Flag(_ESTATE, "PATTERNS", 'Only the sources that match: "hive.sales.*".', True),
    "parallel": Flag(_ESTATE, "NUMBER", "Tables at a time. Default: as the estate file says, or 4."),
    "max_failures": Flag(_ESTATE, "NUMBER", "With more, begin no further table. Default: as the file says, or 10."),
    "out": Flag(_WHAT, "DIR", "Where the estate file and the HTML report go. Default: ./icelift-assessment."),
    "quick": Flag(_WHAT, _SWITCH, "Read the footers of only some files of each table."),
    "branch": Flag(_WHAT, "NAME", "The branch that holds the rows until they are published."),
    "partition_by": Flag(_LAYOUT, "TERMS", '"day(ts), bucket(16, id)", or none. Default: the source\'s folders.', True),
    "sort_by": Flag(_LAYOUT, "TERMS", 'The order of rewritten rows: "user_id, ts desc nulls last".', True),
    "z_order_by": Flag(_LAYOUT, "COLUMNS", "Cluster rows by several columns at once.", True),
    "distribution_mode": Flag(_LAYOUT, "MODE", "none, hash or range. Default: range if ordered, else hash."),
    "target_file_size": Flag(_LAYOUT, "SIZE", "Size of rewritten files. Default: 512MB."),
    "codec": Flag(_LAYOUT, "NAME", "zstd (default), snappy, gzip or uncompressed."),
    "properties": Flag(_LAYOUT, "KEY=VALUE", "Table properties.", True),
    "schema": Flag(_COLUMNS, "TEXT|FILE", '"id long not null, name string", or a file with that or Iceberg JSON.'),
    "partition_types": Flag(_COLUMNS, "TYPES", 'Types of partition folders: "month int, zip string".', True),
    "cast": Flag(_COLUMNS, "TYPES", 'Change types, losing nothing: "id long, price decimal(12,2)".', True),
    "rename": Flag(_COLUMNS, "OLD=NEW", "Rename columns.", True),
    "drop": Flag(_COLUMNS, "COLUMNS", "Leave columns out.", True),
    "compute": Flag(_COLUMNS, "NAME=SQL", 'Add or replace columns: "total = price * qty".', True),
    "add": Flag(_COLUMNS, "COLUMNS", 'Add columns: "note string, address.zip int".', True),
    "move": Flag(_COLUMNS, "MOVES", 'Reorder columns: "id first, note after name".', True),
    "widen": Flag(_COLUMNS, "TYPES", 'Widen types: "id long, price decimal(18,2)".', True),
    "source_timezone": Flag(_COLUMNS, "ZONE", "The zone of a writer that stored local time. Default: UTC."),
    "timestamps": Flag(
        _COLUMNS, "instant|local", "A Hive timestamp becomes a timestamptz (the default), or has no zone."
    ),
    "char": Flag(_COLUMNS, "keep|trim", "CHAR(n) values keep their padding (the default), or lose it."),
    "key": Flag(_COMPARE, "COLUMNS", "The columns that identify a row. They get a distinct count.", True),
    "where": Flag(_COMPARE, "CONDITION", "Compare only the rows that meet this Spark SQL condition."),
    "recent": Flag(_COMPARE, "NUMBER", "Compare only this many of the latest days, months or other partitions."),
    "group_by": Flag(_COMPARE, "SQL", 'Compare aggregates for each of these groups: "region, to_date(ts)".', True),
    "aggregate": Flag(_COMPARE, "SQL", 'The aggregates to compare: "sum(amount), max(ts)". Default: count(*).', True),
    "query": Flag(_COMPARE, "SQL|FILE", "Run and time this on both sides, with {table} for the table.", True),
    "float_tolerance": Flag(_COMPARE, "AMOUNT", "Let floats differ by this much: 0.001, or 0.01% of the value."),
    "max_divergence": Flag(_COMPARE, "PERCENT", "Let this share of the source's rows differ, such as 0.01%."),
    "strict_schema": Flag(_COMPARE, _SWITCH, "Fail on any difference of names, types or nullability."),
    "profile": Flag(_COMPARE, "true|false", "false leaves out each column's figures, which is quicker."),
    "suite": Flag(_GATE, "FILE", "A Great Expectations suite that the table must pass."),
    "check": Flag(_GATE, "SQL|FILE", "A query that must find no rows, with {table} for the table.", True),
    "write_suite": Flag(_GATE, "FILE", "Write a Great Expectations suite that these figures pass."),
    "samples": Flag(_GATE, "NUMBER", "Rows to show of each kind of fault. 0 shows no values at all. Default: 5."),
    "view": Flag(_SHADOW, "VIEW", "catalog.db.view: a view for consumers to query, which icelift makes and swaps."),
    "view_dialect": Flag(_SHADOW, "NAME", "spark (default), or trino for Trino and Athena."),
    "trino_view": Flag(_SHADOW, "VIEW", "catalog.db.view: a view for Trino and Athena, beside a --view for Spark."),
    "sync": Flag(_SHADOW, "true|false", "false if your own pipelines write both copies. Default: true."),
    "waits": Flag(_SHADOW, "DURATIONS", "The waiting time before each step. Default: 30d,14d,30d."),
    "to": Flag(_SHADOW, "PHASE", "The phase to reach. If the table is there, nothing is done."),
    "wait": Flag(_SHADOW, "DURATION", "The waiting time for this step alone. It is recorded."),
    "force": Flag(_SHADOW, _SWITCH, "Take the step though its gate is closed. It is recorded."),
    "settle": Flag(_SHADOW, "DURATION", "The longest that a batch takes to reach both copies. Default: 5m."),
    "steps": Flag(_WHAT, "NAMES", f"Of these: {', '.join(STEPS)}. Default: all.", True),
    "scheme": Flag(
        _COMPACT, "s3|s3a|s3n", "Name all of the table's files on S3 with this scheme. It ends the history."
    ),
    "rewrite": Flag(_COMPACT, _SWITCH, "Also rewrite the data that has an earlier layout."),
    "compaction": Flag(_COMPACT, "METHOD", "binpack, sort or z-order. Default: auto, by the table's order."),
    "partition": Flag(
        _COMPACT, "NAME=VALUE", "Compact only this partition, as in ts_day=2026-03-01. Repeatable.", True
    ),
    "rewrite_all": Flag(_COMPACT, _SWITCH, "Rewrite every file, whether it needs it or not."),
    "budget": Flag(_COMPACT, "SIZE", "The most bytes to rewrite in a table, or none. Default: 100GB."),
    "small_file": Flag(_COMPACT, "PERCENT", "A file under this share of the target is small. Default: 75%."),
    "large_file": Flag(_COMPACT, "PERCENT", "One over this share is split. Default: 180%."),
    "min_files": Flag(_COMPACT, "NUMBER", "Merge a partition's small files when it has this many. Default: 5."),
    "deleted_rows": Flag(_COMPACT, "PERCENT", "Apply a partition's deletes at this share of rows. Default: 10%."),
    "max_delete_files": Flag(_COMPACT, "NUMBER", "Or above this many equality delete files. Default: 20."),
    "old_layouts": Flag(_COMPACT, "rewrite|keep", "For files of an earlier partitioning or order. Default: rewrite."),
    "spare_manifests": Flag(_CLEAN, "NUMBER", "Merge manifests when that saves this many. Default: 20."),
    "snapshot_age": Flag(_CLEAN, "DURATION", "Expire older snapshots. Default: 5d."),
    "min_snapshots": Flag(_CLEAN, "NUMBER", "Keep this many, however old. Default: 1."),
    "max_snapshots": Flag(_CLEAN, "NUMBER", "Keep at most this many, however young. Default: none."),
    "metadata_files": Flag(_CLEAN, "NUMBER", "Earlier metadata files to keep. Default: 100."),
    "orphan_age": Flag(_CLEAN, "DURATION", "A younger file is never an orphan. Default: 3d."),
    "statistics_drift": Flag(_CLEAN, "PERCENT", "Count again once this share of rows is new. Default: 10%."),
    "statistics_columns": Flag(_CLEAN, "COLUMNS", "Those to count. Default: the first 100.", True),
    "orphans": Flag(_HEALTH, _SWITCH, "Also list the table's folders, for files that it does not name."),
    "missing_files": Flag(_HEALTH, _SWITCH, "Also look for every file that it names."),
    "fail_on": Flag(_HEALTH, "GRADE", "Exit with 1 at warning, or at critical. Default: none."),
    "queries": Flag(_ADVICE, "FILE", "Your SQL queries, each ended with a semicolon."),
    "dialect": Flag(_ADVICE, "NAME", "spark, trino or athena. Default: auto, for each query."),
    "sample_rows": Flag(_ADVICE, "NUMBER", "Rows to try each layout on. Default: 500000."),
    "request": Flag(_WHAT, "FILE", "The JSON of a StartTableMigration request."),
    "engine": Flag(_AWS, "managed|spark", "Who does the work: S3 Tables (default), or icelift's own pipeline."),
    "migration_id": Flag(_AWS, "ID", "One of the table's migrations. Default: the latest."),
    "follow": Flag(_AWS, _SWITCH, "Wait until the service is done, or needs a review. Default: true, but for status."),
    "timeout": Flag(_AWS, "DURATION", "Stop waiting after this long. The migration goes on."),
    "ignore_settings": Flag(_AWS, "NAMES", "Settings to let go if the target cannot honour them, such as tags.", True),
    "require_kms": Flag(_AWS, _SWITCH, "Refuse a table that would not be encrypted with KMS."),
    "table_bucket": Flag(_AWS, "ARN", "The table bucket to migrate into."),
    "role": Flag(_AWS, "ARN", "The IAM role that the service assumes."),
    "report_bucket": Flag(_AWS, "s3://BUCKET/PREFIX", "Where the migration's reports go."),
    "kms_key": Flag(_AWS, "ARN", "The KMS key that is to encrypt the table."),
    "runs_on": Flag(_AWS, "SERVICE", "For the trust policy: emr-serverless (default), emr or glue."),
    "covers": Flag(_AWS, "STEPS", "Also allow these: cutover, maintain, finalize, delete-source.", True),
    "account": Flag(_AWS, "ID", "The account that the job runs in. Default: yours."),
    "athena": Flag(_AWS, "WORKGROUP", "Also compare the aggregates of both tables in this Athena workgroup."),
    "athena_output": Flag(_AWS, "s3://BUCKET/PREFIX", "Where Athena puts results. Default: as the workgroup says."),
    "allow_changes": Flag(_SAFETY, _SWITCH, "Also serve apply, which carries out a plan that was shown."),
    "skill": Flag(_SETUP, _SWITCH, "Print the skill file for coding agents, and serve nothing."),
    "verify": Flag(_SAFETY, "LEVEL", "full (default), sample or metadata."),
    "unmatched_fields": Flag(_SAFETY, "fail|drop", "For source columns that the schema lacks. Default: fail."),
    "incompatible_values": Flag(_SAFETY, "fail|set-null", "For values that their type cannot hold. Default: fail."),
    "nanoseconds": Flag(_SAFETY, "fail|truncate", "For digits below a microsecond. Default: fail."),
    "int96": Flag(_SAFETY, "rewrite|keep", "For files with INT96 timestamps. Default: rewrite."),
    "removed_files": Flag(_SAFETY, "fail|keep", "keep: rows stay when their source files go. Default: fail."),
    "empty_source": Flag(_SAFETY, "fail|follow", "When the source suddenly lists no files. Default: fail."),
    "repair": Flag(_SAFETY, _SWITCH, "Compare every partition, rebuild those that differ, and write a new ledger."),
    "switch": Flag(_LIVE, "METHOD", "update the source's entry, recreate it (Glue), or only mark the target."),
    "workload": Flag(_JOBS, "PATHS", "Spark event logs, folders of SQL, or Trino's or Athena's query history.", True),
    "consumers": Flag(_JOBS, "check|ready", "ready: switch though a job could change its meaning. It is recorded."),
    "pause_command": Flag(_LIVE, "COMMAND", "A shell command that pauses the source's writers."),
    "resume_command": Flag(_LIVE, "COMMAND", "One that resumes them, after a failure too."),
    "max_pause": Flag(_LIVE, "DURATION", "Resume the writers and give up after this long. Default: 15m."),
    "retention": Flag(_SAFETY, "DURATION", "How long after the cutover the way back is kept. Default: 7d."),
    "discard_changes": Flag(_SAFETY, _SWITCH, "Give up what others have written to the Iceberg table."),
    "delete_source": Flag(_SAFETY, _SWITCH, "Delete the migrated source files that no snapshot uses."),
    "stray_writes": Flag(_SAFETY, "fail|accept", "When the source has changed since the cutover. Default: fail."),
    "give_up": Flag(_SAFETY, _SWITCH, "End an unfinished rollback, and stay with the Iceberg table."),
    "emptied_partitions": Flag(
        _SAFETY, "restore|accept", "For the partitions that an overwrite has emptied since the cutover."
    ),
    "dependent_views": Flag(_LIVE, "keep|recreate", "recreate keeps the types and answers of Trino's views."),
    "trino_catalogs": Flag(_LIVE, "NAMES", "What those views call the source's catalog, if it is unusual.", True),
    "incomplete_source": Flag(
        _SAFETY, "fail|accept", "When the source lacks a partition's folder, or a job is at work on it. Default: fail."
    ),
    "missing_rows": Flag(_SAFETY, "fail|accept", "When others have deleted migrated rows. Default: fail."),
    "unreadable_tables": Flag(
        _SAFETY, "fail|ignore", "For tables that cannot be checked for shared files. Default: fail."
    ),
    "dry_run": Flag(_SAFETY, _SWITCH, "Check and show what would be done, and change nothing."),
    "yes": Flag(_SAFETY, _SWITCH, "Go ahead with a step that drops, replaces or deletes."),
    "max_rewrite": Flag(_SAFETY, "SIZE", "Stop if an in-place run would rewrite more. Default: 100GB."),
    "batch_size": Flag(_SAFETY, "SIZE", "Source bytes per resumable batch. Default: 1GB a core, at least 8GB."),
    "warehouse": Flag(_SETUP, "DIR", "The embedded catalog's folder. Default: ./icelift-warehouse."),
    "config": Flag(_SETUP, "FILE", "Catalogs, storage and other settings, in YAML or JSON."),
    "report": Flag(_SETUP, "FILE", "Write the result as JSON, on failure too."),
    "html": Flag(_SETUP, "FILE", "Write it as one self-contained HTML page."),
    "state": Flag(_SETUP, "DIR", "Where ledgers are kept. Default: _icelift in the warehouse."),
    "jars": Flag(_SETUP, "DIR", "Take Spark's extra jars from this folder, and not from Maven."),
}
_TABLES = Flag(_WHAT, "NAME", "A table, a namespace or a catalog.")
_GLUE_TABLE = Flag(_WHAT, "TABLE", "A Glue table: catalog.db.table.")
_PROOF = Flag(_SAFETY, "LEVEL", "full (default) proves a rewrite by checksum, and metadata by its row counts.")
_WORKLOAD = {"dialect": Flag(_JOBS, "NAME", "Of the workload's SQL: spark, trino or athena. Default: by each file.")}
_MEANINGS_IN = {
    "cutover": _WORKLOAD,
    "impact": {
        **_WORKLOAD,
        "source": Flag(_WHAT, "NAMES", "Tables, databases (catalog.db), catalogs or storage prefixes.", True),
        "target": Flag(_WHAT, "TEMPLATE", "The Iceberg table, if it has been made under a name of your own."),
    },
    "assess": {
        **_WORKLOAD,
        "source": Flag(_WHAT, "NAMES", "Catalogs, databases (catalog.db) or storage prefixes.", True),
        "target": Flag(_WHAT, "TEMPLATE", 'How to name the Iceberg tables, as in "lake.{database}.{table}".'),
    },
    "run": {"estate": Flag(_ESTATE, "FILE", "The estate file. assess writes one.")},
    "evolve": {
        "partition_by": Flag(
            _LAYOUT, "TERMS", 'The whole wanted partitioning: "day(ts), bucket(16, id)", or none.', True
        ),
        "sort_by": Flag(_LAYOUT, "TERMS", 'The whole wanted order: "user_id, ts desc", or none.', True),
        "drop": Flag(_COLUMNS, "COLUMNS", "Drop columns. It needs --yes.", True),
        "budget": Flag(_COMPACT, "SIZE", "The most bytes to rewrite. Default: none."),
        "verify": _PROOF,
    },
    "health": {"target": _TABLES},
    "maintain": {
        "target": _TABLES,
        "where": Flag(_COMPACT, "CONDITION", "Compact only the files with a row that meets this Spark SQL condition."),
        "verify": _PROOF,
    },
    "register": {
        "source": Flag(_WHAT, "TABLE", "The Iceberg table as it is named now: catalog.db.table, or db.table."),
        "target": Flag(_WHAT, "TABLE", "Its new name, in another catalog."),
    },
    "migrate": {
        **_WORKLOAD,
        "target": Flag(
            _WHAT,
            "TABLE",
            "The table's name until the cutover, or for good if the source is a path or in "
            "another catalog. Default: the source's, with _icelift.",
        ),
    },
    "rollback": {
        "location": Flag(_WHAT, "DIR", "Where rows are written back. Default: beside the source's folder."),
        "switch": Flag(_LIVE, "METHOD", "recreate, to drop and create a Glue entry that cannot be updated."),
    },
    **{
        name: {
            "max_pause": Flag(_SHADOW, "DURATION", "Give up if a batch is still under way after this. Default: 15m.")
        }
        for name in ("shadow advance", "shadow revert")
    },
    "uniform": {"source": Flag(_WHAT, "PATH|TABLE", "A Delta table's folder, or catalog.db.table.")},
    **{
        f"aws migration {step}": {
            "source": Flag(_WHAT, "PATH|TABLE", "For Spark: any source, in place of the request's Glue table."),
            "target": Flag(_WHAT, "TABLE", "For Spark: a table of any catalog, in place of the request's."),
            "out": Flag(_WHAT, "DIR", "For Spark: a folder for the reports, in place of the request's bucket."),
            "force": Flag(_AWS, _SWITCH, "Ask the service though the preflight says that it will refuse."),
        }
        for step in ("start", "sync", "status", "approve", "cancel", "complete")
    },
    "aws migration generate": {
        "source": _GLUE_TABLE,
        "target": Flag(_WHAT, "NAMESPACE.TABLE", "Its name in the table bucket. Default: as in Glue."),
        "out": Flag(_WHAT, "FILE", "Also write the request to this file."),
    },
    "aws migration preflight": {"source": _GLUE_TABLE},
    "aws policy": {
        "engine": Flag(_AWS, "managed|spark", "Default: managed for a --request, and else spark."),
        "strategy": Flag(_WHAT, "NAME", "snapshot (default), add-files or ctas."),
        "kms_key": Flag(_AWS, "ARNS", "KMS keys that the buckets use by default.", True),
        "athena": Flag(_AWS, "WORKGROUP", "Also allow verify --athena in this workgroup."),
        "out": Flag(_WHAT, "DIR", "Also write each policy to a file in this folder."),
    },
}
_VERBOSE = Annotated[bool, typer.Option("--verbose", help="Show Spark's log and tracebacks.", rich_help_panel=_SETUP)]


def with_switch_values(arguments: Sequence[str]) -> list[str]:
    """People type --yes alone, and Glue can only pass --yes true."""
    switches, completed = {flag_of(name) for name, flag in FLAGS.items() if flag.metavar == _SWITCH}, []
    for argument, following in zip(arguments, [*arguments[1:], "--"], strict=False):
        completed += [argument, "true"] if argument in switches and following.startswith("--") else [argument]
    # --verbose is a plain flag to Typer.
    is_off = [word == "--verbose" and value.lower() == "false" for word, value in pairwise([*completed, ""])]
    follows = [word == "--verbose" and value.lower() in ("true", "false") for word, value in pairwise(["", *completed])]
    return [word for word, *dropped in zip(completed, is_off, follows, strict=True) if not any(dropped)]


def parameters(command: str, names: set[str], required: set[str]) -> list[Parameter]:
    flags = FLAGS | _MEANINGS_IN.get(command, {})
    found = [_parameter(name, flag, name in required) for name, flag in flags.items() if name in names]
    return [*found, Parameter("verbose", Parameter.KEYWORD_ONLY, default=False, annotation=_VERBOSE)]


def _parameter(name: str, flag: Flag, required: bool) -> Parameter:
    option = typer.Option(
        flag_of(name), metavar=flag.metavar, help=flag.help, rich_help_panel=flag.panel, show_default=False
    )
    value: Any = list[str] if flag.repeats else str
    kind = value if required else value | None
    default = Parameter.empty if required else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
