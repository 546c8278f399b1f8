"""Rules that imports alone cannot hold: who may ask whether a source is Delta, use Py4J, and read the report."""

import ast
import re
from pathlib import Path

import pytest

import icelift

PACKAGE = Path(icelift.__file__).parent
_PRIVATE_TO_PYSPARK = re.compile(
    r"_(jvm|jsc|jdf|jc|jrdd|j(reader|write|conf|spark)\w*|gateway|sc|origin|active\w+|collect_as_\w+)"
)
_BELOW_DATAFRAMES = {"rdd", "parallelize", "mapPartitions", "mapPartitionsWithIndex", "defaultParallelism", "jvm"}


# Its implementation; in each layer that needs them, its module and its table; and the command that is Delta's alone.
_KNOW_DELTA = (
    "sources/",
    "spark/",
    *("readers/delta_rows.py", "readers/own_reader.py"),
    *("writers/to_delta.py", "writers/own_writer.py"),
    *("switchover/write_back/to_delta.py", "switchover/write_back/own_commits.py"),
    "consumers/connectors.py",
    *("migration/uniform.py", "planning/uniform.py"),
    "consumers/sql_trees.py",  # the formats that users' SQL can name
)


def asks_for_delta(node):
    """By name, or by proxy. DELTA_UPKEEP and the like are statements in users' jobs."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name) | ast.FunctionDef(name=name):
            return re.search("(?<!time)(?<!relative)[Dd]elta", name)
        case ast.Import() | ast.ImportFrom():
            return re.search(r"icelift.*[Dd]elta|HiveSource", ast.unparse(node))
        case ast.If(test=test) | ast.IfExp(test=test) | ast.Assign(value=test) | ast.keyword(value=test):
            return any(isinstance(n, ast.Compare) and _asks_for_a_kind(n) for n in ast.walk(test))
    return isinstance(node, ast.Constant) and node.value == "delta"


def _asks_for_a_kind(comparison):
    return re.search(
        r"\b(tracked|sources\[0\]|inventory)\.(version is|kind(\.name)? (==|!=|is|in) )|\.kind\.name ",
        ast.unparse(comparison),
    )


def private_spark_names(node):
    name = node.attr if isinstance(node, ast.Attribute) else node.value if isinstance(node, ast.Constant) else None
    is_ours = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
    return isinstance(name, str) and not is_ours and _PRIVATE_TO_PYSPARK.fullmatch(name)


def py4j_or_rdds(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        return re.search(r"py4j|\bRDD\b|icelift\.spark(\.| import .*)internals", ast.unparse(node))
    return isinstance(node, ast.Attribute) and node.attr in _BELOW_DATAFRAMES


def reads_the_report(node):
    if isinstance(node, ast.ImportFrom):
        return node.module == "icelift.core.report"
    return isinstance(node, ast.Attribute) and ast.unparse(node).endswith("reporter.report")


def breaches(rule, allowed):
    modules = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    assert all(any(name.startswith(prefix) for name in modules) for prefix in allowed)
    return [
        f"{name}:{node.lineno}"
        for name, path in sorted(modules.items())
        if not name.startswith(allowed)
        for node in ast.walk(ast.parse(path.read_text()))
        if rule(node)
    ]


def test_nothing_else_asks_whether_a_source_is_delta():
    assert breaches(asks_for_delta, _KNOW_DELTA) == []


def test_the_private_names_of_pyspark_are_in_one_module():
    assert breaches(private_spark_names, ("spark/internals.py",)) == []


def test_py4j_and_rdds_stay_in_the_spark_package():
    assert breaches(py4j_or_rdds, ("spark/",)) == []


def test_only_the_edge_has_the_report():
    edge = ("__init__.py", "cli/", "mcp/", "api/", "render/", "core/errors.py", "core/reporter.py")
    write_reports_of_their_own = ("estate/impact.py", "estate/inspection.py", "aws/spark/run.py")
    assert breaches(reads_the_report, (*edge, *write_reports_of_their_own)) == []


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (asks_for_delta, "source.delta_root"),
        (asks_for_delta, "table.kind == 'delta'"),
        (asks_for_delta, "from icelift.sources.delta import read_snapshot"),
        (asks_for_delta, "by_token = tracked.version is None"),
        (asks_for_delta, "if source.kind.name != 'hive': pass"),
        (reads_the_report, "if context.reporter.report.committed: pass"),
        (reads_the_report, "from icelift.core.report import Report"),
        (private_spark_names, "frame._jdf.count()"),
        (private_spark_names, "getattr(spark, '_jsparkSession')"),
        (py4j_or_rdds, "frame.rdd.count()"),
        (py4j_or_rdds, "from py4j.protocol import Py4JError"),
        (py4j_or_rdds, "from icelift.spark import frames, internals"),
    ],
)
def test_each_rule_sees_a_breach(rule, code):
    assert any(map(rule, ast.walk(ast.parse(code))))
