"""Rules over the source that imports alone cannot hold: where PySpark's private names may stand."""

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


def private_spark_names(node):
    name = node.attr if isinstance(node, ast.Attribute) else node.value if isinstance(node, ast.Constant) else None
    is_ours = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
    return isinstance(name, str) and not is_ours and _PRIVATE_TO_PYSPARK.fullmatch(name)


def py4j_or_rdds(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        return re.search(r"py4j|\bRDD\b|icelift\.spark(\.| import .*)internals", ast.unparse(node))
    return isinstance(node, ast.Attribute) and node.attr in _BELOW_DATAFRAMES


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


def test_the_private_names_of_pyspark_are_in_one_module():
    assert breaches(private_spark_names, ("spark/internals.py", "api/batches.py")) == []


def test_py4j_and_rdds_stay_in_the_spark_package():
    assert breaches(py4j_or_rdds, ("spark/",)) == []


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (private_spark_names, "frame._jdf.count()"),
        (private_spark_names, "getattr(spark, '_jsparkSession')"),
        (py4j_or_rdds, "frame.rdd.count()"),
        (py4j_or_rdds, "from py4j.protocol import Py4JError"),
        (py4j_or_rdds, "from icelift.spark import frames, internals"),
    ],
)
def test_each_rule_sees_a_breach(rule, code):
    assert any(map(rule, ast.walk(ast.parse(code))))
