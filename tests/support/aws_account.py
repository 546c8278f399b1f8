"""A user's account: Glue and S3 on moto behind a recording proxy, and a stand-in for S3 Tables."""

import json
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from support.catalogs import s3_storage
from support.hive_tables import GlueTables
from support.s3_tables import S3Tables, request_for
from support.servers.proxy import proxy


class Account:
    """`name` is that of its Glue database and of its bucket."""

    def __init__(self, lake, moto, name, front, control):
        self.lake, self.moto, self.name, self.front, self.control = lake, moto, name, front, control
        self.glue, self.s3_tables = GlueTables(moto), S3Tables()
        self.source, self.request = f"glue.{name}.t", lake.folder / "request.json"
        control.intercept = self.s3_tables
        moto.s3.create_bucket(Bucket=name)
        glue = {"type": "glue", "glue.endpoint": front.endpoint, "warehouse": f"s3://{name}/warehouse"}
        self.config = {
            "catalog": {"glue": glue},
            "storage": s3_storage(front),
            "aws": {"s3tables.endpoint": control.endpoint, "s3tables.max-retries": 2, "sts.endpoint": moto.endpoint},
        }
        lake.configure(self.config)
        self.ask()

    def ask(self, **changes):
        self.request.write_text(json.dumps(request_for(self.name, **{"reports": self.name} | changes)))

    def put(self, key, data, **options):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(data), sink, data_page_version="1.0")
        self.moto.s3.put_object(Bucket=self.name, Key=key, Body=sink.getvalue().to_pybytes(), **options)

    def table(self, name="t", **options):
        """With the ids 1 and 2, each in the partition of that number."""
        for number in (1, 2):
            self.put(f"{name}/p={number}/a.parquet", {"id": [number]})
        usual = {"location": f"s3://{self.name}/{name}", "keys": {"p": "int"}, "partitions": ["1", "2"]}
        self.glue.create(self.name, name, columns={"id": "bigint"}, **usual | options)

    def migration(self, step, *flags, **options):
        options = {"source": False, "target": None} | options
        return self.lake.run(f"aws migration {step}", "--request", self.request, *flags, **options)


@contextmanager
def aws_account(lake, moto, name):
    with proxy(moto.endpoint) as front, proxy("http://127.0.0.1:9") as control:
        yield Account(lake, moto, name, front, control)
