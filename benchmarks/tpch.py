"""Migrate TPC-H lineitem with add-files and with ctas, and check that DuckDB gives the source's answer to Q1."""

import argparse
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

import icelift
from harness import start_spark

# TPC-H query 1, the pricing summary report, with its validation parameter of 90 days.
Q1 = """
    SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
           sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
           avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
    FROM {relation}(?) WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL 90 DAY GROUP BY 1, 2 ORDER BY 1, 2
"""


def generate_lineitem(folder: Path, scale: float, parts: int) -> Path:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    flags = [f"--scale-factor={scale}", "--tables=lineitem", f"--parts={parts}", f"--output-dir={folder}"]
    subprocess.run([generator, "parquet", *flags], check=True, capture_output=True)
    return folder / "lineitem"


def without_arrow_schema(source: Path, folder: Path) -> Path:
    """The generator marks its text as Arrow string views, which icelift rewrites. This copy is safe in place."""
    folder.mkdir()
    for path in source.iterdir():
        pq.write_table(pq.read_table(path), folder / path.name, store_schema=False, data_page_version="1.0")
    return folder


def answer(relation: str, location: str) -> list[Any]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for extension in ("avro", "iceberg"):
            (binary,) = Path(str(files(f"duckdb_extension_{extension}"))).rglob("*.duckdb_extension")
            connection.load_extension(str(binary))
        return connection.execute(Q1.format(relation=relation), [location]).fetchall()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        start_spark(folder)
        source = generate_lineitem(folder, scale, parts=4)
        expected, warehouse = answer("read_parquet", f"{source}/*.parquet"), folder / "warehouse"
        reports = [
            icelift.add_files(source, "tpch.as_generated", warehouse=warehouse),
            icelift.add_files(without_arrow_schema(source, folder / "plain"), "tpch.in_place", warehouse=warehouse),
            icelift.ctas(
                source, "tpch.copy", warehouse=warehouse, partition_by="year(l_shipdate)", sort_by="l_shipdate"
            ),
        ]
        same = [answer("iceberg_scan", str(report.metadata_location)) == expected for report in reports]
    for report, equal in zip(reports, same, strict=True):
        stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in report.seconds.items())
        rows = report.verification.rows_compared if report.verification else 0
        verdict = "the same" if equal else "DIFFERENT"
        split = f"{report.plan.register.files} registered, {report.plan.rewrite.files} rewritten" if report.plan else ""
        print(f"{report.command} {report.target}: {split}; {rows:,} rows verified; Q1 is {verdict}")
        print(f"  {sum(report.seconds.values()):.1f} s: {stages}")
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
