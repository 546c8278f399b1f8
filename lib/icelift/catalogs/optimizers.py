"""The maintenance that AWS does for a table itself."""

from __future__ import annotations

from typing import Any

from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.core.maintenance_policy import StepName

_S3_TABLES: tuple[StepName, ...] = ("compact", "deletes", "expire", "metadata", "orphans")
_GLUE: dict[str, tuple[StepName, ...]] = {
    "compaction": ("compact", "deletes"),
    "retention": ("expire",),
    "orphan_file_deletion": ("orphans", "metadata"),
}


class GlueOptimizers:
    """The optimizers of one Glue table. Making it reads the table's entry, and errors are boto3's own."""

    def __init__(self, spec: CatalogSpec, identifier: tuple[str, ...]) -> None:
        from icelift.catalogs.glue_client import glue_client

        self._glue, (database, name) = glue_client(spec), identifier
        catalog = self._glue.get_table(DatabaseName=database, Name=name)["Table"]["CatalogId"]
        self._names = {"CatalogId": catalog, "DatabaseName": database, "TableName": name}

    def configuration(self, kind: str) -> Any:
        """None if the table has no such optimizer."""
        try:
            return self._glue.get_table_optimizer(**self._names, Type=kind)["TableOptimizer"]["configuration"]
        except self._glue.exceptions.EntityNotFoundException:
            return None

    def configure(self, kind: str, configuration: dict[str, Any], *, is_new: bool) -> None:
        write = self._glue.create_table_optimizer if is_new else self._glue.update_table_optimizer
        write(**self._names, Type=kind, TableOptimizerConfiguration=configuration)

    def enabled(self) -> list[str] | None:
        """Their kinds, or None if Glue would not say."""
        table = {key[0].lower() + key[1:]: value for key, value in self._names.items()}  # as this one call spells them
        reply = self._glue.batch_get_table_optimizer(Entries=[table | {"type": kind} for kind in _GLUE])
        codes = (failure.get("error", {}).get("ErrorCode", "") for failure in reply.get("Failures", ()))
        if any("NotFound" not in code for code in codes):
            return None
        optimizers = (found.get("tableOptimizer", {}) for found in reply.get("TableOptimizers", ()))
        return [one["type"] for one in optimizers if one.get("configuration", {}).get("enabled")]


def owners_of_steps(target: Target) -> dict[StepName, str] | None:
    """None if Glue would not say."""
    if target.spec is None or target.spec.kind not in ("glue", "s3tables"):
        return {}
    if target.spec.kind == "s3tables":
        return dict.fromkeys(_S3_TABLES, "S3 Tables")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        enabled = GlueOptimizers(target.spec, target.identifier).enabled()
    except (BotoCoreError, ClientError, KeyError):
        return None
    if enabled is None:
        return None
    return {step: f"Glue's {kind} optimizer" for kind in enabled for step in _GLUE.get(kind, ())}
