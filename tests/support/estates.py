"""An estate of mixed tables, in a metastore, in Glue and in folders. Three of them are broken."""

import itertools
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyarrow import orc

from support.avro_files import avro_file
from support.hive_tables import GlueTables, MetastoreTables
from support.spark_tables import SparkTable

SCHEMAS = [
    {"id": ("bigint", pa.int64(), int), "name": ("string", pa.string(), str)},
    {
        "id": ("int", pa.int32(), int),
        "price": ("decimal(9,2)", pa.decimal128(9, 2), Decimal),
        "day": ("date", pa.date32(), lambda n: date(2026, 1, 1 + n)),
    },
    {
        "id": ("bigint", pa.int64(), int),
        "tags": ("array<string>", pa.list_(pa.string()), lambda n: ["a"] * n),
        "ok": ("boolean", pa.bool_(), bool),
    },
    {
        "id": ("bigint", pa.int64(), int),
        "at": ("timestamp", pa.timestamp("us", "UTC"), lambda n: datetime(2026, 1, 1, n, tzinfo=UTC)),
    },
]
BY_HIVE = {
    "full_acid": ("acid", "stored as orc tblproperties ('transactional' = 'true')"),
    "insert_only": ("acid", "tblproperties ('transactional' = 'true', 'transactional_properties' = 'insert_only')"),
    "sequence_file": ("hive", "stored as sequencefile"),
    "rc_file": ("hive", "stored as rcfile"),
}
TPCH = ("nation", "region", "customer", "supplier", "part", "partsupp", "orders", "lineitem")


class Estate:
    def __init__(self, folder, metastore, moto, database):
        self.folder, self.database, self.rows = folder, database, {}  # the number of rows of each sound source
        self.catalogs = {"hive": MetastoreTables(metastore), "glue": GlueTables(moto)}
        declared = {
            kind: {"type": kind, **tables.spec.properties, "warehouse": str(folder / kind)}
            for kind, tables in self.catalogs.items()
        }
        self.config = folder / "icelift.json"
        self.config.write_text(
            json.dumps(
                {
                    "catalog": declared,
                    "consumers": "ready",
                    "warehouse": str(folder / "warehouse"),
                    "state": str(folder / "state"),
                }
            )
        )
        self.sources = f"hive.{database}, glue.{database}, {folder / 'lake'}"

    def fill(self, count, tpch):
        generator = Path(sys.executable).with_name("tpchgen-cli")
        flags = [
            "--scale-factor=0.01",
            f"--tables={','.join(tpch)}",
            "--parts=1",
            f"--output-dir={self.folder / 'lake/tpch'}",
        ]
        subprocess.run([generator, "parquet", *flags], check=True, capture_output=True)
        self.rows = {str(path): pq.read_table(path).num_rows for path in (self.folder / "lake/tpch").iterdir()}
        kinds = itertools.cycle(("hive", "glue", "parquet", "delta", "hive"))
        for number in range(count - len(tpch) - 3):
            self._add(next(kinds), f"t{number}", number)
        return self._break_three()

    def _add(self, kind, name, number):
        schema, keys = SCHEMAS[number % 4], ["p", "q"][: number % 3]
        stored = ("orc", "text", "parquet")[number // 4 % 3] if kind in self.catalogs and number % 4 < 2 else "parquet"
        folder = self.folder / ("tables" if kind in self.catalogs else f"lake/{kind}") / name
        rows = pa.table({column: pa.array(map(make, range(5)), arrow) for column, (_, arrow, make) in schema.items()})
        partitions = list(itertools.product("12", repeat=len(keys)))
        source = f"{kind}.{self.database}.{name}" if kind in self.catalogs else str(folder)
        self.rows[source] = 5 * len(partitions)
        for values in partitions:
            if kind == "delta":
                columns = {key: [int(value)] * 5 for key, value in zip(keys, values, strict=True)}
                write_deltalake(
                    folder,
                    pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns),
                    mode="append",
                    partition_by=keys or None,
                )
            else:
                _write(
                    folder.joinpath(*(f"{key}={value}" for key, value in zip(keys, values, strict=True)), "part-0"),
                    rows,
                    stored,
                )
        if kind == "delta":
            DeltaTable(folder).delete("id = 0")
            self.rows[source] -= len(partitions)
        elif kind in self.catalogs:
            columns, typed = {column: form[0] for column, form in schema.items()}, dict.fromkeys(keys, "int")
            self.catalogs[kind].create(
                self.database, name, folder, columns, keys=typed, partitions=partitions if keys else (), stored=stored
            )

    def _break_three(self):
        """Gives a word of what each one's explanation must say."""
        torn, mixed, hudi = (
            self.folder / "lake/parquet/torn",
            self.folder / "lake/parquet/mixed",
            self.folder / "tables/hudi",
        )
        for path, values in (
            (torn / "a.parquet", [1]),
            (mixed / "a.parquet", [1]),
            (mixed / "b.parquet", [[1]]),
            (hudi / "a", [1]),
        ):
            _write(path, pa.table({"id": values}), "parquet")
        (torn / "a.parquet").write_bytes((torn / "a.parquet").read_bytes()[:-20])
        self.catalogs["hive"].create(self.database, "hudi", hudi, {"id": "bigint"}, parameters={"table_type": "hudi"})
        return {str(torn): "a.parquet", str(mixed): "'id'", f"hive.{self.database}.hudi": "Hudi"}


class OtherKinds:
    """One table of each further kind in an estate, all with the same ids. Those that can delete rows do."""

    def __init__(self, estate, lake, driver):
        self._folder, self._driver, database = estate.folder, driver, estate.database
        self._hive = {name: f"{database}.{name}" for name in BY_HIVE}
        for name, (kind, stored) in BY_HIVE.items():
            driver.rows(f"create {'' if kind == 'acid' else 'external'} table {self._hive[name]} (id int) {stored}")
        glue, columns = estate.catalogs["glue"], {"id": "int"}
        pattern = {"input.regex": r"id=(\d+)"}
        glue.create(database, "lines", self._folder / "tables/lines", columns, stored="regex", serde_parameters=pattern)
        glue.create(database, "linked", self._folder / "tables/linked", {"id": "bigint"}, stored="symlink")
        self._iceberg = SparkTable(lake, "old.iceberg").create("(id int) {}")
        self.kinds = {
            **{f"hive.{self._hive[name]}": kind for name, (kind, _) in BY_HIVE.items()},
            **{f"glue.{database}.{name}": "glue" for name in ("lines", "linked")},
            **{str(self._folder / "lake" / kind): kind for kind in ("orc", "avro")},
            "icelift.old.iceberg": "iceberg",
        }

    def write(self, number):
        for name, table in self._hive.items():
            self._driver.rows(f"insert into {table} values ({number}){', (0)' * (name == 'full_acid')}")
        self._driver.rows(f"delete from {self._hive['full_acid']} where id = 0")
        self._iceberg.sql(
            f"insert into {{t}} select id * {number} from range(0, 2, 1, 1)", "delete from {t} where id = 0"
        )
        rows, linked = pa.table({"id": [number]}), self._folder / f"tables/elsewhere/{number}"
        _write(self._folder / f"lake/orc/{number}.orc", rows, "orc")
        _write(linked, rows, "parquet")
        for name, content in {
            f"lake/avro/{number}.avro": avro_file({"id": "long"}, [[number]]),
            f"tables/lines/{number}": b"id=%d\n" % number,
            f"tables/linked/{number}": linked.as_uri().encode(),
        }.items():
            (self._folder / name).parent.mkdir(exist_ok=True)
            (self._folder / name).write_bytes(content)


def _write(path, rows, stored):
    path.parent.mkdir(parents=True, exist_ok=True)
    if stored == "text":
        path.write_text("".join("\x01".join(map(str, row.values())) + "\n" for row in rows.to_pylist()))
    elif stored == "orc":
        orc.write_table(rows, path)
    else:
        pq.write_table(rows, path, data_page_version="1.0")
