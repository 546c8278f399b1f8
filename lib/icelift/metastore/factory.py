"""Choosing the switchboard for a kind of catalog."""

from __future__ import annotations

from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.metastore.port import Switchboard


def switchboard(spec: CatalogSpec, identifier: tuple[str, ...]) -> Switchboard:
    if spec.kind == "hive":
        from icelift.metastore.thrift_switch import MetastoreBoard

        return MetastoreBoard(spec, identifier)
    if spec.kind == "glue":
        from icelift.metastore.glue_switch import GlueBoard

        return GlueBoard(spec, identifier)
    raise UsageError(f"The {spec} holds only Iceberg tables. A name can be switched in a Hive or Glue catalog.")
