"""Finding out in seconds, and not hours into a run, that executors cannot read the source or write the target."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, cast

import pyarrow.compute as pc

from icelift.core.errors import RetryableError, UsageError
from icelift.core.file_tables import kept, where
from icelift.core.locations import join, scheme_of
from icelift.planning.plan import Plan
from icelift.spark import failures, frames
from icelift.spark.launch import is_local
from icelift.spark.shards import on_an_executor
from icelift.state.context import Context
from icelift.storage import Stores
from icelift.storage.renewal import RenewalError
from icelift.storage.s3_paths import is_s3

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from icelift.storage.s3 import TableBucketStorage

_REMEDY = "Give the executors the same access as the driver, and paths that every machine shares."


def check_access(context: Context, plan: Plan, folders: Sequence[str]) -> None:
    """`folders` are those that the run will write to. Python and Spark each have their own way to storage."""
    for folder in filter(is_s3, dict.fromkeys(folders)):
        if not context.stores.is_table_bucket(folder):
            _hold(context, folder)
    sources, spark = _one_file_a_bucket(plan), context.engine.spark
    if is_local(spark) and all(scheme_of(place) == "file" for place in (*sources, *folders)):
        return
    probes = [_probe_in(folder) for folder in dict.fromkeys(folders)]
    with context.step("preflight", "Checking access from an executor"):
        try:
            if problem := on_an_executor(context.engine, partial(_try_access, context.stores, sources, probes)):
                raise UsageError(f"An executor {problem}. {_REMEDY}")
            for path in sources:
                rows = plan.source.only(where(plan.source.files, "path", path)).read_with(
                    context.engine, context.stores
                )
                _read_with_spark(path, partial(rows.frame, ()))
            for path in filterfalse(context.stores.is_table_bucket, probes):
                _read_with_spark(path, partial(frames.read_files, spark, "text", [path], "value string", {}))
        finally:
            for path in probes:
                _delete(context.stores, path)


def _hold(context: Context, folder: str) -> None:
    """Keep an empty file in the folder until the command ends.

    Seconds after a delete, SeaweedFS removes the folders that it emptied. A new table's namespace is one of them,
    and a later write brings it back as a bare folder in which the catalog can create nothing.
    """
    path = _probe_in(folder)
    context.engine.cleanup.callback(_delete, context.stores, path)
    with suppress(OSError):  # the executor's probe will say why
        context.stores.at(path).write(path, b"")


def _probe_in(folder: str) -> str:
    """Named as a data file, since a table bucket may take no other, and Spark skips names that start with _."""
    return join(folder, f"icelift-probe-{uuid.uuid4().hex}.parquet")


def _delete(stores: Stores, path: str) -> None:
    with suppress(OSError):
        stores.at(path).delete([path])


def _one_file_a_bucket(plan: Plan) -> list[str]:
    """Local disk counts as one bucket."""
    paths = kept(plan.source.files, pc.greater(plan.source.files["rows"], 0))["path"]
    buckets = pc.replace_substring_regex(paths, "(?s)^([^/]*://[^/]*)?.*", r"\1", max_replacements=1)
    first: list[str] = paths.take(pc.index_in(buckets.unique(), value_set=buckets.combine_chunks())).to_pylist()
    return first


def _try_access(stores: Stores, sources: Sequence[str], probes: Sequence[str]) -> str | None:
    for path in (*sources, *probes):
        try:
            if path in probes and stores.is_table_bucket(path):
                cast("TableBucketStorage", stores.at(path)).try_writing(path)
            elif path in probes:
                stores.at(path).write(path, b"probe")
            else:
                stores.at(path).read(path, 0, 1)
        except RenewalError:
            raise
        except OSError as error:
            action = f"write to {path.rpartition('/')[0]}" if path in probes else f"read {path}"
            return f"cannot {action}: {error.strerror or error}"
    return None


def _read_with_spark(path: str, frame: Callable[[], DataFrame]) -> None:
    def explain(error: Exception) -> Exception:
        kind = RetryableError if failures.may_pass(error, has_had_access=False) else UsageError
        return kind(f"Spark cannot read {path}: {failures.root_cause(error)}. {_REMEDY}")

    with failures.explained_by(explain):
        frame().head()
