"""A table's metadata file as it is stored, and changes to it that other engines would make."""

import json
import uuid
from contextlib import contextmanager

from icelift.catalogs.metadata_parser import decode, read_content
from icelift.spark.session import add_path_catalog
from icelift.staging.path_tables import latest_metadata
from icelift.storage import Stores

HIVE_BLOB = "org.apache.hadoop.hive.metastore.api.ColumnStatisticsObj"
PRESTO_BLOB = "presto-sum-data-size-bytes-v1"
SKETCH = "apache-datasketches-theta-v1"


def stored(table):
    return decode(read_content(table.io, table.metadata_location))


def overwrite(table, content):
    """In place, so that it works under every catalog that reads the file."""
    with table.io.new_output(table.metadata_location).create(overwrite=True) as stream:
        stream.write(content if isinstance(content, bytes) else json.dumps(content).encode())


def statistics(table, *types, snapshot_id=None, field=1):
    snapshot = table.snapshot_by_id(snapshot_id) if snapshot_id else table.current_snapshot()
    ids = {"snapshot-id": snapshot.snapshot_id}
    blob = ids | {"sequence-number": snapshot.sequence_number, "fields": [field], "properties": {"ndv": "2"}}
    return ids | {
        "statistics-path": f"{table.location()}/metadata/{snapshot.snapshot_id}.stats",
        "file-size-in-bytes": 90,
        "file-footer-size-in-bytes": 40,
        "blob-metadata": [{"type": kind} | blob for kind in types],
    }


def analyze(table, *types, **options):
    """Gives the table's statistics."""
    document = stored(table)
    document["statistics"] = [*document.get("statistics", ()), statistics(table, *types, **options)]
    overwrite(table, document)
    return document["statistics"]


@contextmanager
def by_spark(lake, table):
    """A name by which Spark changes a copy of the table's metadata, which then takes the place of the table's own."""
    catalog, document = f"c{uuid.uuid4().hex}", stored(table)
    folder = lake.folder / catalog / "t"
    (folder / "metadata").mkdir(parents=True)
    (folder / "metadata" / "v1.metadata.json").write_text(json.dumps(document | {"location": str(folder)}))
    (folder / "metadata" / "version-hint.text").write_text("1")
    add_path_catalog(lake.spark, catalog, str(folder.parent))
    yield f"{catalog}.t"
    changed = decode(read_content(table.io, latest_metadata(Stores(), str(folder))))
    overwrite(table, changed | {"location": document["location"]})
