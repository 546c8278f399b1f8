"""The benchmarks' sources, all made from TPC-H lineitem. Each is built once, in a process of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS_PER_FILE = 25
_AS_MOST_WRITERS = {"data_page_version": "1.0", "store_schema": False}  # Snappy, too


@dataclass(frozen=True)
class Data:
    root: Path

    def lineitem(self, scale: float = 1) -> Path:
        """As the generator writes it."""
        return self._built(_generate, scale) / "lineitem"

    def by_month(self, scale: float = 1) -> Path:
        """A file in a folder for each of the 84 months of `l_shipdate`."""
        return self._built(_by_month, self.lineitem(scale), name=scale)

    def small_files(self, files: int, partitions: int, rows: int = ROWS_PER_FILE) -> Path:
        """The files hold their folder's `part` too, without which PyIceberg cannot place them."""
        return self._built(_small_files, self.lineitem(), files, partitions, rows, name=(files, partitions, rows))

    def linked(self, files: int) -> Path:
        """Hard links to 20,000 small files, and a partition for every ten."""
        return self._built(_linked, self.small_files(20_000, 500), files // 20_000, name=files)

    def small_tables(self, tables: int) -> Path:
        """A folder for each, with three partitions of one small file."""
        return self._built(_small_tables, self.small_files(20_000, 500), tables, name=tables)

    def wide(self) -> Path:
        return self._built(_wide, self.lineitem(), name=1)

    def one_large_file(self) -> Path:
        return self._built(_large_file, self.lineitem(), name=1)

    def skewed(self) -> Path:
        """Nine in ten rows have a `tenant` of 0."""
        return self._built(_skewed, self.lineitem(), name=1)

    def _built(self, build: Callable[..., None], *arguments: Any, name: object = None) -> Path:
        label = "-".join(filter(str.isalnum, str(name or arguments).translate(str.maketrans("(),.", "   p")).split()))
        folder = self.root / f"{build.__name__.strip('_')}-{label}"
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            with get_context("spawn").Pool(1) as pool:  # so that it does not count as the driver's memory
                pool.apply(build, (partial, *arguments))
            partial.rename(folder)
        return folder


def _generate(folder: Path, scale: float) -> None:
    flags = [f"--scale-factor={scale}", "--tables=lineitem", "--parts=4", f"--output-dir={folder}"]
    subprocess.run([Path(sys.executable).with_name("tpchgen-cli"), "parquet", *flags], check=True, capture_output=True)


def _rows(lineitem: Path) -> pa.Table:
    rows = pq.read_table(lineitem)
    plain = [(f.name, pa.string() if pa.types.is_string_view(f.type) else f.type) for f in rows.schema]
    return rows.cast(pa.schema(plain))


def _write(rows: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path, **_AS_MOST_WRITERS)


def _by_month(folder: Path, lineitem: Path) -> None:
    rows = _rows(lineitem)
    months = pc.add(pc.multiply(pc.year(rows["l_shipdate"]), 100), pc.month(rows["l_shipdate"]))
    for month in months.unique().to_pylist():
        _write(rows.filter(pc.equal(months, month)), folder / f"ship_month={month}" / "0.parquet")


def _small_files(folder: Path, lineitem: Path, files: int, partitions: int, each: int) -> None:
    rows = _rows(lineitem).slice(0, files * each).combine_chunks()
    for number in range(files):
        part = pa.repeat(pa.scalar(number % partitions, pa.int32()), each)
        piece = rows.slice(number * each, each).append_column("part", part)
        _write(piece, folder / f"part={number % partitions}" / f"{number:06}.parquet")


def _linked(folder: Path, small_files: Path, copies: int) -> None:
    """The links to one file lie far apart, or their entries would compress to nothing."""
    for copy, partition in product(range(copies), list(small_files.iterdir())):
        for number, path in enumerate(sorted(partition.iterdir())):
            (place := folder / f"copy={copy}" / partition.name / f"shelf={number // 10}").mkdir(
                parents=True, exist_ok=True
            )
            os.link(path, place / path.name)


def _small_tables(folder: Path, small_files: Path, tables: int) -> None:
    partitions = [sorted((small_files / f"part={number}").iterdir()) for number in range(500)]
    for table, number in product(range(tables), range(3)):
        path = partitions[(3 * table + number) % 500][(3 * table + number) // 500]
        (place := folder / f"t{table}" / path.parent.name).mkdir(parents=True)
        os.link(path, place / path.name)


def _wide(folder: Path, lineitem: Path) -> None:
    rows, length = _rows(lineitem), 50_000
    for part in range(4):
        columns = {
            f"{rows.column_names[index % 16]}_{index}": rows.column(index % 16).slice(index * 5000 + part, length)
            for index in range(1000)
        }
        _write(pa.table(columns), folder / f"part={part}" / "0.parquet")


def _large_file(folder: Path, lineitem: Path) -> None:
    rows, path = _rows(lineitem), folder / "0.parquet"
    with pa.OSFile(str(path), "w") as sink, pq.ParquetWriter(sink, rows.schema, **_AS_MOST_WRITERS) as writer:
        while sink.tell() < 2 * 1024**3:
            writer.write_table(rows, rows.num_rows)


def _skewed(folder: Path, lineitem: Path) -> None:
    rows = _rows(lineitem)
    tenant = pc.if_else(pc.less(pc.bit_wise_and(rows["l_partkey"], 1023), 922), 0, rows["l_linenumber"])
    rows = rows.append_column("tenant", tenant.cast(pa.int32()))
    for copy in range(3):
        _write(rows, folder / f"{copy}.parquet")
