"""An Iceberg writer that takes no lock on the metastore, and a metastore from before HIVE-26882."""

import json
import uuid
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from hive_metastore.ThriftHiveMetastore import Client
from hive_metastore.ttypes import EnvironmentContext

from icelift.catalogs.thrift_client import metastore_client
from icelift.core.locations import canonical

comparing_pointers = pytest.mark.skipif(
    Path(find_spec("pyspark").origin).with_name("jars").joinpath("hive-metastore-2.3.9.jar").exists(),
    reason="this Spark's metastore does not compare pointers",
)


def entry_of(spec, identifier):
    with metastore_client(spec) as client:
        return client.get_table(*identifier)


def commit_without_lock(spec, identifier, properties=(("theirs", "yes"),)):
    """As HiveTableOperations does. Gives the new pointer."""
    entry = entry_of(spec, identifier)
    old = entry.parameters["metadata_location"]
    document = json.loads(Path(canonical(old)).read_text())
    document["properties"].update(properties)
    new = Path(canonical(old)).with_name(f"00009-{uuid.uuid4()}.metadata.json")
    new.write_text(json.dumps(document))
    entry.parameters |= dict(properties) | {"metadata_location": str(new)}
    expecting = {"expected_parameter_key": "metadata_location", "expected_parameter_value": old}
    with metastore_client(spec) as client:
        context = EnvironmentContext(expecting | {"DO_NOT_UPDATE_STATS": "true"})
        client.alter_table_with_environment_context(*identifier, entry, context)
    return str(new)


@contextmanager
def ignoring_pointers():
    stock = Client.alter_table_with_environment_context

    def alter(client, database, name, entry, context):
        rest = {key: value for key, value in context.properties.items() if not key.startswith("expected_")}
        return stock(client, database, name, entry, EnvironmentContext(rest))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "alter_table_with_environment_context", alter)
        yield
