"""Input past a limit is refused by name, and input just inside it is taken."""

import subprocess
import sys

import pyarrow as pa
import pyorc
import pytest

from icelift.catalogs.config_documents import parse_document
from icelift.core.columns import Kind
from icelift.core.errors import UsageError
from icelift.core.hive_types import parse_hive_type
from icelift.core.limits import MAX_COLUMNS, MAX_DEPTH, MAX_FOOTER_BYTES, TOO_DEEP, excess
from icelift.core.type_syntax import parse_schema
from icelift.formats import orc
from icelift.formats.footer import UnusableFileError
from icelift.storage import Stores


def nested(levels):
    return "struct<a:" * (levels - 1) + "int" + ">" * (levels - 1)


def aliases(merged):
    item = "{{<<: [{}]}}" if merged else "[{}]"
    lines = (f"k{n}: &k{n} " + item.format(", ".join([f"*k{n - 1}"] * 10)) for n in range(1, 12))
    return "\n".join(["k0: &k0 {a: 1}", *lines])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: " + "b" * 5_000_000, "larger than 4"),
        ("a: " + "[" * 2000 + "]" * 2000, "nested too deeply"),
        ("a: &a {b: *a}", "nested too deeply"),
        (aliases(merged=False), "more than 1,000,000 values"),
        (aliases(merged=True), "more than 1,000,000 values"),
    ],
    ids=["bytes", "depth", "cycle", "aliases", "merges"],
)
def test_documents(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        parse_document(text, "file")


def test_typed_schemas():
    assert parse_schema(f"a {nested(MAX_DEPTH)}")[0].kind is Kind.STRUCT
    for levels in (MAX_DEPTH + 1, 5000):
        with pytest.raises(UsageError, match=TOO_DEEP):
            parse_schema(f"a {nested(levels)}")
    with pytest.raises(UsageError, match="more than 10,000 columns"):
        parse_schema(", ".join(f"c{n} int" for n in range(MAX_COLUMNS + 1)))


@pytest.mark.parametrize(("levels", "complaint"), [(MAX_DEPTH, None), (MAX_DEPTH + 1, TOO_DEEP), (1200, TOO_DEEP)])
def test_declared_types(levels, complaint):
    assert excess([parse_hive_type("a", nested(levels))]) == complaint


def test_a_file_of_too_many_columns(dry_lake):
    dry_lake.write("a", {f"c{n}": pa.array([], pa.int8()) for n in range(MAX_COLUMNS + 1)}, store_schema=False)
    assert "10,000 columns" in dry_lake.refused("plan").finding("over-limit")["message"]


def test_files_that_have_too_many_columns_between_them(dry_lake):
    for name in "ab":
        dry_lake.write(name, {f"{name}{n}": [1] for n in range(MAX_COLUMNS // 2 + 1)}, store_schema=False)
    assert str(dry_lake.source) in dry_lake.refused("plan").finding("over-limit")["message"]


def test_a_footer_that_is_too_large_is_not_read(dry_lake):
    length = MAX_FOOTER_BYTES + 1
    with dry_lake.put("a", b"PAR1").open("r+b") as file:
        file.seek(length + 4)
        file.write(length.to_bytes(4, "little") + b"PAR1")
    assert "the limit is 64" in dry_lake.refused("plan").finding("over-limit")["message"]


def test_an_orc_footer_has_the_same_limit(tmp_path, monkeypatch):
    path = tmp_path / "a.orc"
    with path.open("wb") as file, pyorc.Writer(file, "struct<a:int>", compression=pyorc.CompressionKind.NONE) as writer:
        writer.set_user_metadata(padding=b"x" * 3000)
        writer.writerows((number**3 % 1009,) for number in range(5000))
    given = Stores.of({}).at(str(path)), str(path), path.stat().st_size
    monkeypatch.setattr(orc, "MAX_FOOTER_BYTES", 4000)
    assert (given[2] > 4000, orc.read_footer(*given).rows) == (True, 5000)
    monkeypatch.setattr(orc, "MAX_FOOTER_BYTES", 3000)
    with pytest.raises(UnusableFileError, match="the limit is"):
        orc.read_footer(*given)


def test_the_help_loads_no_large_library():
    code = "import sys, icelift; icelift.main(['--help']); print(*sys.modules, file=sys.stderr)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.split())
    assert "click" in loaded
    assert not loaded & {"pyspark", "pandas", "pyarrow", "pyiceberg", "boto3", "pydantic", "sqlglot"}
