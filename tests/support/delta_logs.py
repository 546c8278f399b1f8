"""Delta logs, checkpoints and deletion vectors, written by hand so that tests can make what no one writer does."""

import json
import string
import struct
import uuid
import zlib
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap, BitMap64

from icelift.core.partition_filter import parse_filter
from icelift.core.progress import Silent
from icelift.sources.delta import list_delta, read_snapshot
from icelift.storage import Stores

TABLE_ID = "5fba94ed-9794-4965-ba6e-6ee3c0d22af9"
_Z85 = string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#"
_TEXT, _INT, _LONG, _BOOL = pa.string(), pa.int32(), pa.int64(), pa.bool_()
_MAP, _LIST = pa.map_(_TEXT, _TEXT), pa.list_(_TEXT)


def _struct(**fields):
    return pa.struct(fields.items())


_VECTOR = _struct(storageType=_TEXT, pathOrInlineDv=_TEXT, offset=_INT, sizeInBytes=_INT, cardinality=_LONG)
CHECKPOINT_COLUMNS = {
    "add": _struct(
        path=_TEXT,
        partitionValues=_MAP,
        size=_LONG,
        modificationTime=_LONG,
        dataChange=_BOOL,
        stats=_TEXT,
        stats_parsed=_struct(numRecords=_LONG),
        deletionVector=_VECTOR,
    ),
    "remove": _struct(path=_TEXT, deletionTimestamp=_LONG, dataChange=_BOOL, deletionVector=_VECTOR),
    "metaData": _struct(
        id=_TEXT,
        description=_TEXT,
        format=_struct(provider=_TEXT, options=_MAP),
        schemaString=_TEXT,
        partitionColumns=_LIST,
        configuration=_MAP,
        createdTime=_LONG,
    ),
    "protocol": _struct(minReaderVersion=_INT, minWriterVersion=_INT, readerFeatures=_LIST, writerFeatures=_LIST),
    "domainMetadata": _struct(domain=_TEXT, configuration=_TEXT, removed=_BOOL),
    "sidecar": _struct(path=_TEXT, sizeInBytes=_LONG, modificationTime=_LONG),
    "checkpointMetadata": _struct(version=_LONG, tags=_MAP),
}
CHECKPOINT_KINDS = ("classic", "multi-part", "v2-json", "v2-parquet", "v2-classic-name", "v2-json-no-sidecars")


# Schemas and actions


def field(name, spark_type="long", metadata=None, *, nullable=True):
    return {"name": name, "type": spark_type, "nullable": nullable, "metadata": metadata or {}}


def mapped(name, physical, field_id, spark_type="long"):
    return field(name, spark_type, {"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": field_id})


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


def protocol(reader=1, writer=2):
    return {"protocol": {"minReaderVersion": reader, "minWriterVersion": writer}}


def features(*for_readers, for_writers=()):
    lists = {"readerFeatures": list(for_readers), "writerFeatures": [*for_readers, *for_writers]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **lists}}


def metadata(*fields, partition_by=(), configuration=None, **others):
    action = {
        "id": TABLE_ID,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(struct_of(*(fields or [field("id")]))),
        "partitionColumns": list(partition_by),
        "configuration": configuration or {},
        "createdTime": 0,
    }
    return {"metaData": action | others}


def add(uri, values=None, *, size=100, rows=None, vector=None, **others):
    action = {"path": uri, "partitionValues": values or {}, "size": size, "modificationTime": 0, "dataChange": True}
    if rows is not None:
        action["stats"] = json.dumps({"numRecords": rows})
    return {"add": action | ({"deletionVector": vector} if vector else {}) | others}


def remove(uri, *, vector=None):
    action = {"path": uri, "deletionTimestamp": 0, "dataChange": True}
    return {"remove": action | ({"deletionVector": vector} if vector else {})}


def domain(name, configuration, *, removed=False):
    return {"domainMetadata": {"domain": name, "configuration": json.dumps(configuration), "removed": removed}}


# Deletion vectors


def z85(content):
    words = struct.iter_unpack(">I", content + bytes(-len(content) % 4))
    return "".join(_Z85[word // 85**power % 85] for (word,) in words for power in (4, 3, 2, 1, 0))


def bitmap(rows, *, native=False):
    if not native:
        return struct.pack("<I", 1681511377) + BitMap64(rows).serialize()
    keys = range((max(rows) >> 32) + 1)
    buckets = [BitMap(row & 0xFFFFFFFF for row in rows if row >> 32 == key).serialize() for key in keys]
    return struct.pack("<II", 1681511376, len(buckets)) + b"".join(struct.pack("<I", len(b)) + b for b in buckets)


def inline(rows, content=None):
    """The descriptor of a vector that is kept in the log. `content` stands in for the rows' own bitmap."""
    content = bitmap(rows) if content is None else content
    return {"storageType": "i", "pathOrInlineDv": z85(content), "sizeInBytes": len(content), "cardinality": len(rows)}


class DeltaLog:
    """A table on local disk. Nothing checks that what is written makes sense."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.folder = self.root / "_delta_log"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.version = -1

    def path(self, version, suffix="json"):
        return self.folder / f"{version:020}.{suffix}"

    def commit(self, *actions):
        self.version += 1
        return write_json(self.path(self.version), actions)

    def clean_up(self, before):
        for version in range(before):
            self.path(version).unlink(missing_ok=True)

    def data_file(self, name, table, values=None, *, vector=None):
        """Write real rows, and return the action that adds them."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path, data_page_version="1.0")
        return add(quote(name, safe="/="), values, size=path.stat().st_size, rows=table.num_rows, vector=vector)

    def vectors(self, *row_sets, prefix="", absolute=False, native=False):
        """Write one file of vectors, and return their descriptors."""
        name = uuid.uuid4()
        path = self.root / prefix / f"deletion_vector_{name}.bin"
        kind, text = ("p", path.as_uri()) if absolute else ("u", prefix + z85(name.bytes))
        content, descriptors = b"\1", []
        for rows in row_sets:
            body = bitmap(rows, native=native)
            place = {"storageType": kind, "pathOrInlineDv": text, "offset": len(content)}
            descriptors.append(place | {"sizeInBytes": len(body), "cardinality": len(rows)})
            content += struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return descriptors

    def checkpoint(self, *actions, kind="classic"):
        """Write the actions as the current version's checkpoint, and return its files, sidecars last."""
        if kind == "classic":
            return [write_parquet(self.path(self.version, "checkpoint.parquet"), actions)]
        if kind == "multi-part":
            paths = [self.path(self.version, f"checkpoint.{part:010}.{3:010}.parquet") for part in (1, 2, 3)]
            return [write_parquet(path, actions[start::3]) for start, path in enumerate(paths)]
        own, sidecars = list(actions), []
        if kind != "v2-json-no-sidecars":
            files = [action for action in actions if action.keys() & {"add", "remove"}]
            own = [action for action in actions if not action.keys() & {"add", "remove"}]
            sidecars = [write_parquet(self.folder / f"_sidecars/{uuid.uuid4()}.parquet", files[n::2]) for n in (0, 1)]
        own += ({"sidecar": {"path": p.name, "sizeInBytes": p.stat().st_size, "modificationTime": 0}} for p in sidecars)
        tags = {"numOfAddFiles": str(sum("add" in action for action in actions))}
        own.insert(0, {"checkpointMetadata": {"version": self.version, "tags": tags}})
        name = "checkpoint" if kind == "v2-classic-name" else f"checkpoint.{uuid.uuid4()}"
        write, ending = (write_json, "json") if "json" in kind else (write_parquet, "parquet")
        return [write(self.path(self.version, f"{name}.{ending}"), own), *sidecars]

    def snapshot(self, version=None):
        return read_snapshot(Stores(), str(self.root), version)

    def inventory(self, version=None, condition=""):
        return list_delta(Stores(), str(self.root), str(self.root), version, parse_filter(condition), Silent())

    def names(self, version=None, condition=""):
        paths = self.inventory(version, condition).files["path"].to_pylist()
        return [path.removeprefix(f"{self.root}/") for path in paths]


def write_json(path, actions):
    path.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    return path


def write_parquet(path, actions):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(list(actions), pa.schema(CHECKPOINT_COLUMNS.items())), path)
    return path
