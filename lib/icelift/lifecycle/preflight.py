"""Finding out in seconds, and not hours into a run, that executors cannot read the source or write the target."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from icelift.core.errors import RetryableError, UsageError
from icelift.core.file_tables import where
from icelift.core.locations import join, scheme_of
from icelift.engine import failures, frames
from icelift.engine.launch import is_local
from icelift.lifecycle.context import Context
from icelift.planning.plan import Plan
from icelift.storage import Stores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_REMEDY = "Give the executors the same access as the driver, and paths that every machine shares."


def check_access(context: Context, plan: Plan, folders: Sequence[str]) -> None:
    """`folders` are those that the run will write to. Python and Spark each have their own way to storage."""
    sources, spark = _one_file_a_bucket(plan), context.engine.spark
    if is_local(spark) and all(scheme_of(place) == "file" for place in (*sources, *folders)):
        return
    # Named as a data file, since a table bucket may take no other, and Spark skips names that start with _.
    probes = [join(folder, f"icelift-probe-{uuid.uuid4().hex}.parquet") for folder in dict.fromkeys(folders)]
    with context.step("preflight", "Checking access from an executor"):
        try:
            task = partial(_try_access, context.stores, sources, probes)
            (problem,) = spark.sparkContext.parallelize([0], 1).map(task).collect()
            if problem:
                raise UsageError(f"An executor {problem}. {_REMEDY}")
            for path in sources:
                _read_with_spark(path, partial(plan.source.only(where(plan.source.files, "path", path)).frame, ()))
            for path in probes:
                _read_with_spark(path, partial(frames.read_files, spark, "text", [path], "value string", {}))
        finally:
            for path in probes:
                with suppress(OSError):
                    context.stores.at(path).delete([path])


def _one_file_a_bucket(plan: Plan) -> list[str]:
    """Local disk counts as one bucket."""
    paths = plan.source.files.filter(pc.greater(plan.source.files["rows"], 0))["path"]
    buckets = pc.replace_substring_regex(paths, "(?s)^([^/]*://[^/]*)?.*", r"\1", max_replacements=1)
    first: list[str] = paths.take(pc.index_in(buckets.unique(), value_set=buckets.combine_chunks())).to_pylist()
    return first


def _try_access(stores: Stores, sources: Sequence[str], probes: Sequence[str], _: int) -> str | None:
    for path in (*sources, *probes):
        try:
            if path in probes:
                stores.at(path).write(path, b"probe")
            else:
                stores.at(path).read(path, 0, 1)
        except OSError as error:
            action = f"write to {path.rpartition('/')[0]}" if path in probes else f"read {path}"
            return f"cannot {action}: {error.strerror or error}"
    return None


def _read_with_spark(path: str, frame: Callable[[], DataFrame]) -> None:
    def explain(error: Exception) -> Exception:
        kind = RetryableError if failures.may_pass(error) else UsageError
        return kind(f"Spark cannot read {path}: {failures.root_cause(error)}. {_REMEDY}")

    with failures.explained_by(explain):
        frame().head()
