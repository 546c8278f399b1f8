"""Every command as a function. `make reference` writes this file from the models in `commands`. Edit those.

An argument that is None is left out, so that a config, an estate file or the table itself can still decide it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from icelift.api.calls import call, public
from icelift.core.progress import Progress
from icelift.core.report import Report

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@public
def demo(
    *,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Build a small untidy lake, migrate it, and show what was found and proved.

    Args:
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("demo", locals())


@public
def assess(
    source: str | PathLike[str] | Sequence[str | PathLike[str]],
    target: str | None = None,
    *,
    out: str | PathLike[str] | None = None,
    quick: bool | None = None,
    parallel: int | str | None = None,
    table_bucket: str | None = None,
    workload: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    dialect: Literal["auto", "spark", "trino", "athena"] | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Class and price every table of a catalog, a database or a prefix, and write an estate file and an HTML report.

    Args:
        source: Catalogs, databases (`catalog.db`), tables or storage prefixes.
        target: How to name the Iceberg tables, as in `"lake.{database}.{table}"`. Their catalog may rule out migrating
            in place.
        out: The folder for `estate.yaml` and `assessment.html`. Replacing an estate file needs `yes=True`. Default:
            ./icelift-assessment.
        quick: Read the footers of only some files of each table. Every file is listed, and about 32 are read, spread
            from first to last. Rows and bytes to rewrite are then estimates, and a fault in another file is missed.
        parallel: Tables at a time. Default: 4.
        table_bucket: A table bucket, whose account and Region the managed service's verdict takes into account.
        workload: The tables' jobs: Spark event logs, folders of SQL, or Trino's or Athena's query history.
        dialect: The engine of the workload's SQL. `auto` goes by each file. Default: auto.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("assess", locals())


@public
def impact(
    source: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    target: str | None = None,
    *,
    parallel: int | str | None = None,
    workload: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    dialect: Literal["auto", "spark", "trino", "athena"] | None = None,
    dependent_views: Literal["keep", "recreate"] | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    estate: str | PathLike[str] | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show which jobs, views and types a cutover would change, for a table, a database or an estate.

    Args:
        source: Catalogs, databases (`catalog.db`), tables or storage prefixes. It is needed unless there is an
            `estate`.
        target: The Iceberg table, if it has been made under a name of your own.
        parallel: Tables at a time. Default: 4.
        workload: The tables' jobs: Spark event logs, folders of SQL, or Trino's or Athena's query history.
        dialect: The engine of the workload's SQL. `auto` goes by each file. Default: auto.
        dependent_views: `recreate` keeps the types and answers of Trino's and Athena's views. Default: keep.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        estate: An estate file, whose tables take the place of a single one.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("impact", locals())


@public
def profile(
    source: str | PathLike[str],
    *,
    write_suite: str | PathLike[str] | None = None,
    key: str | Sequence[str] | None = None,
    samples: int | str | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    compute: str | Sequence[str] | Mapping[str, str] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    source_version: int | str | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show each column's nulls, minimum, maximum and sum, and write a Great Expectations suite from them.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        write_suite: Write a Great Expectations suite that these figures pass.
        key: The columns that identify a row. Each gets a distinct count.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        rename: Rename columns: `"ts=created_at"`.
        compute: Add or replace columns: `"total = price * qty"`. This is Spark SQL, in ANSI mode and UTC. It sees
            columns after casts, dropped ones too, and replaces a column of the same name. It must give the same value
            on every run, or it could not be verified.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("profile", locals())


@public
def plan(
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    *,
    strategy: Literal["snapshot", "add-files", "ctas"] | None = None,
    location: str | PathLike[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    z_order_by: str | Sequence[str] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    compute: str | Sequence[str] | Mapping[str, str] | None = None,
    files: Literal["borrow", "copy"] | None = None,
    int96: Literal["rewrite", "keep"] | None = None,
    max_rewrite: int | str | None = None,
    partition_filter: str | None = None,
    removed_files: Literal["fail", "keep"] | None = None,
    source_version: int | str | None = None,
    history: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show what a migration, or the next sync of a table, would do, and write nothing.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`. Without it, the plan is that of the next sync.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        strategy: The command to plan for. Default: the best fit.
        location: A new table's own folder. Default: where its catalog keeps tables.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        z_order_by: Cluster rows by several columns at once. Up to 16 columns, in the table's names, are interleaved by
            rank. Iceberg has no metadata for z-order, so later writers do not keep it.
        rename: Rename columns: `"ts=created_at"`.
        compute: Add or replace columns: `"total = price * qty"`. This is Spark SQL, in ANSI mode and UTC. It sees
            columns after casts, dropped ones too, and replaces a column of the same name. It must give the same value
            on every run, or it could not be verified.
        files: `copy` puts the files that are safe as they are into the table's own folder, without decoding them. The
            table then borrows nothing, so no overwrite or VACUUM of the source can hurt it, and S3 Tables can take it.
            Every later run keeps to it. Default: borrow, but an automatic strategy copies a source that has replaced
            files.
        int96: What to do with files that have INT96 timestamps. `keep` reads the INT96 columns, registers the files
            whose values are whole microseconds between 1677 and 2262, and turns off the table's vectorized reads. Trino
            434 cannot read those columns. Default: rewrite.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        partition_filter: List only these partitions: `"dt >= 2026-01-01 and region in (eu, us)"`. Conditions on folder
            keys are joined by `and`, `,` or `/`. The tests are `=`, `!=`, `<`, `<=`, `>`, `>=`, `in (...)`, `not in
            (...)`, `is null` and `is not null`. Equality is of text, so `1` is not `01`.
        removed_files: `keep` lets rows stay when their source files go. Files are then added though rewritten ones have
            gone from the same partition, from anywhere in a Delta table, or under the same name and size. Use it only
            if the new files do not replace them. Default: fail.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("plan", locals())


@public
def snapshot(
    source: str | PathLike[str],
    target: str,
    *,
    location: str | PathLike[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    files: Literal["borrow", "copy"] | None = None,
    int96: Literal["rewrite", "keep"] | None = None,
    max_rewrite: int | str | None = None,
    source_version: int | str | None = None,
    history: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Make a new Iceberg table over the source's files, rewriting only those that are unsafe in place.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        location: A new table's own folder. Default: where its catalog keeps tables.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        files: `copy` puts the files that are safe as they are into the table's own folder, without decoding them. The
            table then borrows nothing, so no overwrite or VACUUM of the source can hurt it, and S3 Tables can take it.
            Every later run keeps to it. Default: borrow, but an automatic strategy copies a source that has replaced
            files.
        int96: What to do with files that have INT96 timestamps. `keep` reads the INT96 columns, registers the files
            whose values are whole microseconds between 1677 and 2262, and turns off the table's vectorized reads. Trino
            434 cannot read those columns. Default: rewrite.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("snapshot", locals())


@public
def add_files(
    source: str | PathLike[str],
    target: str,
    *,
    location: str | PathLike[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    partition_filter: str | None = None,
    removed_files: Literal["fail", "keep"] | None = None,
    files: Literal["borrow", "copy"] | None = None,
    int96: Literal["rewrite", "keep"] | None = None,
    max_rewrite: int | str | None = None,
    source_version: int | str | None = None,
    history: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Add the source's new files to a new or existing Iceberg table. Never removes any.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        location: A new table's own folder. Default: where its catalog keeps tables.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        partition_filter: List only these partitions: `"dt >= 2026-01-01 and region in (eu, us)"`. Conditions on folder
            keys are joined by `and`, `,` or `/`. The tests are `=`, `!=`, `<`, `<=`, `>`, `>=`, `in (...)`, `not in
            (...)`, `is null` and `is not null`. Equality is of text, so `1` is not `01`.
        removed_files: `keep` lets rows stay when their source files go. Files are then added though rewritten ones have
            gone from the same partition, from anywhere in a Delta table, or under the same name and size. Use it only
            if the new files do not replace them. Default: fail.
        files: `copy` puts the files that are safe as they are into the table's own folder, without decoding them. The
            table then borrows nothing, so no overwrite or VACUUM of the source can hurt it, and S3 Tables can take it.
            Every later run keeps to it. Default: borrow, but an automatic strategy copies a source that has replaced
            files.
        int96: What to do with files that have INT96 timestamps. `keep` reads the INT96 columns, registers the files
            whose values are whole microseconds between 1677 and 2262, and turns off the table's vectorized reads. Trino
            434 cannot read those columns. Default: rewrite.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("add-files", locals())


@public
def ctas(
    source: str | PathLike[str],
    target: str,
    *,
    location: str | PathLike[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    z_order_by: str | Sequence[str] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    compute: str | Sequence[str] | Mapping[str, str] | None = None,
    source_version: int | str | None = None,
    history: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Rewrite the source into a new Iceberg table, with the partitioning, order and schema that you choose.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        location: A new table's own folder. Default: where its catalog keeps tables.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        z_order_by: Cluster rows by several columns at once. Up to 16 columns, in the table's names, are interleaved by
            rank. Iceberg has no metadata for z-order, so later writers do not keep it.
        rename: Rename columns: `"ts=created_at"`.
        compute: Add or replace columns: `"total = price * qty"`. This is Spark SQL, in ANSI mode and UTC. It sees
            columns after casts, dropped ones too, and replaces a column of the same name. It must give the same value
            on every run, or it could not be verified.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("ctas", locals())


@public
def run(
    estate: str | PathLike[str],
    *,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    dry_run: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Migrate the tables of an estate file, wave by wave and several at once. A rerun skips what is done.

    Args:
        estate: The estate file. `assess` writes one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        verify: The level of verification. Default: full.
        dry_run: Check and show what would be done, and change nothing.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("run", locals())


@public
def sync(
    target: str | None = None,
    *,
    partition_filter: str | None = None,
    repair: bool | None = None,
    discard_changes: bool | None = None,
    emptied_partitions: Literal["restore", "accept"] | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    source_version: int | str | None = None,
    history: int | str | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    max_rewrite: int | str | None = None,
    empty_source: Literal["fail", "follow"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Bring a migrated table up to date with its source, in one verified commit.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        partition_filter: List and follow only these partitions: `"dt = 2026-01-01"`. The conditions are those of
            `add-files`. It is not for Delta, and the next sync without it follows the rest.
        repair: Compare every partition, rebuild those that differ, and write a new ledger.
        discard_changes: With `repair=True`, give up the rows that only the Iceberg table has kept.
        emptied_partitions: After a cutover, what to do about the partitions that an overwrite has emptied.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        empty_source: `follow` empties the table if the source suddenly lists no files. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("sync", locals())


@public
def uniform(
    source: str | PathLike[str],
    *,
    verify: Literal["full", "sample", "metadata"] | None = None,
    dry_run: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Turn on UniForm, so that Iceberg readers see a table that Delta goes on writing, and verify what they see.

    Args:
        source: A Delta table's folder, or `catalog.db.table`.
        verify: The level of verification. Default: full.
        dry_run: Check and show what would be done, and change nothing.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("uniform", locals())


@public
def verify(
    target: str | None = None,
    source: str | PathLike[str] | None = None,
    *,
    budget: int | str | None = None,
    athena: str | None = None,
    athena_output: str | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    where: str | None = None,
    recent: int | str | None = None,
    group_by: str | Sequence[str] | None = None,
    aggregate: str | Sequence[str] | None = None,
    query: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    float_tolerance: float | str | None = None,
    max_divergence: str | None = None,
    strict_schema: bool | None = None,
    profile: bool | None = None,
    key: str | Sequence[str] | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    compute: str | Sequence[str] | Mapping[str, str] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    source_version: int | str | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Compare a table with the files that it was migrated from, or with any source, and explain what differs.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`. Default: the files that the table was migrated from.
        budget: Prove this many bytes of the table's files that no earlier run has, and record them. A later run goes on
            with the rest, and `cutover` proves only what is left. A borrowed file is proved alone, and any other with
            its whole partition, so one run may go over the budget.
        athena: Also compare the aggregates of both tables in this Athena workgroup.
        athena_output: Where Athena puts its results. Default: as the workgroup says.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        where: Compare only the rows that meet this condition. All SQL of a comparison is Spark's, on the table's column
            names.
        recent: Compare only this many of the latest periods, such as days or months.
        group_by: Compare aggregates for each of these groups: `"region, to_date(ts)"`.
        aggregate: The aggregates to compare: `"sum(amount), max(ts)"`. Default: count(*).
        query: A query to run and time on both sides, with `{table}` for the table, or a file of such queries. Give the
            option again for more.
        float_tolerance: How far floats may differ: `0.001`, or `0.01%` of the value. Default: 0.
        max_divergence: The share of the source's rows that may differ, such as `0.01%`. Default: 0.
        strict_schema: Fail on any difference of names, types or nullability.
        profile: `false` leaves out each column's figures, which is quicker. Default: true.
        key: The columns that identify a row. Each gets a distinct count.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        rename: Rename columns: `"ts=created_at"`.
        compute: Add or replace columns: `"total = price * qty"`. This is Spark SQL, in ANSI mode and UTC. It sees
            columns after casts, dropped ones too, and replaces a column of the same name. It must give the same value
            on every run, or it could not be verified.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        source_version: The version of a Delta table, or the id of an Iceberg table's snapshot. Default: the latest.
        verify: The level of verification. Default: full.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("verify", locals())


@public
def status(
    target: str | None = None,
    *,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show a migrated table's state, its history, and how far it lags behind the source.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("status", locals())


@public
def cutover(
    target: str | None = None,
    *,
    removed_files: Literal["fail", "keep"] | None = None,
    missing_rows: Literal["fail", "accept"] | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    switch: Literal["update", "recreate", "mark"] | None = None,
    consumers: Literal["check", "ready"] | None = None,
    pause_command: str | None = None,
    resume_command: str | None = None,
    max_pause: timedelta | float | str | None = None,
    trino_catalogs: str | Sequence[str] | None = None,
    workload: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    dialect: Literal["auto", "spark", "trino", "athena"] | None = None,
    dependent_views: Literal["keep", "recreate"] | None = None,
    incomplete_source: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    max_rewrite: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Make the Iceberg table the table of record: under the source's own name, where they share a catalog.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        removed_files: `keep` keeps the rows of files that the source has lost. Default: fail.
        missing_rows: `accept` switches though others have deleted migrated rows from an `add-files` table. Default:
            fail.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        switch: `update` the source's entry, `recreate` it (on Glue), or only `mark` the target. Default: by the
            catalogs.
        consumers: `ready` lets a switch through though a job could change its meaning. It is recorded. Default: as the
            config says, or check.
        pause_command: A shell command that pauses the source's writers. It needs `resume_command`.
        resume_command: A shell command that resumes them, after a failure too.
        max_pause: Resume the writers and give up after this long. Default: 15m.
        trino_catalogs: What Trino's and Athena's views call the source's catalog. Default: the usual names.
        workload: The tables' jobs: Spark event logs, folders of SQL, or Trino's or Athena's query history.
        dialect: The engine of the workload's SQL. `auto` goes by each file. Default: auto.
        dependent_views: `recreate` keeps the types and answers of Trino's and Athena's views. Default: keep.
        incomplete_source: `accept` switches though the source lacks a partition's folder, or a job is at work on it.
            For a shadow, this is the step to `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("cutover", locals())


@public
def migrate(
    source: str | PathLike[str],
    target: str | None = None,
    *,
    location: str | PathLike[str] | None = None,
    switch: Literal["update", "recreate", "mark"] | None = None,
    consumers: Literal["check", "ready"] | None = None,
    pause_command: str | None = None,
    resume_command: str | None = None,
    max_pause: timedelta | float | str | None = None,
    trino_catalogs: str | Sequence[str] | None = None,
    workload: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    dialect: Literal["auto", "spark", "trino", "athena"] | None = None,
    dependent_views: Literal["keep", "recreate"] | None = None,
    incomplete_source: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    files: Literal["borrow", "copy"] | None = None,
    int96: Literal["rewrite", "keep"] | None = None,
    max_rewrite: int | str | None = None,
    history: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Snapshot, verify and cut over in one command, so that the source's own name is the Iceberg table.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The table's name until the cutover, or for good if the source is a path or in another catalog. Default:
            the source's name, with `_icelift`.
        location: A new table's own folder. Default: where its catalog keeps tables.
        switch: `update` the source's entry, `recreate` it (on Glue), or only `mark` the target. Default: by the
            catalogs.
        consumers: `ready` lets a switch through though a job could change its meaning. It is recorded. Default: as the
            config says, or check.
        pause_command: A shell command that pauses the source's writers. It needs `resume_command`.
        resume_command: A shell command that resumes them, after a failure too.
        max_pause: Resume the writers and give up after this long. Default: 15m.
        trino_catalogs: What Trino's and Athena's views call the source's catalog. Default: the usual names.
        workload: The tables' jobs: Spark event logs, folders of SQL, or Trino's or Athena's query history.
        dialect: The engine of the workload's SQL. `auto` goes by each file. Default: auto.
        dependent_views: `recreate` keeps the types and answers of Trino's and Athena's views. Default: keep.
        incomplete_source: `accept` switches though the source lacks a partition's folder, or a job is at work on it.
            For a shadow, this is the step to `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        files: `copy` puts the files that are safe as they are into the table's own folder, without decoding them. The
            table then borrows nothing, so no overwrite or VACUUM of the source can hurt it, and S3 Tables can take it.
            Every later run keeps to it. Default: borrow, but an automatic strategy copies a source that has replaced
            files.
        int96: What to do with files that have INT96 timestamps. `keep` reads the INT96 columns, registers the files
            whose values are whole microseconds between 1677 and 2262, and turns off the table's vectorized reads. Trino
            434 cannot read those columns. Default: rewrite.
        max_rewrite: The most that one run may rewrite, unless the table's strategy is `ctas`. Default: 100GB.
        history: Also bring a Delta table's earlier versions, as tagged snapshots: `all`, the last N, or the last `30d`.
            It is for a new table. Files that only earlier versions hold are rewritten. Default: none.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("migrate", locals())


@public
def rollback(
    target: str | None = None,
    *,
    location: str | PathLike[str] | None = None,
    switch: Literal["update", "recreate", "mark"] | None = None,
    discard_changes: bool | None = None,
    give_up: bool | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    stray_writes: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Go back to the source, with all that was written since the cutover. Before one, drop what icelift made.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        location: Where rows are written back. Default: beside the source's folder.
        switch: `recreate` drops and creates a Glue entry that cannot be updated. The others change nothing here.
        discard_changes: Give up what others have written to the Iceberg table.
        give_up: End an unfinished rollback, and stay with the Iceberg table.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        stray_writes: `accept` goes on though the source has changed since the cutover, or in a shadow's phase
            `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("rollback", locals())


@public
def finalize(
    target: str | None = None,
    *,
    retention: timedelta | float | str | None = None,
    delete_source: bool | None = None,
    unreadable_tables: Literal["fail", "ignore"] | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    stray_writes: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """End the way back: hand the borrowed files to the Iceberg table, and turn garbage collection on.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        retention: How long after the cutover the way back is kept. Default: 7d.
        delete_source: Delete the migrated source files that no snapshot uses.
        unreadable_tables: `ignore` goes on though some tables cannot be checked for shared files. Default: fail.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        stray_writes: `accept` goes on though the source has changed since the cutover, or in a shadow's phase
            `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("finalize", locals())


@public
def register(
    source: str | PathLike[str],
    target: str,
    *,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Move Iceberg tables from one catalog to another, or put a lost entry back from its metadata file.

    Args:
        source: The Iceberg table as it is named now, or its metadata file. Or a catalog or a namespace, for all its
            tables. Give a nested namespace, or one of the embedded catalog, as `NAMESPACE.*`.
        target: Its new name, in another catalog. For many tables, a catalog or a namespace.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("register", locals())


@public
def shadow_start(
    source: str | PathLike[str],
    target: str,
    *,
    location: str | PathLike[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    distribution_mode: Literal["none", "hash", "range"] | None = None,
    target_file_size: int | str | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    schema: str | PathLike[str] | None = None,
    partition_types: str | Sequence[str] | Mapping[str, str] | None = None,
    cast: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    source_timezone: str | None = None,
    timestamps: Literal["instant", "local"] | None = None,
    char: Literal["keep", "trim"] | None = None,
    exclude: str | Sequence[str] | None = None,
    calendar: Literal["julian", "gregorian"] | None = None,
    match_columns: Literal["name", "position"] | None = None,
    null_folders: Literal["null", "text"] | None = None,
    crawler_settings: Literal["follow", "ignore"] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    verify: Literal["full", "sample", "metadata"] | None = None,
    batch_size: int | str | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    view: str | None = None,
    view_dialect: Literal["spark", "trino"] | None = None,
    trino_view: str | None = None,
    sync: bool | None = None,
    waits: str | Sequence[timedelta | float | str] | None = None,
    z_order_by: str | Sequence[str] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    compute: str | Sequence[str] | Mapping[str, str] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Backfill a new Iceberg table as ctas does, and open the dual-write phase.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        location: A new table's own folder. Default: where its catalog keeps tables.
        partition_by: The partitioning, as in `"day(ts), bucket(16, id)"`, or `none`. A term is `col`, `year(col)`,
            `month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)`, `truncate(4, col)` or `void(col)`, in the table's
            names, after any renames. Iceberg's Spark reader turns a null struct into an empty one when the table is
            partitioned by a field inside it, so full verification refuses such a table: partition by a `compute` column
            instead. Default: the source's partitioning.
        sort_by: The order of rewritten rows, as in `"user_id, ts desc nulls last"`. It takes the terms of
            `partition_by`, each with `asc` or `desc`, and `nulls first` or `nulls last`. Registered files keep their
            order. Default: the source's sort or clustering columns.
        distribution_mode: How rewritten rows are spread over files. Default: range if ordered, else hash.
        target_file_size: The size at which rewritten files roll over. Default: 512MB.
        codec: The compression of rewritten files. These are the codecs that every reader has. Default: zstd.
        format_version: The Iceberg format version of a new table. Version 3 keeps variant columns, and leaves a Delta
            file that has a deletion vector in place. Athena cannot read it, and Spark needs Iceberg 1.10 or later.
            Default: 2.
        properties: Table properties. One that looks like a credential is turned down.
        schema: The table's whole schema: `"id long not null comment 'key', tags list<string>"`. It may be a file with
            that text, or with an Iceberg schema in JSON. It uses the table's names, after any renames.
        partition_types: Types for the keys of partition folders: `"month int, zip string"`.
        cast: Change types, losing nothing: `"id long, price decimal(12,2)"`. A cast never rounds or truncates. To do
            that on purpose, use `compute`. A struct, list or map as a `string` is its JSON.
        drop: Leave columns out, with their data: `"tmp, address.fax"`.
        source_timezone: The zone of a writer that stored local time, such as `Europe/Oslo`. It applies to INT96 that
            names no zone, and to zoneless values, dates and text that go into a `timestamptz`. Default: UTC.
        timestamps: Whether a Hive `timestamp` becomes a `timestamptz`, or a `timestamp` with no zone. Default: instant.
        char: Whether `CHAR(n)` values keep their padding. Default: keep.
        exclude: Files and folders to leave out, with their rows: `"*.csv, backup/**"`. Patterns add to those that the
            table has recorded, and `none` forgets those.
        calendar: The calendar of dates before 1582-10-15, in files that do not say which. It has no effect on other
            files.
        match_columns: How a Hive table's columns are found in its ORC and Parquet files. It is needed where a column
            was renamed or moved.
        null_folders: What a folder such as `store=NULL` stands for.
        crawler_settings: Whether to follow a Glue crawler's exclusions, quotes and JSON path.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        verify: The level of verification. Default: full.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        view: A view for consumers to query, as `catalog.db.view`, which icelift makes and swaps.
        view_dialect: `trino` is for Trino and Athena. Default: spark.
        trino_view: A view for Trino and Athena, beside a `view` for Spark.
        sync: `false` if your own pipelines write both copies. Default: true.
        waits: The wait before each of the three steps. Default: 30d,14d,30d.
        z_order_by: Cluster rows by several columns at once. Up to 16 columns, in the table's names, are interleaved by
            rank. Iceberg has no metadata for z-order, so later writers do not keep it.
        rename: Rename columns: `"ts=created_at"`.
        compute: Add or replace columns: `"total = price * qty"`. This is Spark SQL, in ANSI mode and UTC. It sees
            columns after casts, dropped ones too, and replaces a column of the same name. It must give the same value
            on every run, or it could not be verified.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("shadow start", locals())


@public
def shadow_reconcile(
    target: str | None = None,
    *,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    settle: timedelta | float | str | None = None,
    where: str | None = None,
    recent: int | str | None = None,
    group_by: str | Sequence[str] | None = None,
    aggregate: str | Sequence[str] | None = None,
    query: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    float_tolerance: float | str | None = None,
    max_divergence: str | None = None,
    strict_schema: bool | None = None,
    profile: bool | None = None,
    key: str | Sequence[str] | None = None,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Compare the two copies, and add the result to the history that the gates go by. Run it daily.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog. It is needed unless there
            is an `estate`.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        settle: The longest that a batch takes to reach both copies. Default: 5m.
        where: Compare only the rows that meet this condition. All SQL of a comparison is Spark's, on the table's column
            names.
        recent: Compare only this many of the latest periods, such as days or months.
        group_by: Compare aggregates for each of these groups: `"region, to_date(ts)"`.
        aggregate: The aggregates to compare: `"sum(amount), max(ts)"`. Default: count(*).
        query: A query to run and time on both sides, with `{table}` for the table, or a file of such queries. Give the
            option again for more.
        float_tolerance: How far floats may differ: `0.001`, or `0.01%` of the value. Default: 0.
        max_divergence: The share of the source's rows that may differ, such as `0.01%`. Default: 0.
        strict_schema: Fail on any difference of names, types or nullability.
        profile: `false` leaves out each column's figures, which is quicker. Default: true.
        key: The columns that identify a row. Each gets a distinct count.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("shadow reconcile", locals())


@public
def shadow_repair(
    target: str,
    *,
    settle: timedelta | float | str | None = None,
    max_pause: timedelta | float | str | None = None,
    samples: int | str | None = None,
    empty_source: Literal["fail", "follow"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Rebuild the partitions that differ from the source.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        settle: The longest that a batch takes to reach both copies. Default: 5m.
        max_pause: Give up if a batch is still under way after this long. Default: 15m.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        empty_source: `follow` empties the table if the source suddenly lists no files. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("shadow repair", locals())


@public
def shadow_advance(
    target: str,
    *,
    wait: timedelta | float | str | None = None,
    force: bool | None = None,
    to: Literal["dual-write", "reads-on-iceberg", "iceberg-only", "retired"] | None = None,
    max_pause: timedelta | float | str | None = None,
    stray_writes: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    incomplete_source: Literal["fail", "accept"] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Take the next step, if its gate is open: dual-write, reads-on-iceberg, iceberg-only, retired.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        wait: The wait for this step alone. It is recorded. Default: from the shadow's waits.
        force: Take the step though its gate is closed. It needs `to`, and is recorded.
        to: The phase to reach. If the table is there, nothing is done. Default: the next phase.
        max_pause: Give up if a batch is still under way after this long. Default: 15m.
        stray_writes: `accept` goes on though the source has changed since the cutover, or in a shadow's phase
            `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        incomplete_source: `accept` switches though the source lacks a partition's folder, or a job is at work on it.
            For a shadow, this is the step to `iceberg-only`. Default: fail.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("shadow advance", locals())


@public
def shadow_revert(
    target: str,
    *,
    discard_changes: bool | None = None,
    to: Literal["dual-write", "reads-on-iceberg", "iceberg-only", "retired"] | None = None,
    max_pause: timedelta | float | str | None = None,
    stray_writes: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Take one step back. What only the Iceberg table has is written back to the source.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        discard_changes: Give up what only the Iceberg table has.
        to: The phase to reach. If the table is there, nothing is done. Default: the next phase.
        max_pause: Give up if a batch is still under way after this long. Default: 15m.
        stray_writes: `accept` goes on though the source has changed since the cutover, or in a shadow's phase
            `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("shadow revert", locals())


@public
def wap_start(
    target: str,
    branch: str,
    *,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Make a branch at main, for any engine to write to.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        branch: The branch that holds the rows until they are published.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("wap start", locals())


@public
def wap_check(
    target: str,
    branch: str,
    *,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Run a suite, or queries that must find nothing, on a branch.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        branch: The branch that holds the rows until they are published.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("wap check", locals())


@public
def wap_publish(
    target: str,
    branch: str,
    *,
    suite: str | PathLike[str] | None = None,
    check: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    samples: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Check main as it would be with the branch's rows and, if that passes, make it so in one commit.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        branch: The branch that holds the rows until they are published.
        suite: A Great Expectations suite that the table must pass.
        check: A query that must find no rows, with `{table}` for the table, or a file of such queries. Give the option
            again for more.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("wap publish", locals())


@public
def wap_discard(
    target: str,
    branch: str,
    *,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Remove a branch, and leave main as it is.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        branch: The branch that holds the rows until they are published.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("wap discard", locals())


@public
def health(
    target: str | None = None,
    *,
    orphans: bool | None = None,
    missing_files: bool | None = None,
    fail_on: Literal["none", "warning", "critical"] | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    target_file_size: int | str | None = None,
    orphan_age: timedelta | float | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Grade a table, a namespace or a catalog from its metadata, and rank what to mend first.

    Args:
        target: A table, a namespace or a catalog. It is needed unless there is an `estate`.
        orphans: Also list the table's folders, for files that it does not name.
        missing_files: Also look for every file that it names.
        fail_on: Exit with 1 at this grade, or a worse. Default: none.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        target_file_size: The size that files should have. The table property `write.target-file-size-bytes` also sets
            it. Default: 512MB.
        orphan_age: A younger file is never an orphan. It must exceed the longest write. Default: 3d.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("health", locals())


@public
def maintain(
    target: str | None = None,
    *,
    where: str | None = None,
    partition: str | Sequence[str] | None = None,
    rewrite_all: bool | None = None,
    estate: str | PathLike[str] | None = None,
    parallel: int | str | None = None,
    max_failures: int | str | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    z_order_by: str | Sequence[str] | None = None,
    small_file: str | None = None,
    large_file: str | None = None,
    deleted_rows: str | None = None,
    max_delete_files: int | str | None = None,
    old_layouts: Literal["rewrite", "keep"] | None = None,
    budget: int | str | None = None,
    spare_manifests: int | str | None = None,
    max_snapshots: int | str | None = None,
    metadata_files: int | str | None = None,
    statistics_drift: str | None = None,
    statistics_columns: str | Sequence[str] | None = None,
    steps: str | Sequence[str] | None = None,
    compaction: Literal["auto", "binpack", "sort", "z-order"] | None = None,
    min_files: int | str | None = None,
    snapshot_age: timedelta | float | str | None = None,
    min_snapshots: int | str | None = None,
    orphan_age: timedelta | float | str | None = None,
    target_file_size: int | str | None = None,
    verify: Literal["full", "metadata"] | None = None,
    stray_writes: Literal["fail", "accept"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Compact, expire and clean up a table, a namespace or a catalog, as far as each table needs it.

    Args:
        target: A table, a namespace or a catalog. It is needed unless there is an `estate`.
        where: Compact only the files with a row that meets this Spark SQL condition.
        partition: Compact only the partitions that have this part, as in `ts_day=2026-03-01`. It takes the partition
            field's name. Give the option again for more.
        rewrite_all: Rewrite every file, whether it needs it or not. Under a budget the longest untouched come first, so
            reruns go round the table.
        estate: An estate file, whose tables take the place of a single one.
        parallel: Tables at a time. Default: as the estate file says, or 4.
        max_failures: Once more tables than this have failed, begin no further one. Default: as the estate file says, or
            10.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        z_order_by: Cluster compacted rows by the ranks of these columns. Default: none.
        small_file: A file under this share of the target size is small. Up to 99%. Default: 75%.
        large_file: A file over this share of the target size is split. At least 120%. Default: 180%.
        deleted_rows: Apply a partition's deletes at this share of its rows. Default: 10%.
        max_delete_files: Also apply them above this many equality delete files. Default: 20.
        old_layouts: `keep` does not rewrite a file just for its earlier partitioning or order. Default: rewrite.
        budget: The most bytes to rewrite in a table, or `none`. Default: 100GB.
        spare_manifests: Merge manifests when that saves this many. Default: 20.
        max_snapshots: Keep at most this many snapshots, however young. It wins over `snapshot_age`, but a table's own
            age property turns a wider policy's off. Default: none.
        metadata_files: Earlier metadata files to keep. The table property `write.metadata.previous-versions-max` also
            sets it. The step `metadata` sets that property to this value, which then does not count as the table's own.
            Default: 100.
        statistics_drift: Statistics are stale once this share of the rows has been written since. Default: 10%.
        statistics_columns: The columns whose distinct values are counted. They must be top-level, not nested, `uuid`,
            `time` or binary, and have no dot or backtick in their name. Default: the first 100.
        steps: Some of `compact`, `deletes`, `manifests`, `expire`, `metadata`, `orphans`, `statistics`; or `all` or
            `none`. Default: all.
        compaction: The order of compacted files. `auto` is z-order if `z_order_by` is set, otherwise the table's sort
            order, if it has one. `binpack` is none. `sort` needs a sort order. Default: auto.
        min_files: Merge a partition's small files when it has this many, at least 2. Default: 5.
        snapshot_age: Expire older snapshots. The table property `history.expire.max-snapshot-age-ms` also sets it.
            Default: 5d.
        min_snapshots: Keep this many snapshots, however old. It wins over `max_snapshots`. The table property
            `history.expire.min-snapshots-to-keep` also sets it. Default: 1.
        orphan_age: A younger file is never an orphan. It must exceed the longest write. Default: 3d.
        target_file_size: The size that files should have. The table property `write.target-file-size-bytes` also sets
            it. Default: 512MB.
        verify: `full` proves a rewrite by checksum, and `metadata` by its row counts. Default: full.
        stray_writes: `accept` goes on though the source has changed since the cutover, or in a shadow's phase
            `iceberg-only`. Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("maintain", locals())


@public
def policy(
    target: str,
    *,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show the maintenance policy that applies to a table, and where each value comes from.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("policy", locals())


@public
def advise(
    target: str,
    queries: str | PathLike[str],
    *,
    dialect: Literal["auto", "spark", "trino", "athena"] | None = None,
    sample_rows: int | str | None = None,
    target_file_size: int | str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Try partitionings and sort orders on a sample, and show what a file of your queries would scan under each.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        queries: Your SQL queries, each ended with a semicolon.
        dialect: The engine of the queries. `auto` chooses for each query. Default: auto.
        sample_rows: Rows to try each layout on, at least 1,000. They come from up to 2,000 files. Default: 500000.
        target_file_size: The size that files should have. The table property `write.target-file-size-bytes` also sets
            it. Default: 512MB.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("advise", locals())


@public
def evolve(
    target: str,
    *,
    rewrite: bool | None = None,
    budget: int | str | None = None,
    scheme: Literal["s3", "s3a", "s3n"] | None = None,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    add: str | Sequence[str] | Mapping[str, str] | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    move: str | Sequence[str] | None = None,
    widen: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    drop_not_null: str | Sequence[str] | None = None,
    target_file_size: int | str | None = None,
    format_version: int | str | None = None,
    properties: str | Sequence[str] | Mapping[str, object] | None = None,
    verify: Literal["full", "metadata"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Change a table's partitioning, sort order or columns, and on request rewrite its old data.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        rewrite: Also rewrite the data that has an earlier layout.
        budget: The most bytes to rewrite. Default: none.
        scheme: Name all of the table's files on S3 with this scheme. It ends the table's history. It stands alone, and
            needs `yes=True`.
        partition_by: The whole wanted partitioning: `"day(ts), bucket(16, id)"`, or `none`. It takes the terms of
            `ctas`.
        sort_by: The whole wanted order: `"user_id, ts desc"`, or `none`.
        add: Add columns: `"note string comment 'free text', address.zip int"`. A new column is optional, and null in
            earlier rows.
        rename: Rename columns: `"ts=created_at"`.
        move: Reorder columns: `"id first, note after name"`. A column goes `first`, `last`, `before` or `after`
            another, within one struct.
        widen: Widen types: `"id long, price decimal(18,2)"`. That is int to long, float to double, or a decimal's
            precision. For more, use `ctas --cast`.
        drop: Drop columns: `"tmp, address.fax"`. It needs `yes=True`.
        drop_not_null: Let required columns hold nulls: `"id, address.zip"`.
        target_file_size: Set the table's `write.target-file-size-bytes`. A table with no such property or policy has
            the default. Default: 512MB.
        format_version: Upgrade the table to this Iceberg format version. It needs `yes=True`. There is no way down
            again, and Athena cannot read version 3.
        properties: Set table properties.
        verify: `full` proves a rewrite by checksum, and `metadata` by its row counts. Default: full.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("evolve", locals())


@public
def aws_migration_generate(
    source: str,
    target: str | None = None,
    *,
    table_bucket: str,
    role: str,
    report_bucket: str,
    kms_key: str | None = None,
    sort_by: str | Sequence[str] | None = None,
    codec: Literal["zstd", "snappy", "gzip", "uncompressed"] | None = None,
    target_file_size: int | str | None = None,
    out: str | PathLike[str] | None = None,
    unmatched_fields: Literal["fail", "drop"] | None = None,
    incompatible_values: Literal["fail", "set-null"] | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Write the request that migrates a Glue table to S3 Tables, for you to edit.

    Args:
        source: A Glue table: `catalog.db.table`.
        target: Its name in the table bucket. Default: as in Glue.
        table_bucket: The table bucket to migrate into.
        role: The IAM role that the service assumes.
        report_bucket: Where the migration's reports go.
        kms_key: The KMS key that is to encrypt the table.
        sort_by: The table's sort order: `"user_id, ts desc"`.
        codec: The compression of the table's files. Default: zstd.
        target_file_size: The size of the table's files. Default: 512MB.
        out: Also write the request to this file.
        unmatched_fields: `drop` leaves out source columns that a given schema or an existing table lacks, and loses
            their data. Default: fail.
        incompatible_values: `set-null` nulls and counts the values that their type cannot hold, and so loses them.
            Default: fail.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration generate", locals())


@public
def aws_migration_preflight(
    request: str | PathLike[str] | None = None,
    source: str | None = None,
    *,
    table_bucket: str | None = None,
    require_kms: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Say whether the managed service would refuse a request or a table, and why.

    Args:
        request: The JSON of a StartTableMigration request.
        source: A Glue table: `catalog.db.table`. It takes the place of `request`.
        table_bucket: The table bucket to migrate into. It goes with `source`.
        require_kms: Refuse a table that would not be encrypted with KMS. `require-kms` under the config's `aws` sets it
            too.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration preflight", locals())


@public
def aws_migration_start(
    request: str | PathLike[str],
    *,
    location: str | PathLike[str] | None = None,
    ignore_settings: str | Sequence[str] | None = None,
    force: bool | None = None,
    require_kms: bool | None = None,
    out: str | PathLike[str] | None = None,
    follow: bool | None = None,
    timeout: timedelta | float | str | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    batch_size: int | str | None = None,
    dry_run: bool | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Start a migration, and follow it until it ends or waits for its review.

    Args:
        request: The JSON of a StartTableMigration request.
        location: For Spark: the new table's own folder.
        ignore_settings: For Spark: settings of the request to let go if the target cannot honour them, such as `tags`.
        force: Ask the managed service though the preflight says that it will refuse.
        require_kms: Refuse a table that would not be encrypted with KMS. `require-kms` under the config's `aws` sets it
            too.
        out: For Spark: a folder for the reports, in place of the request's bucket.
        follow: Wait until the managed service is done, or needs a review. Default: true, but false for status.
        timeout: Stop waiting after this long, with exit code 4. The migration goes on.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        dry_run: Check and show what would be done, and change nothing.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration start", locals())


@public
def aws_migration_sync(
    request: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    follow: bool | None = None,
    timeout: timedelta | float | str | None = None,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    batch_size: int | str | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Migrate what has changed in the source since the start or the last sync.

    Args:
        request: The JSON of a StartTableMigration request.
        out: For Spark: a folder for the reports, in place of the request's bucket.
        follow: Wait until the managed service is done, or needs a review. Default: true, but false for status.
        timeout: Stop waiting after this long, with exit code 4. The migration goes on.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration sync", locals())


@public
def aws_migration_status(
    request: str | PathLike[str],
    *,
    migration_id: str | None = None,
    follow: bool | None = None,
    timeout: timedelta | float | str | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Show the latest migration into the request's table, and those before it.

    Args:
        request: The JSON of a StartTableMigration request.
        migration_id: One of the table's migrations. Default: the latest.
        follow: Wait until the managed service is done, or needs a review. Default: true, but false for status.
        timeout: Stop waiting after this long, with exit code 4. The migration goes on.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration status", locals())


@public
def aws_migration_approve(
    request: str | PathLike[str],
    *,
    migration_id: str | None = None,
    follow: bool | None = None,
    timeout: timedelta | float | str | None = None,
    batch_size: int | str | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Go on with a migration whose plan waits for its review.

    Args:
        request: The JSON of a StartTableMigration request.
        migration_id: One of the table's migrations. Default: the latest.
        follow: Wait until the managed service is done, or needs a review. Default: true, but false for status.
        timeout: Stop waiting after this long, with exit code 4. The migration goes on.
        batch_size: Source bytes in one resumable batch. Default: 1GB a core, and at least 8GB.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration approve", locals())


@public
def aws_migration_cancel(
    request: str | PathLike[str],
    *,
    migration_id: str | None = None,
    follow: bool | None = None,
    timeout: timedelta | float | str | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Cancel a migration that has not ended.

    Args:
        request: The JSON of a StartTableMigration request.
        migration_id: One of the table's migrations. Default: the latest.
        follow: Wait until the managed service is done, or needs a review. Default: true, but false for status.
        timeout: Stop waiting after this long, with exit code 4. The migration goes on.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration cancel", locals())


@public
def aws_migration_complete(
    request: str | PathLike[str],
    *,
    nanoseconds: Literal["fail", "truncate"] | None = None,
    samples: int | str | None = None,
    dry_run: bool | None = None,
    yes: bool | None = None,
    engine: Literal["managed", "spark"] | None = None,
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Verify every row, and then end the syncs, so that the table can be written.

    Args:
        request: The JSON of a StartTableMigration request.
        nanoseconds: `truncate` cuts off digits below a microsecond. Default: fail.
        samples: Rows to show of each kind of fault, up to 1,000. `0` shows no values at all. That also hides each
            minimum, maximum and sum. Default: 5.
        dry_run: Check and show what would be done, and change nothing.
        yes: Go ahead with a step that drops, replaces or deletes.
        engine: Who does the work: S3 Tables, or icelift's own pipeline. Default: managed.
        source: For Spark: any source, in place of the request's Glue table.
        target: For Spark: a table of any catalog, in place of the request's.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws migration complete", locals())


@public
def aws_policy(
    source: str | PathLike[str] | None = None,
    target: str | None = None,
    *,
    request: str | PathLike[str] | None = None,
    engine: Literal["managed", "spark"] | None = None,
    strategy: Literal["snapshot", "add-files", "ctas"] | None = None,
    runs_on: Literal["emr-serverless", "emr", "glue"] | None = None,
    covers: str | Sequence[str] | None = None,
    athena: str | None = None,
    athena_output: str | None = None,
    kms_key: str | Sequence[str] | None = None,
    account: str | None = None,
    table_bucket: str | None = None,
    role: str | None = None,
    report_bucket: str | None = None,
    out: str | PathLike[str] | None = None,
    location: str | PathLike[str] | None = None,
    estate: str | PathLike[str] | None = None,
    wave: int | str | Sequence[int | str] | None = None,
    only: str | Sequence[str] | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Print the least-privilege IAM policy and the trust policy for a table, a request or an estate.

    Args:
        source: A folder of Parquet, ORC or Avro files or one file, a Delta table's folder, or a Hive or Glue table as
            `catalog.db.table`.
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        request: The JSON of a StartTableMigration request.
        engine: Who does the work. Default: managed for a `request`, and else spark.
        strategy: How the table is migrated. `ctas` leaves out the look at lifecycle rules. Default: snapshot.
        runs_on: Whom the trust policy trusts. Default: emr-serverless.
        covers: Also allow these steps: `cutover`, `maintain`, `finalize`, `delete-source`.
        athena: Also allow `verify --athena` in this workgroup.
        athena_output: Where Athena puts its results.
        kms_key: KMS keys that the buckets use by default. Those of the config and the request are found.
        account: The account that the job runs in. Default: that of your credentials.
        table_bucket: The table bucket to migrate into. It is for the managed engine, where no `request` says it.
        role: The IAM role that the service assumes. It is for the managed engine, where no `request` says it.
        report_bucket: Where the migration's reports go. It is for the managed engine, where no `request` says it.
        out: Also write each policy to a file in this folder.
        location: A new table's own folder. Default: where its catalog keeps tables.
        estate: An estate file, whose tables take the place of a single one.
        wave: Only the tables of these waves.
        only: Only the sources that match these patterns: `"hive.sales.*"`.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws policy", locals())


@public
def aws_optimizers(
    target: str,
    role: str,
    *,
    steps: str | Sequence[str] | None = None,
    compaction: Literal["auto", "binpack", "sort", "z-order"] | None = None,
    min_files: int | str | None = None,
    snapshot_age: timedelta | float | str | None = None,
    min_snapshots: int | str | None = None,
    orphan_age: timedelta | float | str | None = None,
    dry_run: bool | None = None,
    lineage: bool | None = None,
    spark: SparkSession | None = None,
    progress: Progress | None = None,
    warehouse: str | PathLike[str] | None = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    state: str | PathLike[str] | None = None,
    jars: str | PathLike[str] | None = None,
    verbose: bool | None = None,
) -> Report:
    """Set Glue's table optimizers from the table's maintenance policy.

    Args:
        target: The Iceberg table: `catalog.db.table`, or `db.table` in the embedded catalog.
        role: The IAM role that the optimizers assume.
        steps: Some of `compact`, `deletes`, `manifests`, `expire`, `metadata`, `orphans`, `statistics`; or `all` or
            `none`. Default: all.
        compaction: The order of compacted files. `auto` is z-order if `z_order_by` is set, otherwise the table's sort
            order, if it has one. `binpack` is none. `sort` needs a sort order. Default: auto.
        min_files: Merge a partition's small files when it has this many, at least 2. Default: 5.
        snapshot_age: Expire older snapshots. The table property `history.expire.max-snapshot-age-ms` also sets it.
            Default: 5d.
        min_snapshots: Keep this many snapshots, however old. It wins over `max_snapshots`. The table property
            `history.expire.min-snapshots-to-keep` also sets it. Default: 1.
        orphan_age: A younger file is never an orphan. It must exceed the longest write. Default: 3d.
        dry_run: Check and show what would be done, and change nothing.
        lineage: Send OpenLineage events for the run. It needs the extra `lineage`, and OpenLineage's own settings.
        spark: The session to work beside. The work runs in a child of it, so its settings neither change nor matter. It
            must have Iceberg's runtime jar, and is the active session afterwards. Default: the active session, or a new
            local one.
        progress: Is told of each step, and how far it has got.
        warehouse: The embedded catalog's folder. Default: ./icelift-warehouse.
        config: Catalogs, storage and other settings, in YAML or JSON. Its keys are `warehouse`, `state`, `jars`,
            `consumers`, `catalog`, `storage`, `maintenance` and `aws`.
        state: Where ledgers, saved entries and scratch tables are kept. Default: `_icelift` in the warehouse.
        jars: Take Spark's extra jars from this folder, and not from Maven. `ICELIFT_JARS` sets it too.
        verbose: Show Spark's log, and tracebacks. Otherwise the log goes to `icelift-spark-*.log` in the temporary
            folder.
    """
    return call("aws optimizers", locals())
