import json

import pytest

from icelift.core.errors import RefusedError, UsageError
from icelift.core.partition_filter import parse_filter
from icelift.core.progress import Silent
from icelift.sources.file_folder import list_folder
from icelift.sources.folder_values import infer_column, parse_folder_name
from icelift.storage import Stores


def listing(root, *names, condition=""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"" if "empty" in name else b"data")
    return list_folder(Stores(), str(root), parse_filter(condition), Silent())


def names(inventory):
    return [path.removeprefix(f"{inventory.root}/") for path in inventory.files["path"].to_pylist()]


def test_what_is_skipped_and_what_is_data(tmp_path):
    data = ["_key=1/a", "_key=1/sub/deeper/b"]
    skipped = ["_SUCCESS", "_key=1/.a.crc", "_key=1/_a=b", "_temporary/0/a", ".staging=1/a", "_key=1_$folder$", "empty"]
    inventory = listing(tmp_path / "_above" / ".hidden=1", *data, *skipped)
    assert names(inventory) == data
    assert inventory.skipped.files == len(skipped)
    assert {f.code: f.count for f in inventory.findings} == {
        "hidden-file": 6,
        "empty-file": 1,
        "subfolder": 1,
        "unfinished-job": 1,
    }
    assert [column.name for column in inventory.partition_columns] == ["_key"]


@pytest.mark.parametrize(
    ("left", "sign"),
    [
        ("_temporary/0/", "_temporary"),
        ("p=1/_temporary/0/_temporary/attempt_1/a", "p=1/_temporary"),
        (".spark-staging-5f1c/p=1/a", ".spark-staging-5f1c"),
        ("p=1/.hive-staging_hive_2024-01-01_1/-ext-10000/a", "p=1/.hive-staging_hive_2024-01-01_1"),
        ("__magic_job-1/tasks/empty", "__magic_job-1"),
        ("_impala_insert_staging/4f_1/a", "_impala_insert_staging"),
        ("_impala_insert_staging/", None),
        ("p=_temporary/a", None),
        ("_temporary_notes/a", None),
    ],
)
def test_the_signs_of_a_job_at_work(tmp_path, left, sign):
    root = tmp_path / "_temporary" / "t"
    (root / left.rpartition("/")[0]).mkdir(parents=True)
    findings = listing(root, "p=1/a", *([] if left.endswith("/") else [left])).findings
    assert [one.file for one in findings if one.code == "unfinished-job"] == ([str(root / sign)] if sign else [])


@pytest.mark.parametrize(
    ("folder", "parsed"),
    [
        ("k=a%2Fb", ("k", "a/b")),
        ("k=a%2520b", ("k", "a%20b")),
        ("k=a+b", ("k", "a+b")),
        ("k=50%", ("k", "50%")),
        ("k=Z%C3%BCrich", ("k", "Zürich")),
        ("k=x=y", ("k", "x=y")),
        ("a%3Ab=null", ("a:b", "null")),
        ("k=__HIVE_DEFAULT_PARTITION__", ("k", None)),
        ("k=", ("k", "")),
        ("=v", None),
        ("plain", None),
    ],
)
def test_folder_names(folder, parsed):
    assert parse_folder_name(folder) == parsed


@pytest.mark.parametrize(
    ("texts", "kind", "advised"),
    [
        (["1", "-5", "0"], "int", None),
        (["1", "2147483648"], "long", None),
        (["2024-02-29", "0001-01-01"], "date", None),
        (["02134", "94110"], "string", "int"),
        (["+1"], "string", "int"),
        (["-0"], "string", "int"),
        (["1.50"], "string", "double"),
        (["true"], "string", "boolean"),
        (["2024-01-01 10:00:00"], "string", "timestamp"),
        (["2023-02-29"], "string", None),
        (["1_000", "١٢"], "string", None),
        ([], "string", None),
    ],
)
def test_a_key_is_typed_only_if_its_values_print_back(texts, kind, advised):
    column, finding = infer_column("k", texts)
    assert column.kind == kind
    assert finding.message.endswith(f'--partition-types "k {advised}".') if advised else finding is None


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("m=9", ["m=9/r=a b"]),
        ("M >= 9 AND r != 'x'", ["m=9/r=a b"]),
        ("m in (10, 01)", ["m=01/r=x", "m=10/r=x"]),
        ("m=9/r=a b", ["m=9/r=a b"]),
        ("r = x, m not in (01)", ["m=10/r=x"]),
        ("m is null", ["m=__HIVE_DEFAULT_PARTITION__/r=x"]),
        ("m=1 and r=x", []),
    ],
)
def test_partition_filters(tmp_path, condition, expected):
    folders = ["m=01/r=x", "m=10/r=x", "m=9/r=a b", "m=__HIVE_DEFAULT_PARTITION__/r=x"]
    inventory = listing(tmp_path, *(f"{folder}/f" for folder in folders), condition=condition)
    assert names(inventory) == [f"{folder}/f" for folder in expected]
    assert inventory.partition_columns[0].kind == "string", "folders that were left out still decide the type"


def test_a_filter_does_not_enter_other_partitions(tmp_path):
    (tmp_path / "p=2").mkdir()
    (tmp_path / "p=2/loop").symlink_to(tmp_path)
    assert names(listing(tmp_path, "p=1/f", condition="p=1")) == ["p=1/f"]
    with pytest.raises(RefusedError, match="symbolic link"):
        listing(tmp_path)


@pytest.mark.parametrize(("condition", "complaint"), [("q=1", "no partition key 'q'"), ("p=1 or p=2", "key in")])
def test_filters_that_cannot_be_meant(tmp_path, condition, complaint):
    with pytest.raises(UsageError, match=complaint):
        listing(tmp_path, "p=1/f", condition=condition)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("sub/_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("k=1/K=2/f", "two values"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_folders_that_must_not_be_read_as_plain_parquet(tmp_path, name, complaint):
    with pytest.raises(RefusedError, match=complaint):
        listing(tmp_path, name)


def test_a_streaming_sinks_uncommitted_files_are_left_out(tmp_path):
    log = tmp_path / "_spark_metadata"
    log.mkdir()
    for batch, files in {"0": ["expired"], "1.compact": ["a b"], "2": ["c"]}.items():
        entries = (json.dumps({"path": f"file:///moved/{name.replace(' ', '%20')}"}) for name in files)
        (log / batch).write_text("\n".join(("v1", *entries)))
    inventory = listing(tmp_path, "a b", "c", "expired", "failed-attempt")
    assert names(inventory) == ["a b", "c"]
    assert next(f.count for f in inventory.findings if f.code == "uncommitted-file") == 2


def test_dates_are_ordered_only_in_one_form(tmp_path):
    files = ["dt=2024-01-05/f", "dt=2024-03-05/f"]
    assert names(listing(tmp_path, *files, condition="dt < date '2024-02-01'")) == files[:1]
    for limit in ("2024-2-1", "20240201"):
        with pytest.raises(UsageError, match="cannot order"):
            listing(tmp_path, condition=f"dt <= {limit}")


def test_a_link_that_would_list_a_file_twice(tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "_store")
    assert names(listing(tmp_path, "_store/f")) == ["latest/f"]
    (tmp_path / "again").symlink_to(tmp_path / "2024")
    with pytest.raises(RefusedError, match="twice"):
        listing(tmp_path, "2024/f")
