"""Delta's log and deletion vectors, and the log of a streaming file sink."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64

from icelift.formats.deletion_vector import deleted_rows, stored_vector
from icelift.sources.commit_markers import committed_names
from icelift.storage import Stores
from icelift.storage.local import LocalStorage
from support import delta_logs as delta

_VECTOR_FILE = "deletion_vector_00000000-0000-0000-0000-000000000000.bin"
_HEADER_BYTES = 8


def _new_log(folder: Path) -> delta.DeltaLog:
    shutil.rmtree(folder / "_delta_log", ignore_errors=True)
    (folder / _VECTOR_FILE).write_bytes(_framed(delta.bitmap([1])))
    return delta.DeltaLog(folder)


def _list(log: delta.DeltaLog) -> None:
    inventory = log.inventory()
    inventory.files.validate(full=True)
    assert all(size >= 0 for size in inventory.files["size"].to_pylist())
    names = [f"{column.name} {column.type_name} {column.doc}" for column in inventory.declared.columns]
    properties = [part for pair in inventory.declared.properties for part in pair]
    "".join([*names, *properties, *(finding.message for finding in inventory.findings)]).encode()
    log.snapshot()  # this reads row counts too
    for deletes in inventory.files["deletes"].drop_null().to_pylist():
        # A fuzzed path may name any host, so only the table's own vector file is opened.
        if json.loads(deletes).get("path") in (None, str(log.root / _VECTOR_FILE)):
            deleted_rows(Stores(), deletes)


def _written_by_delta_rs(folder: Path) -> delta.DeltaLog:
    root = folder / "seed"
    shutil.rmtree(root, ignore_errors=True)
    rows = pa.table({"id": [1, 2], "day": ["a b", None], "s": [{"l": [1.5]}, None]})
    write_deltalake(root, rows, partition_by=["day"], description="text")
    DeltaTable(root).delete("id = 1")
    DeltaTable(root).create_checkpoint()
    return delta.DeltaLog(root)


def _newer_actions() -> list[dict[str, object]]:
    """What delta-rs does not write."""
    fields = [delta.mapped("id", "col-1", 1), delta.mapped("day", "col-2", 2, "binary")]
    configuration = {"delta.columnMapping.mode": "id", "delta.constraints.positive": "id > 0", "owner": "me"}
    stored = delta.inline([1]) | {"storageType": "u", "pathOrInlineDv": delta.z85(bytes(16)), "offset": 1}
    return [
        delta.features("columnMapping", "deletionVectors", for_writers=["clustering"]),
        delta.metadata(*fields, partition_by=["day"], configuration=configuration),
        delta.domain("delta.clustering", {"clusteringColumns": [["col-1"]]}),
        delta.add("a%20b", {"col-2": "x"}, rows=5, vector=delta.inline([1, 3])),
        delta.add("file:///other/k=1/c", {"col-2": None}, rows=5, vector=stored),
        {"checkpointMetadata": {"version": 0, "tags": {"numOfAddFiles": "2"}}},
    ]


def _framed(bitmap: bytes) -> bytes:
    return b"\1" + len(bitmap).to_bytes(4) + bitmap + zlib.crc32(bitmap).to_bytes(4)


def read_commit(data: bytes, folder: Path) -> None:
    """As a commit, and then as a JSON checkpoint, where it says that it is one."""
    for suffix in ["json", "checkpoint.a.json"] if b"checkpointMetadata" in data else ["json"]:
        log = _new_log(folder)
        log.path(0, suffix).write_bytes(data)
        _list(log)


def commit_seeds(folder: Path) -> Iterator[bytes]:
    log = _written_by_delta_rs(folder)
    yield log.path(0).read_bytes()
    yield log.path(0).read_bytes().rstrip() + b"\n" + log.path(1).read_bytes()
    yield delta.write_json(folder / "seed.json", _newer_actions()).read_bytes()


def read_schema(data: bytes, folder: Path) -> None:
    """The schema, and on a second line the clustering columns. In a commit they are escaped, and so out of reach."""
    schema, _, clustering = data.decode(errors="replace").partition("\n")
    log = _new_log(folder)
    log.commit(
        delta.features("columnMapping"),
        delta.metadata(schemaString=schema, configuration={"delta.columnMapping.mode": "id"} if clustering else {}),
        {"domainMetadata": {"domain": "delta.clustering", "configuration": clustering}},
    )
    _list(log)


def schema_seeds(folder: Path) -> Iterator[bytes]:
    yield _written_by_delta_rs(folder).snapshot().schema_json.encode()
    marks = {"comment": "text", "__CHAR_VARCHAR_TYPE_STRING": "char(3)", "__COLLATIONS": {"c": "spark.UTF8_BINARY"}}
    pairs = {"type": "map", "keyType": "string", "valueType": {"type": "udt", "sqlType": "decimal(9,2)"}}
    yield json.dumps(delta.struct_of(delta.field("c", "string", marks), delta.field("m", pairs))).encode()
    mapped = delta.struct_of(delta.mapped("s", "col-1", 1, delta.struct_of(delta.mapped("x", "col-2", 2))))
    clustering = {"clusteringColumns": [["col-1", "col-2"], {"physicalName": ["col-1", "col-2"]}, "col-1.col-2"]}
    yield f"{json.dumps(mapped)}\n{json.dumps(clustering)}".encode()


def read_hints(data: bytes, folder: Path) -> None:
    """`_last_checkpoint` and a version's checksum file, beside a sound commit."""
    log = _new_log(folder)
    log.commit(delta.protocol(), delta.metadata(), delta.add("a", size=100))
    for path in (log.folder / "_last_checkpoint", log.path(0, "crc")):
        path.write_bytes(data)
    assert log.names() == ["a"]


def hint_seeds(folder: Path) -> Iterator[bytes]:
    yield (_written_by_delta_rs(folder).folder / "_last_checkpoint").read_bytes()
    yield json.dumps({"numFiles": 1, "tableSizeBytes": 100}).encode()


def read_checkpoint(data: bytes, folder: Path) -> None:
    log = _new_log(folder)
    log.path(0, "checkpoint.parquet").write_bytes(data)
    _list(log)


def checkpoint_seeds(folder: Path) -> Iterator[bytes]:
    yield _written_by_delta_rs(folder).path(1, "checkpoint.parquet").read_bytes()
    yield delta.write_parquet(folder / "seed.parquet", _newer_actions()).read_bytes()


def read_checkpoint_types(data: bytes, folder: Path) -> None:
    """Sound Parquet with whatever types the actions in the JSON have."""
    sink = pa.BufferOutputStream()
    try:
        actions = [json.loads(line) for line in data.splitlines()]
        pq.write_table(pa.table({kind: _column(actions, kind) for kind in delta.CHECKPOINT_COLUMNS}), sink)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, OSError, pa.ArrowException):
        return  # no Parquet file holds these
    read_checkpoint(sink.getvalue().to_pybytes(), folder)


def _column(actions: list[dict[str, object]], kind: str) -> pa.Array:
    values = [action.get(kind) for action in actions]
    with suppress(ValueError, TypeError, OverflowError):
        return pa.array(values, delta.CHECKPOINT_COLUMNS[kind])
    return pa.array(values)


def read_vector(data: bytes, folder: Path) -> None:
    """A cardinality and a bitmap, which gets the checksum that it would otherwise never pass."""
    count, bitmap = int.from_bytes(data[:_HEADER_BYTES], "little"), data[_HEADER_BYTES:]
    (path := folder / _VECTOR_FILE).write_bytes(_framed(bitmap))
    rows = deleted_rows(Stores(), stored_vector(str(path), None, len(bitmap), count))
    first = list(islice(rows, 100_000))
    assert first == sorted(set(first))
    assert len(first) == min(count, 100_000)
    assert len(BitMap64(range(100_000)) - rows) == 100_000 - sum(row < 100_000 for row in first)


def vector_seeds(_: Path) -> Iterator[bytes]:
    runs = BitMap64([*range(10, 500), *range(70_000, 70_100)])
    runs.run_optimize()
    for rows in (BitMap64([0, 7, 2**32 + 1]), BitMap64(range(0, 10_000, 2)), runs):
        for native in (False, True):
            yield len(rows).to_bytes(_HEADER_BYTES, "little") + delta.bitmap(rows, native=native)


def read_stream_log(data: bytes, folder: Path) -> None:
    (log := folder / "_spark_metadata").mkdir(exist_ok=True)
    (log / "0").write_bytes(data)
    assert committed_names(LocalStorage(), str(folder)) is not None


def stream_log_seeds(_: Path) -> Iterator[bytes]:
    entries = [{"path": f"file:///t/part%20{n}.parquet", "size": 9, "isDir": False, "action": "add"} for n in (0, 1)]
    yield "\n".join(["v1", *map(json.dumps, entries)]).encode()
