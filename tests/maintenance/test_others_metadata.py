"""Looking after tables that other engines have analyzed or expired, or whose catalog shows only some snapshots."""

import json
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.typedef import Record

from icelift.catalogs.history import is_root, may_have_lost_rows, only_compacted_since, rolled_back_past
from icelift.catalogs.manifest_entries import entries_of
from icelift.catalogs.manifests import held_files
from icelift.staging.file_removal import only_files
from icelift.storage import Stores
from support.catalogs import NAME, rest_config
from support.lake import contents
from support.live import Live
from support.rest_catalog import answer, intercepting
from support.stored_metadata import HIVE_BLOB, SKETCH, analyze, by_spark, stored
from support.upkeep import EXPIRE_ALL, ROWS, age, folder_of, foreign_table, look_after, plant, steps_of

TABLE = f"{NAME}.db.t"


def showing_refs(server):
    """`server` is how it comes to leave snapshots out: when asked to, by its own config, or whatever is asked."""

    def first(request, otherwise):
        if "/config" in request.path and server == "overrides":
            return answer({"defaults": {}, "overrides": {"snapshot-loading-mode": "refs"}})
        is_load = request.method == "GET" and "/tables/" in request.path
        if not (is_load and ("snapshots=refs" in request.path or server.startswith("always"))):
            return None
        status, _, body = otherwise(request)
        if metadata := (reply := json.loads(body)).get("metadata"):
            heads = {ref["snapshot-id"] for ref in metadata["refs"].values()}
            for key in ("snapshots", "snapshot-log") if server == "always, with no log" else ("snapshots",):
                metadata[key] = [one for one in metadata[key] if one["snapshot-id"] in heads]
        return answer(reply, status)

    return first


@pytest.fixture
def served(dry_lake):
    """Makes a table whose first snapshot alone names one of its two files."""

    def served(server):
        config, front = stack.enter_context(rest_config(dry_lake.folder))
        config["catalog"][NAME] |= {"snapshot-loading-mode": "refs"} if server == "when asked" else {}
        dry_lake.configure(config)
        target = Live(dry_lake).open(TABLE)
        target.ensure_namespace()
        table = target.catalog.create_table(target.identifier, ROWS)
        table.append(pa.table({"id": [1], "p": [1]}, ROWS))
        table.overwrite(pa.table({"id": [2], "p": [1]}, ROWS))
        intercepting(front, showing_refs(server))
        return table, front

    with ExitStack() as stack:
        yield served


@pytest.mark.parametrize("server", ["when asked", "overrides", "always", "always, with no log"])
def test_clean_ups_see_the_snapshots_that_no_ref_points_at(dry_lake, served, server):
    table, _ = served(server)
    needed = contents(folder_of(table))
    age(*needed)
    plant(folder_of(table) / "data" / "orphan.parquet")

    look_after(dry_lake, "maintain", "--steps", "orphans", target=TABLE)
    assert contents(folder_of(table)) == needed

    step = steps_of(look_after(dry_lake, "maintain", "--steps", "expire", *EXPIRE_ALL, target=TABLE))["expire"]
    assert (step["before"]["snapshots"], step["after"]["snapshots"]) == (3, 1)
    assert len(list(folder_of(table).glob("data/*.parquet"))) == 1


def test_snapshots_that_cannot_be_seen_at_all_stop_a_clean_up(dry_lake, served):
    table, front = served("always")

    def elsewhere(request, otherwise):
        status, headers, body = otherwise(request)
        return status, headers, body.replace(table.metadata_location, f"{dry_lake.folder}/none.metadata.json")

    intercepting(front, elsewhere)
    age(*(before := contents(folder_of(table))))
    result = look_after(dry_lake, "maintain", "--steps", "orphans", target=TABLE, expect=3)
    assert "leaves out snapshots" in result.finding("table-unreadable")["message"]
    assert contents(folder_of(table)) == before


def test_hives_statistics_stay_until_their_snapshot_expires(dry_lake):
    table = foreign_table(dry_lake, appends=2)
    analyze(table, HIVE_BLOB, snapshot_id=table.snapshots()[0].snapshot_id)
    old, new = analyze(table, HIVE_BLOB)
    paths = [plant(Path(file["statistics-path"])) for file in (old, new)]

    steps = steps_of(look_after(dry_lake, "maintain", "--steps", "statistics,expire,orphans", *EXPIRE_ALL))

    assert "another engine's statistics" in steps["statistics"]["detail"]
    assert stored(Live(dry_lake).table())["statistics"] == [new]
    assert [path.exists() for path in paths] == [False, True]


def test_hives_statistics_of_an_earlier_snapshot_do_not_pass_for_counts(dry_lake):
    table = foreign_table(dry_lake, appends=2)
    analyze(table, HIVE_BLOB, snapshot_id=table.snapshots()[0].snapshot_id)
    result = look_after(dry_lake, "maintain", "--steps", "statistics", "--statistics-columns", "id", "--dry-run")
    assert "it has no statistics" in steps_of(result)["statistics"]["detail"]


@pytest.mark.extra
def test_a_count_of_one_column_keeps_the_others_counts(lake):
    analyze(foreign_table(lake), SKETCH, field=2)
    look_after(lake, "maintain", "--steps", "statistics", "--statistics-columns", "id")
    (file,) = lake.table().metadata.statistics
    assert sorted(blob.fields for blob in file.blob_metadata) == [[1], [2]]


def test_an_expired_parent_still_tells_where_the_history_begins(dry_lake):
    first, second, third = (one.snapshot_id for one in foreign_table(dry_lake, appends=3).snapshots())
    look_after(dry_lake, "maintain", "--steps", "expire", *EXPIRE_ALL)
    metadata = dry_lake.table().metadata
    assert not is_root(metadata.snapshot_by_id(third))
    assert [may_have_lost_rows(metadata, since) for since in (None, first, second, third)] == [True, True, False, False]
    assert not any(only_compacted_since(metadata, one) or rolled_back_past(metadata, one) for one in (first, second))


def test_a_column_that_comes_and_goes_brings_back_the_earlier_schema(dry_lake):
    foreign_table(dry_lake)
    look_after(dry_lake, "evolve", "--add", "note string")
    look_after(dry_lake, "evolve", "--drop", "note", "--yes")
    metadata = dry_lake.table().metadata
    assert (len(metadata.schemas), metadata.current_schema_id, metadata.last_column_id) == (2, 0, 3)


@pytest.mark.extra
@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_sparks_manifests_are_written_again_with_the_same_partitions(lake, codec):
    columns = pa.schema([("id", pa.int64()), ("x", pa.float64()), ("d", pa.decimal128(20, 3)), ("day", pa.date32())])
    table = foreign_table(lake, appends=0, schema=columns, properties={"write.manifest.compression-codec": codec})
    with by_spark(lake, table) as name:
        for statement in (
            *(f"alter table {name} add partition field {key}" for key in ("x", "d", "day")),
            f"insert into {name} values (1, 9.9, -128.001, date'1900-01-01'), (2, 0.1, 0, null)",
            f"alter table {name} drop partition field day",
            f"alter table {name} drop column day",
        ):
            lake.spark.sql(statement)
    metadata, stores = lake.table().metadata, Stores()
    (manifest,) = metadata.current_snapshot().manifests(stores.file_io())
    files = held_files(None, stores, metadata.current_snapshot())

    (again,) = only_files(None, stores, metadata, files, str(lake.folder))

    assert {entry.data_file.partition for entry in entries_of(again, stores.file_io())} == {
        Record(9.9, Decimal("-128.001"), -25567),
        Record(0.1, Decimal("0.000"), None),
    }
    assert again.partitions == manifest.partitions
    look_after(lake, "health")


@pytest.mark.extra
def test_a_server_that_answers_from_its_own_copy_of_a_missing_metadata_file(lake):
    with rest_config(lake.folder) as (config, front):
        lake.configure(config)
        live = Live(lake)
        live.target = TABLE
        live.put(1, [1])
        live.start()
        table = live.table()
        reply = answer({"metadata-location": table.metadata_location, "metadata": stored(table)})
        intercepting(front, lambda request, _: reply if "/tables/t?" in request.path else None)
        table.io.delete(table.metadata_location)
        for command in ("verify", "cutover"):
            assert live.run(command, expect=3).finding("table-unreadable")["file"] == table.metadata_location
