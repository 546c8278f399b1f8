"""What only `catalogs` and `metastore` may know, held over the source. Import-linter keeps their clients inside."""

import ast
import re
from pathlib import Path

import pyiceberg
import pytest

import icelift

ROOT = Path(icelift.__file__).parent
KNOW_KINDS = ("catalogs/", "metastore/", "aws/")  # the subject of the last is AWS's own services
ONLY_OF_CATALOGS = {"glue", "rest", "s3tables"}  # "hive" is a kind of source too, and "sql" one of job
INTERNALS = "catalogs/pyiceberg_internals.py"


def sources():
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def decisive_parts(node):
    """The expressions by which a node chooses."""
    match node:
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Subscript():
            return [node.slice]
        case ast.Match():
            return [node.subject]
        case ast.Call(func=ast.Attribute(attr="get")):
            return node.args[:1]
    return []


def questions_of_kind(tree):
    """Passing the kind on as a label, for a report or an engine's setting, is no question."""
    for node in ast.walk(tree):
        parts = decisive_parts(node)
        kinds = [ast.unparse(part) for part in parts if isinstance(part, ast.Attribute) and part.attr == "kind"]
        words = {word.value for part in parts for word in ast.walk(part) if isinstance(word, ast.Constant)}
        if any(kind.endswith(("spec.kind", "saved.kind")) or words & ONLY_OF_CATALOGS for kind in kinds):
            yield ast.unparse(node)


@pytest.fixture(scope="module")
def pyicebergs_private_names():
    texts = (path.read_text() for path in Path(pyiceberg.__file__).parent.rglob("*.py"))
    return {name for text in texts for name in re.findall(r"(?:def |class |self\.)(_[A-Za-z]\w*)", text)}


def private_uses(tree, private_names):
    """A subclass may use what it inherits."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pyiceberg"):
            yield from (alias.name for alias in node.names if alias.name.startswith("_"))
        is_private = isinstance(node, ast.Attribute) and node.attr in private_names
        if is_private and ast.unparse(node.value) not in ("self", "cls", "super()"):
            yield ast.unparse(node)


def test_nothing_else_asks_for_a_catalogs_kind():
    outside = {name: tree for name, tree in sources().items() if not name.startswith(KNOW_KINDS)}
    assert [(name, question) for name, tree in outside.items() for question in questions_of_kind(tree)] == []


@pytest.mark.parametrize(
    "code", ["target.spec.kind in FLAT", "TEXT[spec.kind]", "TEXT.get(spec.kind)", "one.kind != 'glue'"]
)
def test_a_question_of_kind_is_seen(code):
    assert list(questions_of_kind(ast.parse(code))) == [code]


def test_pyicebergs_private_names_are_in_one_module(pyicebergs_private_names):
    uses = {(name, use) for name, tree in sources().items() for use in private_uses(tree, pyicebergs_private_names)}
    assert {use for name, use in uses if name == INTERNALS} >= {"_construct_parameters", "update._apply_table_update"}
    not_pyicebergs = "session._session"  # boto3's
    assert {(name, use) for name, use in uses if name != INTERNALS and use != not_pyicebergs} == set()
