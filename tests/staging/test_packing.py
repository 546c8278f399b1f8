"""How files are shared out among rewrite tasks, and entries among manifests."""

from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icelift.core.type_syntax import parse_schema
from icelift.core.units import GB, MB
from icelift.readers.source_rows import SourceRows
from icelift.staging.direct_conversion import can_write
from icelift.staging.direct_copy import tasks_for
from icelift.staging.direct_writer import settings_of
from icelift.staging.manifest_groups import even_groups


def packs_of(files, file_bytes=512 * MB, cores=2):
    rows = [{"path": str(n), "size": size, "partitions": [[key]]} for n, (size, key) in enumerate(files)]
    packs = {}
    for task in tasks_for(pa.Table.from_pylist(rows), file_bytes, cores):
        numbers = task["pack"].unique().to_pylist()
        assert not packs.keys() & set(numbers)
        packs |= {number: [row for row in task.to_pylist() if row["pack"] == number] for number in numbers}
    return list(packs.values())


@given(st.lists(st.integers(1, 1000), min_size=1), st.integers(1, 3000))
def test_groups_are_numbered_without_gaps_and_stay_near_the_target(sizes, target):
    numbers = even_groups(sizes, target)
    assert numbers == sorted(numbers)
    assert set(numbers) == set(range(numbers[-1] + 1))
    totals = Counter()
    for number, size in zip(numbers, sizes, strict=True):
        totals[number] += size
    assert max(totals.values()) <= 1.5 * target + max(sizes) + 1


@given(st.lists(st.tuples(st.integers(1, 3 * GB), st.sampled_from(["a", "b", None])), min_size=1, max_size=30))
def test_every_share_of_every_file_is_in_one_pack_of_one_partition(files):
    packs = packs_of(files)
    assert all(len({row["partitions"][0][0] for row in pack}) == 1 for pack in packs)
    shares = Counter((row["path"], row["share"]) for pack in packs for row in pack)
    wanted = {(row["path"], share) for pack in packs for row in pack for share in range(row["shares"])}
    assert shares == Counter(wanted)
    assert len({path for path, _ in shares}) == len(files)


def test_small_files_are_packed_to_the_target_and_a_large_one_is_split():
    assert [len(pack) for pack in packs_of([(MB, "a")] * 2048)] == [512] * 4
    assert sorted(row["share"] for (row,) in packs_of([(2 * GB, "a")])) == [0, 1, 2, 3]


def test_a_table_of_one_file_size_still_uses_every_core_unless_it_is_tiny():
    assert len(packs_of([(MB, "a")] * 400, cores=4)) == 4
    assert len(packs_of([(MB, "a")] * 20, cores=4)) == 1


@pytest.mark.parametrize(
    "properties",
    [
        {"write.parquet.bloom-filter-enabled.column.id": "true"},
        {"write.parquet.compression-codec": "lz4"},
        {"write.location-provider.impl": "com.example.Places"},
        {"write.target-file-size-bytes": "large"},
    ],
)
def test_what_only_icebergs_writer_does_is_left_to_it(properties):
    assert settings_of({"write.parquet.compression-codec": "zstd"})
    assert settings_of({"write.parquet.compression-codec": "zstd"} | properties) is None


def test_names_that_iceberg_stores_alike_are_left_to_its_writer():
    assert can_write(parse_schema("`a b` int, s struct<a_x20b int>"))
    assert not can_write(parse_schema("`a b` int, a_x20b int"))


@pytest.mark.parametrize(("lowest", "registered"), [(-(2**31), 0), (-10, 1)])
def test_a_partition_value_outside_its_type_is_not_taken_from_a_footer(dry_lake, lowest, registered):
    dry_lake.write("a", {"n": pa.array([lowest], pa.int32())})
    assert dry_lake.run("plan", "--strategy", "add-files", "--partition-by", "truncate(10, n)").split[0] == registered


def test_footers_that_agree_with_their_folder_spare_the_plan_a_scan(dry_lake, monkeypatch):
    monkeypatch.setattr(SourceRows, "flaws", lambda *_: pytest.fail("the files were scanned"))
    dry_lake.write("p=1/a", {"p": pa.array([1, 1], pa.int32())})
    assert dry_lake.run("plan", "--strategy", "ctas").split == (0, 1)
