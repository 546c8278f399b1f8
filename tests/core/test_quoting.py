"""Names that mean something to a shell, to SQL or to a terminal."""

import asyncio
import json
import logging
import re
import subprocess
import sys

import pytest
import yaml

import icelift
from icelift.core.globs import Globs, exclude_flag, split_globs
from icelift.core.partition_filter import Condition, parse_filter
from icelift.core.quoting import shell_line, sql_string
from icelift.core.remedies import filter_flag, flag
from icelift.mcp.server import build_server

CONTROLS = "\x1b[2J\r\x9b\u202e\u2066\x07"
NAMES = [
    *("p=$(touch run)", "`touch run`", "it's; touch run", 'a "b"  c ', "a\\", "!!", "*", "a,b{c}", "\u00e9\u00a0"),
    *("a\nb", f"'$(touch run)'\\{CONTROLS}"),
]
RAW = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def pasted(line, folder, shell="bash"):
    """The arguments that a command would get."""
    done = subprocess.run([shell, "-c", f"printf '%s\\0' {line}"], cwd=folder, capture_output=True, check=True)
    assert not (folder / "run").exists()
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", NAMES)
def test_a_shell_passes_a_suggested_value_on_as_it_is(name, tmp_path):
    line = " ".join((flag("--drop", name), shell_line([name]), exclude_flag(f"/t/{name}"), filter_flag("a b", name)))
    _, dropped, word, _, excluded, _, condition = pasted(line, tmp_path)
    assert not RAW.search(line)
    assert dropped == word == name
    globs = Globs.below("/t", split_globs(excluded))
    assert (globs.match(f"/t/{name}"), globs.match("/t/other")) == (True, False)
    assert parse_filter(condition) == (Condition("a b", "in", (name,)),)
    assert len(pasted(line, tmp_path, "sh")) == 7


@pytest.mark.extra
def test_spark_reads_a_suggested_value_as_it_is(spark):
    values = [*NAMES, "${env:HOME}"]
    assert list(spark.sql(f"select {', '.join(map(sql_string, values))}").collect()[0]) == values


def test_a_flag_is_printed_whole_on_one_line(dry_lake, capsys):
    name = f"$(touch run)  {'and so on ' * 14}"
    dry_lake.write(f"{name}=01/a.parquet", {"id": [1]})
    dry_lake.run("plan")
    [printed] = re.findall(r"--partition-types '.*'", capsys.readouterr().out)
    assert dry_lake.run("plan", *pasted(printed, dry_lake.folder)).types[name] == "int"


def test_a_suggested_path_is_not_shortened(dry_lake, capsys):
    for name in ("a", "b"):
        dry_lake.put(f"{name}.parquet", b"PAR1 and no more")
    dry_lake.write("c.parquet", {"id": [1]})
    dry_lake.run("plan", expect=3)
    excluded = re.findall(r"--exclude (\S+)", "".join(capsys.readouterr()))
    assert excluded
    assert all(path.startswith(str(dry_lake.source)) for path in excluded)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_no_control_character_of_a_name_is_printed(dry_lake, capfd, monkeypatch, is_terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    lake, out = dry_lake, dry_lake.folder / "out"
    lake.write(f"t{CONTROLS}/k{CONTROLS}=v{CONTROLS}/a.parquet", {f"c{CONTROLS}": [1]})
    lake.put(f"u{CONTROLS}/f{CONTROLS}.parquet", b"PAR1 and no more")
    assessed = lake.run("assess", "--out", out, "--html", out / "page.html", target=None)
    written = (lake.folder / "report.json").read_text() + (out / "page.html").read_text()
    lake.run("plan", source=lake.source / f"t{CONTROLS}")
    lake.run("plan", "--verbose", source=lake.source / f"u{CONTROLS}", expect=3)
    lake.run("status", "--estate", assessed["assessment"]["estate_file"], source=False, target=None)
    lake.run("plan", f"--{CONTROLS}", expect=2)
    printed = "".join(capfd.readouterr())
    if is_terminal:  # where colours and the progress bar have codes of their own
        printed = re.sub(r"\r|\x1b\[([0-9;]*m|\?25[hl]|2K|1A)", "", printed)
    assert not RAW.search(printed + written)
    assert r"t\x1b[2J\r\x9b\u202e" in printed
    with open(assessed["assessment"]["estate_file"]) as estate:
        sources = {table["source"] for table in yaml.safe_load(estate)["tables"]}
    assert sources == {table["source"] for table in assessed["assessment"]["tables"]}


@pytest.mark.extra
def test_nor_does_the_log_of_a_jvm_that_icelift_starts():
    script = (
        "import sys, time; from icelift.spark.launch import LaunchSettings, spark_session;"
        "spark_session(LaunchSettings(verbose=True))._jvm.System.err.println(sys.argv[1]); time.sleep(1)"
    )
    done = subprocess.run([sys.executable, "-c", script, "at \x1b[2J\r."], capture_output=True, check=True)
    assert rb"at \x1b[2J\r." in done.stderr


def test_nor_does_the_text_of_an_mcp_reply_hold_one(dry_lake):
    dry_lake.write("a.parquet", {CONTROLS: [1]})
    server = build_server({"warehouse": dry_lake.warehouse}, allows_changes=False)
    [content] = asyncio.run(server.call_tool("plan", {"source": str(dry_lake.source)})).content
    assert not RAW.search(content.text)
    assert json.loads(content.text)["plan"]["schema"][0]["name"] == CONTROLS


def test_nor_does_an_exception_or_a_log_line_hold_one(tmp_path, caplog):
    with pytest.raises(icelift.UsageError) as raised:
        icelift.plan(tmp_path / CONTROLS)
    for logger in ("icelift", "pyiceberg.io", "the.callers.own"):
        logging.getLogger(logger).warning("at %s", CONTROLS)
    assert not RAW.search(str(raised.value))
    assert [bool(RAW.search(message)) for message in caplog.messages] == [False, False, True]
