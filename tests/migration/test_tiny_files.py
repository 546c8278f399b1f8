"""Arrow reads many tiny files for Spark, and gives the rows that Spark's own reader would."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from icelift.readers import tiny_files


@pytest.fixture(autouse=True)
def two_are_many(monkeypatch):
    monkeypatch.setattr(tiny_files, "MANY_FILES", 2)


def rows(ids):
    return {
        "id": pa.array(ids, pa.int16()),
        "text": pa.array(["ARROW:schema" if n % 2 else None for n in ids], pa.large_string()),
        "price": pa.array([Decimal(n) for n in ids], pa.decimal128(20, 2)),
        "at": [datetime(1969, 12, 31, tzinfo=UTC) + timedelta(hours=n) for n in ids],
        "fixed": pa.array([b"\xff\x00"] * len(ids), pa.binary(2)),
    }


@pytest.mark.core
def test_it_checks_files_that_stay_and_reads_those_that_spark_sorts(lake):
    for name, ids in {"p=1/a": [1, 2], "p=1/b": [3], "p=2/a": [4], "p=2/long": range(5, 305)}.items():
        lake.write(name, rows(ids))
    for name in ("p=3/a", "p=3/b"):
        lake.write(name, {"id": pa.array([0], pa.int16())})
    assert lake.run("snapshot", target="db.kept")["verification"]["source_readers"] == ["arrow"]
    sorted_anew = lake.run("ctas", "--sort-by", "text")
    assert sorted_anew["verification"]["source_readers"] == ["spark"]
    assert "shared-reader" not in sorted_anew.codes
    assert lake.column("id") == [0, 0, *range(1, 305)]


def test_a_damaged_page_is_refused_by_its_files_name(lake):
    lake.write("a", {"id": [1]}, write_page_checksum=True, compression="none", use_dictionary=False)
    path = lake.write(
        "b",
        {"id": [0x55555555]},
        write_page_checksum=True,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
    )
    path.write_bytes(path.read_bytes().replace(b"UUUU", b"UUUV"))
    assert lake.run("ctas", "--sort-by", "id", expect=3).finding("damaged-file")["file"] == str(path)
