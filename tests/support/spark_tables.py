"""Changing a table of any catalog by Iceberg's own Spark code, whatever its format version."""

import json
import uuid
from contextlib import contextmanager
from pathlib import Path

from icelift.core.locations import canonical
from icelift.spark.session import add_path_catalog
from icelift.staging.path_tables import latest_metadata
from icelift.storage import Stores
from support.live import Live


class SparkTable:
    """A table of the embedded catalog that Spark writes, through a folder of its own."""

    def __init__(self, lake, name="db.t"):
        self.lake, self.name, self.live = lake, name, Live(lake)

    @property
    def location(self):
        return self.live.table(self.name).metadata_location

    @property
    def document(self):
        return json.loads(Path(canonical(self.location)).read_text())

    def create(self, definition, version=3, **properties):
        properties = {"format-version": version, "write.delete.mode": "merge-on-read", **properties}
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        with self._by_path(None) as name:
            self.lake.spark.sql(f"create table {name} {definition.format('using iceberg')} tblproperties ({listed})")
        return self

    def sql(self, *statements):
        with self._by_path(self.document) as name:
            for statement in statements:
                self.lake.spark.sql(statement.format(t=name, c=name.partition(".")[0]))
        return self

    def rewrite_metadata(self, change):
        document = self.document
        change(document)
        Path(canonical(self.location)).write_text(json.dumps(document))

    def rows(self, *columns, **options):
        frame = self.lake.spark.read.format("iceberg").options(**options).load(self.location)
        return sorted(map(tuple, frame.selectExpr(*columns or "*").collect()))

    def files(self, *columns):
        frame = self.lake.spark.read.format("iceberg").load(f"{self.location}#files")
        return sorted(map(tuple, frame.selectExpr(*columns).collect()))

    @contextmanager
    def _by_path(self, document):
        catalog = f"c{uuid.uuid4().hex}"
        folder = self.lake.folder / "by-spark" / catalog / "t"
        if document:
            own = document["properties"], document["location"]
            paths = {"write.data.path": f"{own[1]}/data"}
            (folder / "metadata").mkdir(parents=True)
            copy = document | {"location": str(folder), "properties": own[0] | paths}
            (folder / "metadata/v1.metadata.json").write_text(json.dumps(copy))
            (folder / "metadata/version-hint.text").write_text("1")
        add_path_catalog(self.lake.spark, catalog, str(folder.parent))
        yield f"{catalog}.t"
        changed = json.loads(Path(latest_metadata(Stores(), str(folder))).read_text())
        if document:
            changed["location"] = document["location"]
            del changed["properties"]["write.data.path"]
        path = Path(canonical(changed["location"]), "metadata", f"00001-{uuid.uuid4()}.metadata.json")
        path.write_text(json.dumps(changed | {"metadata-log": []}))
        target = self.live.open(self.name)
        target.ensure_namespace()
        if document:
            target.catalog.drop_table(target.identifier)
        target.catalog.register_table(target.identifier, str(path))
