"""What the docs of a release show keeps working. None of this starts Spark."""

import json
import re

import pytest

import icelift
from compatibility.surface import PARTS, command_line, golden, required_flags

FLAGS = {}
for fact in golden("commands"):
    if taken := re.fullmatch(r"(.+): takes (\S+)", fact):
        FLAGS.setdefault(taken[1], []).append(taken[2])
SWITCHES = {
    *("--allow-changes", "--delete-source", "--discard-changes", "--dry-run", "--follow", "--force", "--give-up"),
    *("--missing-files", "--orphans", "--quick", "--repair", "--require-kms", "--rewrite", "--rewrite-all", "--skill"),
    *("--strict-schema", "--verbose", "--yes"),
}


@pytest.mark.parametrize("part", PARTS)
def test_no_released_fact_has_gone_or_changed(part):
    assert golden(part)
    assert sorted(set(golden(part)) - set(PARTS[part]())) == []


@pytest.mark.parametrize("command", FLAGS)
def test_the_parser_takes_every_released_flag(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where --report writes
    flags = [word for flag in FLAGS[command] if flag != "--help" for word in (flag, "true")]
    code, printed = command_line(*command.split(), *flags, "--no-such-flag")
    assert code == 2
    assert re.search("No such option:? '?--no-such-flag", printed)


@pytest.mark.parametrize("command", sorted(FLAGS.keys() - {"mcp"}))
@pytest.mark.parametrize("value", [[], ["true"], ["false"]], ids=["alone", "true", "false"])
def test_a_switch_stands_alone_or_takes_true_or_false(command, value, tmp_path):
    """A config that is missing ends the command once its flags have been read."""
    required = [word for flag in required_flags(command) for word in (flag, "x")]
    switches = [word for flag in sorted(SWITCHES.intersection(FLAGS[command])) for word in (flag, *value)]
    code, printed = command_line(*command.split(), *required, *switches, "--config", str(tmp_path / "missing.yaml"))
    assert code == 2
    assert "cannot read" in printed.splitlines()[-1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--sort-by", "a, b desc", "--drop", "c,d"],
        ["--sort-by", "a", "--sort-by", "b desc", "--drop", "c", "--drop", "d"],
        ["--sort-by=a,b desc", "--drop=C", "--drop=D"],
    ],
)
def test_a_list_takes_commas_or_the_flag_again(dry_lake, flags):
    dry_lake.write("a.parquet", {name: [1] for name in "abcd"})
    result = dry_lake.run("plan", *flags)
    assert list(result.types) == ["a", "b"]
    assert [term.split()[0] for term in result["plan"]["sort_by"]] == ["a", "b"]


def test_python_takes_the_text_of_a_flag(dry_lake):
    dry_lake.write("a.parquet", {"id": [1], "ts": [2], "tmp": [3]})
    text = {"rename": "ts=at", "drop": "tmp", "cast": "id string", "properties": "a=b", "max_rewrite": "1GB"}
    report = icelift.plan(dry_lake.source, "db.t", strategy="ctas", warehouse=dry_lake.warehouse, **text)
    assert [(column.name, column.type) for column in report.plan.schema] == [("id", "string"), ("at", "long")]


def test_an_estate_file_with_every_released_key_is_read(dry_lake):
    dry_lake.write("a.parquet", {"id": [1]})
    keys = {fact.removeprefix("defaults.") for fact in golden("estate") if re.fullmatch(r"defaults\.\S+", fact)}
    choices = dict(re.findall(r"^defaults\.(\S+) can be ([a-z]\S*)$", "\n".join(golden("estate")[::-1]), re.MULTILINE))
    settings = choices | {
        **dict.fromkeys(("partition-by", "drop", "key"), "id"),
        **dict.fromkeys(("max-pause", "retention", "settle"), "5m"),
        **dict.fromkeys(("batch-size", "max-rewrite", "target-file-size"), "1GB"),
        **dict.fromkeys(("pause-command", "resume-command", "skip"), "true"),
        "target": "db.t",
        "view": "c.db.v",
        "trino-view": "c.db.w",
        "location": "t",
        "suite": "suite.json",
        "cast": "id long",
        "partition-types": "p int",
        "rename": "a=b",
        "compute": ["c = 1"],
        "schema": "id long",
        "exclude": ["*_tmp"],
        "exclude-files": ["*.csv"],
        "partition-filter": "p=1",
        "properties": {"a": "b"},
        "check": ["select 1 from {table}"],
        "samples": 0,
        "source-timezone": "UTC",
        "waits": ["1d", "1d", "1d"],
        "wave": "pilot",
        "workload": ["logs"],
        "trino-catalogs": ["hive"],
        "int96": "rewrite",
    }
    orders = [{"sort-by": ["id"]}, {"z-order-by": ["id"]}]  # which rule each other out
    assert keys == {*settings, "sort-by", "z-order-by"}
    tables = [{"source": f"{dry_lake.source}{number}", **order} for number, order in enumerate(orders)]
    top = {"version": 1, "parallel": 2, "max-failures": 0, "waves": ["pilot"]}
    (estate := dry_lake.folder / "estate.json").write_text(json.dumps({**top, "defaults": settings, "tables": tables}))
    result = dry_lake.run("run", "--estate", estate, source=False, target=None)
    assert [table["status"] for table in result["estate"]] == ["excluded", "excluded"]
