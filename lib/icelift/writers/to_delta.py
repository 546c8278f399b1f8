"""Writing a batch to a Delta source, by Delta's own writer and under its transaction ids."""

from __future__ import annotations

import json

from icelift.core.columns import optional
from icelift.core.inventory import Inventory
from icelift.core.options import Options
from icelift.core.spark_types import column_of
from icelift.planning.table_schema import GivenSchema
from icelift.sources.delta import read_snapshot
from icelift.spark import catalyst, frames, sql
from icelift.spark.delta_writes import transaction_version
from icelift.state.context import Context
from icelift.writers.align_schema import DELETE, Materialized, align
from icelift.writers.batch import BatchId, FilledColumns, Write
from icelift.writers.to_iceberg import explaining_batch


def has_batch(context: Context, root: str, batch: BatchId) -> bool:
    return transaction_version(context.engine, root, batch.series) >= batch.position


def write_batch(context: Context, root: str, write: Write, batch: Materialized) -> None:
    from pyspark.sql.functions import col

    with context.engine.on_delta() as session, explaining_batch():
        schema = session.read.format("delta").load(root).schema
    # Delta checks its own constraints, and fills in the generated columns that a batch leaves out.
    given = GivenSchema(optional(column_of("", schema.jsonValue())).children)
    aligned = align(context, batch, given, Options(), write.delete)
    lenient = catalyst.as_nullable(session, schema)
    values = [col(sql.name(c.name)).cast(lenient[c.name].dataType).alias(c.name) for c in aligned.given]
    rows = aligned.rows.select(*values, *([DELETE] if aligned.deletes else []))
    with context.step("stage", "Writing the source"), context.engine.on_delta() as session, explaining_batch():
        if write.id.given is not None:
            session.conf.set("spark.databricks.delta.write.txnAppId", write.id.series)
            session.conf.set("spark.databricks.delta.write.txnVersion", str(write.id.position))
        rows = frames.carried_over(rows, session)
        if write.mode == "merge":
            aligned.merge_into(f"delta.{sql.name(root)}", rows, write)
        else:
            overwriting = {"partitionOverwriteMode": "dynamic"} if write.mode == "overwrite" else {}
            rows.write.format("delta").mode(write.mode).options(**overwriting).save(root)


def filled_columns(context: Context, inventory: Inventory) -> FilledColumns:
    fields = json.loads(read_snapshot(context.stores, inventory.root, inventory.version).schema_json)["fields"]
    rules = {field["name"]: field.get("metadata") or {} for field in fields}
    expressions: dict[str, str | None] = {}
    for name, metadata in rules.items():
        expression = metadata.get("delta.generationExpression") or metadata.get("CURRENT_DEFAULT")
        if expression or "delta.identity.start" in metadata:
            expressions[name] = expression
    return FilledColumns(expressions, tuple(name for name, metadata in rules.items() if "CURRENT_DEFAULT" in metadata))
