"""The keyword arguments of each function. Each is the command-line flag of the same name."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from icelift.core.checks import ComparisonOptions
from icelift.core.controls import Consumers, Duration, Method
from icelift.core.maintenance_policy import Compaction
from icelift.core.options import Char, Codec, Items, Level, MigrationOptions, Strategy, Timestamps
from icelift.core.progress import Progress
from icelift.core.read_options import ReadArguments
from icelift.core.results.aws import EngineName
from icelift.core.results.shadow import Dialect

Location = str | os.PathLike[str]
Switch = bool | str


class Settings(TypedDict, total=False):
    """Keyword arguments of every function."""

    warehouse: Location
    config: Location
    state: Location
    jars: Location
    verbose: bool
    progress: Progress


class WaveArguments(TypedDict, total=False):
    """Which of an estate's tables, and how."""

    wave: Items | int
    only: Items
    parallel: int | str
    max_failures: int | str


class EstateArguments(WaveArguments, total=False):
    """In place of a target."""

    estate: Location


class Gate(TypedDict, total=False):
    """The user's own tests of the rows."""

    suite: Location
    check: Items
    samples: int | str


class MigrationArguments(Settings, Gate, MigrationOptions, total=False):
    location: Location


class Remembered(ReadArguments, total=False):
    """What a table keeps to in every later sync."""

    unmatched_fields: Literal["fail", "drop"]
    incompatible_values: Literal["fail", "set-null"]
    nanoseconds: Literal["fail", "truncate"]


class SyncArguments(Settings, EstateArguments, Gate, Remembered, total=False):
    verify: Level
    source_version: int | str
    max_rewrite: int | str
    batch_size: int | str
    empty_source: Literal["fail", "follow"]
    emptied_partitions: Literal["restore", "accept"]
    repair: Switch
    discard_changes: Switch
    dry_run: Switch
    yes: Switch


class WorkloadArguments(TypedDict, total=False):
    """The jobs that use the tables."""

    workload: Location | Sequence[Location]
    dialect: Literal["auto", "spark", "trino", "athena"]


class ImpactArguments(Settings, EstateArguments, WorkloadArguments, ReadArguments, total=False):
    dependent_views: Literal["keep", "recreate"]
    timestamps: Timestamps
    char: Char


class SwitchArguments(Settings, WorkloadArguments, total=False):
    consumers: Consumers
    switch: Method
    pause_command: str
    resume_command: str
    max_pause: Duration
    dependent_views: Literal["keep", "recreate"]
    trino_catalogs: Items
    incomplete_source: Literal["fail", "accept"]
    max_rewrite: int | str
    dry_run: Switch
    yes: Switch


class CutoverArguments(SwitchArguments, EstateArguments, Remembered, total=False):
    removed_files: Literal["fail", "keep"]
    missing_rows: Literal["fail", "accept"]


class StatusArguments(Settings, EstateArguments, total=False):
    pass


class MigrateArguments(MigrationArguments, SwitchArguments, total=False):
    pass


class RollbackArguments(Settings, EstateArguments, total=False):
    give_up: Switch
    discard_changes: Switch
    stray_writes: Literal["fail", "accept"]
    switch: Method
    dry_run: Switch
    yes: Switch


class FinalizeArguments(Settings, EstateArguments, total=False):
    retention: Duration
    delete_source: Switch
    stray_writes: Literal["fail", "accept"]
    unreadable_tables: Literal["fail", "ignore"]
    dry_run: Switch
    yes: Switch


class UniformArguments(Settings, total=False):
    verify: Level


class SourceShape(Remembered, total=False):
    """How the table was, or will be, meant to differ from its source."""

    source_version: int | str
    partition_types: Items
    cast: Items
    rename: Items
    drop: Items
    compute: Items
    source_timezone: str
    timestamps: Timestamps
    char: Char


class VerifyArguments(Settings, EstateArguments, SourceShape, Gate, ComparisonOptions, total=False):
    verify: Level
    athena: str
    athena_output: str


class ProfileArguments(Settings, SourceShape, total=False):
    key: Items
    samples: int | str
    yes: Switch


class ShadowStartArguments(MigrationArguments, total=False):
    view: str
    view_dialect: Dialect
    trino_view: str
    sync: Switch
    waits: str | Sequence[Duration]


class ShadowReconcileArguments(Settings, EstateArguments, Gate, ComparisonOptions, total=False):
    settle: Duration


class ShadowRepairArguments(Settings, total=False):
    settle: Duration
    samples: int | str
    empty_source: Literal["fail", "follow"]
    max_pause: Duration
    dry_run: Switch
    yes: Switch


class ShadowStepArguments(Settings, total=False):
    to: str
    max_pause: Duration
    stray_writes: Literal["fail", "accept"]
    dry_run: Switch
    yes: Switch


class ShadowAdvanceArguments(ShadowStepArguments, total=False):
    wait: Duration
    incomplete_source: Literal["fail", "accept"]
    force: Switch


class ShadowRevertArguments(ShadowStepArguments, total=False):
    discard_changes: Switch


class AuditArguments(Settings, Gate, total=False):
    pass


class WriterArguments(Settings, total=False):
    verify: Level


class EvolveArguments(Settings, total=False):
    partition_by: Items
    sort_by: Items
    add: Items
    rename: Items
    move: Items
    drop: Items
    widen: Items
    scheme: Literal["s3", "s3a", "s3n"]
    target_file_size: int | str
    properties: Items | Mapping[str, str]
    rewrite: Switch
    budget: int | str
    verify: Literal["full", "metadata"]
    dry_run: Switch
    yes: Switch


class HealthArguments(Settings, EstateArguments, total=False):
    orphans: Switch
    missing_files: Switch
    fail_on: Literal["none", "warning", "critical"]
    target_file_size: int | str
    orphan_age: Duration


class MaintainArguments(Settings, EstateArguments, total=False):
    """Each setting of a policy, and what only one run can be told."""

    steps: Items
    compaction: Compaction
    z_order_by: Items
    target_file_size: int | str
    small_file: str
    large_file: str
    min_files: int | str
    deleted_rows: str
    max_delete_files: int | str
    old_layouts: Literal["rewrite", "keep"]
    budget: int | str
    verify: Literal["full", "metadata"]
    spare_manifests: int | str
    snapshot_age: Duration
    min_snapshots: int | str
    max_snapshots: int | str
    metadata_files: int | str
    orphan_age: Duration
    statistics_drift: str
    statistics_columns: Items
    where: str
    partition: Items
    rewrite_all: Switch
    stray_writes: Literal["fail", "accept"]
    dry_run: Switch
    yes: Switch


class AdviseArguments(Settings, total=False):
    dialect: Literal["auto", "spark", "trino", "athena"]
    sample_rows: int | str
    target_file_size: int | str


class AssessArguments(Settings, WorkloadArguments, total=False):
    out: Location
    quick: Switch
    table_bucket: str
    parallel: int | str
    yes: Switch


class RunArguments(Settings, WaveArguments, total=False):
    verify: Level
    dry_run: Switch


class RequestArguments(Settings, total=False):
    """Of every step of a migration by request."""

    engine: EngineName
    source: Location
    target: str


class _Waiting(TypedDict, total=False):
    follow: Switch
    timeout: Duration


class AwsStatusArguments(RequestArguments, _Waiting, total=False):
    migration_id: str


class AwsApproveArguments(AwsStatusArguments, total=False):
    batch_size: int | str


class AwsSyncArguments(RequestArguments, _Waiting, total=False):
    out: Location
    nanoseconds: Literal["fail", "truncate"]
    batch_size: int | str


class AwsStartArguments(AwsSyncArguments, total=False):
    location: Location
    ignore_settings: Items
    require_kms: Switch
    force: Switch
    dry_run: Switch


class AwsCompleteArguments(RequestArguments, total=False):
    nanoseconds: Literal["fail", "truncate"]
    samples: int | str
    dry_run: Switch
    yes: Switch


class AwsPreflightArguments(Settings, total=False):
    table_bucket: str
    require_kms: Switch


class AwsGenerateArguments(Settings, total=False):
    kms_key: str
    sort_by: Items
    codec: Codec
    target_file_size: int | str
    unmatched_fields: Literal["fail", "drop"]
    incompatible_values: Literal["fail", "set-null"]
    out: Location
    dry_run: Switch
    yes: Switch


class AwsPolicyArguments(Settings, total=False):
    request: Location
    estate: Location
    wave: Items | int
    only: Items
    engine: EngineName
    strategy: Strategy
    location: Location
    runs_on: Literal["emr-serverless", "emr", "glue"]
    covers: Items
    athena: str
    athena_output: str
    kms_key: Items
    account: str
    table_bucket: str
    role: str
    report_bucket: str
    out: Location


class AwsOptimizersArguments(Settings, total=False):
    steps: Items
    compaction: Compaction
    min_files: int | str
    snapshot_age: Duration
    min_snapshots: int | str
    orphan_age: Duration
    dry_run: Switch
