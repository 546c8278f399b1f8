"""Opening a declared catalog as a metastore. Each client library is imported only when it is needed."""

from __future__ import annotations

from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError
from icelift.metastore.port import Metastore, TableName
from icelift.metastore.switch import NameSwitch


def open_metastore(spec: CatalogSpec) -> Metastore:
    if spec.kind == "hive":
        from icelift.metastore.thrift import ThriftMetastore

        return ThriftMetastore(spec)
    if spec.kind == "glue":
        from icelift.metastore.glue import GlueMetastore

        return GlueMetastore(spec)
    raise UsageError(f"The {spec} holds only Iceberg tables. Name a table of a Hive or Glue catalog.")


def open_switch(spec: CatalogSpec, identifier: tuple[str, ...]) -> NameSwitch:
    if spec.kind == "glue":
        from icelift.metastore.glue_switch import GlueSwitch

        return GlueSwitch(spec, TableName.of(identifier))
    return NameSwitch(spec, open_metastore(spec), TableName.of(identifier))
