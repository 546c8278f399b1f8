"""The maintenance that AWS does for a table itself."""

from __future__ import annotations

from icelift.catalogs.clients import glue_client
from icelift.catalogs.target import Target
from icelift.core.maintenance_policy import StepName

_S3_TABLES: tuple[StepName, ...] = ("compact", "deletes", "expire", "metadata", "orphans")
_GLUE: dict[str, tuple[StepName, ...]] = {
    "compaction": ("compact", "deletes"),
    "retention": ("expire",),
    "orphan_file_deletion": ("orphans", "metadata"),
}


def owners_of_steps(target: Target) -> dict[StepName, str] | None:
    """None if Glue would not say."""
    if target.spec is None or target.spec.kind not in ("glue", "s3tables"):
        return {}
    if target.spec.kind == "s3tables":
        return dict.fromkeys(_S3_TABLES, "S3 Tables")
    from botocore.exceptions import BotoCoreError, ClientError

    glue, (database, name) = glue_client(target.spec), target.identifier
    try:
        catalog = glue.get_table(DatabaseName=database, Name=name)["Table"]["CatalogId"]
        table = {"catalogId": catalog, "databaseName": database, "tableName": name}
        reply = glue.batch_get_table_optimizer(Entries=[table | {"type": kind} for kind in _GLUE])
    except (BotoCoreError, ClientError, KeyError):
        return None
    if any("NotFound" not in failure.get("error", {}).get("ErrorCode", "") for failure in reply.get("Failures", ())):
        return None
    optimizers = (found.get("tableOptimizer", {}) for found in reply.get("TableOptimizers", ()))
    enabled = [one["type"] for one in optimizers if one.get("configuration", {}).get("enabled")]
    return {step: f"Glue's {kind} optimizer" for kind in enabled for step in _GLUE.get(kind, ())}
