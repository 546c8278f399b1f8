import pyarrow as pa
import pytest


def test_plan_writes_nothing_and_shows_what_would_happen(dry_lake, capsys):
    safe = [dry_lake.write(f"dt=2024-01-0{day}/a", {"id": [day], "[red]note": ["x"]}) for day in (1, 2, 3)]
    unsafe = dry_lake.write("dt=2024-01-03/b", {"id": [4, 5]}, compression="brotli")
    dry_lake.put("_SUCCESS", b"")
    result = dry_lake.run("plan")
    assert not dry_lake.warehouse.exists()
    plan = result["plan"]
    assert plan["register"] == {"files": 3, "bytes": sum(path.stat().st_size for path in safe), "rows": 3}
    assert plan["rewrite"] == {"files": 1, "bytes": unsafe.stat().st_size, "rows": 2}
    assert (plan["strategy"], plan["partition_by"], plan["skip"]["files"]) == ("snapshot", ["dt"], 1)
    assert result.types == {"id": "long", "[red]note": "string", "dt": "date"}
    printed = capsys.readouterr().out
    for expected in ("[red]note", "unportable-codec", "borrowed-files", f"snapshot, because {plan['reason']}"):
        assert expected in printed


@pytest.mark.parametrize(
    ("codec", "flags", "strategy", "reason"),
    [
        ("snappy", [], "snapshot", "every file is safe"),
        ("snappy", ["--partition-filter", "p=1"], "add-files", "a few partitions"),
        ("snappy", ["--sort-by", "id"], "ctas", "--sort-by"),
        ("snappy", ["--strategy", "ctas"], "ctas", "asked for"),
        ("brotli", [], "ctas", "100% of the bytes"),
        ("brotli", ["--max-rewrite", "1"], "ctas", "--max-rewrite"),
    ],
)
def test_the_strategy_that_plan_picks(dry_lake, codec, flags, strategy, reason):
    dry_lake.write("p=1/a", {"id": [1]}, compression=codec)
    result = dry_lake.run("plan", *flags, target=None)
    assert result["plan"]["strategy"] == strategy
    assert reason in result["plan"]["reason"]
    assert ("unportable-codec" in result.codes) == (codec == "brotli")


def test_a_file_without_rows_does_not_widen_a_type(dry_lake):
    dry_lake.write("a", {"id": pa.array([], pa.string()), "only_here": pa.array([], pa.date32())})
    dry_lake.write("b", {"id": [1]})
    assert dry_lake.run("plan").types == {"id": "long", "only_here": "date"}


def test_bucket_and_truncate_register_only_what_bounds_prove(dry_lake):
    dry_lake.write("one-value", {"id": [7, 7], "s": ["abc", "abd"]})
    dry_lake.write("two-values", {"id": [7, 8], "s": ["abc", "abd"]})
    dry_lake.write("two-prefixes", {"id": [7, 7], "s": ["abc", "acd"]})
    dry_lake.write("no-statistics", {"id": [7], "s": ["abc"]}, write_statistics=False)
    assert dry_lake.run("plan", "--strategy", "snapshot", "--partition-by", "bucket(1, id), truncate(2, s)").split == (
        1,
        3,
    )


def test_control_characters_in_names_do_not_reach_the_terminal(dry_lake, capsys):
    dry_lake.write("a", {"\x1b[2Jid": [1]})
    dry_lake.run("plan")
    assert "\\x1b[2Jid" in capsys.readouterr().out


def test_an_accent_matches_however_it_is_composed(dry_lake):
    dry_lake.write("a", {"caf\u00e9": [1]})
    assert dry_lake.run("plan", "--schema", "CAFE\u0301 long", "--partition-by", "caf\u00e9").split == (1, 0)
