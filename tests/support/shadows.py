"""A shadow migration of a table of (id, p), and a streaming pipeline that writes to it.

As a script, it runs the pipeline and sends itself SIGKILL before the sync: python -m support.shadows FOLDER TARGET
"""

import json
import os
import signal
import sys
from pathlib import Path

import icelift
from icelift.shadow import dual_write
from icelift.spark.launch import LaunchSettings, spark_session
from support.live import QUICK, Live
from support.spark_sessions import with_delta

COLUMNS = "id bigint, p int"


class LiveDelta(Live):
    def __init__(self, lake):
        super().__init__(lake)
        self.session = with_delta(lake.spark)

    def delta_sql(self, statement):
        jvm = self.session._jvm
        jvm.SparkSession.setActiveSession(self.session._jsparkSession)
        try:
            return self.session.sql(statement.replace("$t", f"delta.`{self.lake.source}`")).collect()
        finally:
            jvm.SparkSession.setActiveSession(self.lake.spark._jsparkSession)

    def put(self, p, ids):
        if not self.lake.source.exists():
            self.delta_sql(f"create table $t ({COLUMNS}) using delta partitioned by (p)")
        self.delta_sql(f"insert into $t values {', '.join(f'({value}, {p})' for value in ids)}")

    def source_rows(self, folder=None):
        return sorted(map(tuple, self.delta_sql("select id, p from $t")))


def settings(lake):
    return {"warehouse": lake.warehouse, **({"config": lake.flags[1]} if lake.flags else {})}


def start_shadow(live, *flags, **options):
    return live.start("shadow start", *QUICK, "--waits", "0s,0s,0s", *flags, **options)


def writer_for(live, **options):
    return icelift.DualWriter(
        live.target, **{"verify": "metadata", "on_failure": "raise", **options}, **settings(live.lake)
    )


def batch(live, *rows, columns="id, p"):
    values = ", ".join(f"({', '.join('null' if value is None else repr(value) for value in row)})" for row in rows)
    return live.lake.spark.sql(f"select * from values {values} as batch({columns})").coalesce(1)


def step(live, command, *flags, expect=0):
    """For the commands that may write the source."""
    report = live.lake.folder / "step.json"
    code = live.main(f"shadow {command}", "--report", report, *flags)
    result = json.loads(report.read_text())
    assert code == expect, result["error"]
    return result


def advance_to(live, *phases):
    for phase in phases:
        step(live, "advance", "--force", "--to", phase, "--yes")


def arrive(folder, *rows):
    """Rows reach the stream's input."""
    inbox = folder / "inbox"
    inbox.mkdir(exist_ok=True)
    hidden = inbox / "_arriving"
    hidden.write_text("".join(json.dumps({"id": value, "p": p}) + "\n" for value, p in rows))
    hidden.rename(inbox / f"{len(list(inbox.iterdir()))}.json")


def start_stream(spark, folder, write):
    rows = spark.readStream.schema(COLUMNS).json(str(folder / "inbox"))
    return rows.writeStream.option("checkpointLocation", str(folder / "checkpoint")).foreachBatch(write).start()


if __name__ == "__main__":
    home = Path(sys.argv[1])
    dual_write.follow = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
    config = {"config": home / "icelift.json"} if (home / "icelift.json").exists() else {}
    doomed = icelift.DualWriter(sys.argv[2], warehouse=home / "warehouse", **config)
    start_stream(spark_session(LaunchSettings()), home, doomed.append).processAllAvailable()
