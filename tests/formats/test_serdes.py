"""Our text readers against the real ones in pyspark's jars, on seeded awkward lines. One JVM reads them all."""

import base64
import json
import os
import random
import re
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

import support
from icelift.core.columns import Kind
from support.servers.metastore import JVM_OPTIONS
from support.text_files import read, reading_of, rows_of

SERDES = {
    "text": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    "opencsv": "org.apache.hadoop.hive.serde2.OpenCSVSerde",
}
CODECS = ("gz", "bz2", "deflate", "snappy", "lz4")
MISFIT = "misfit"


class Case(NamedTuple):
    format: str
    types: list[str]
    settings: dict[str, str]
    content: bytes

    @property
    def schema(self):
        return ",".join(f"c{index}:{name}" for index, name in enumerate(self.types))


def soup(pieces, lines=400, longest=14, endings=("\n",)):
    chance = random.Random(repr(pieces))
    made = ("".join(chance.choices(pieces, k=chance.randrange(longest))) for _ in range(lines))
    return "".join(line + chance.choice(endings) for line in made)


def delimited(types, settings, pieces, encoding="utf-8", **options):
    return Case("text", types, settings, soup([*pieces, "a", "b", "é", "\\N", " "], **options).encode(encoding))


def one_column(name, values, settings=None):
    return Case("text", [name], settings or {}, "".join(f"{value}\n" for value in values.split("|")).encode())


def spark_column(file_format, name, values, options):
    values = values.split("|")
    if file_format == "spark-csv":
        lines = [f'"{value}"' for value in values]
    else:
        bare = [value for value in values if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE]-?\d+)?|true|null|NaN", value)]
        lines = [f'{{"c0": {value}}}' for value in (*map(json.dumps, values), *bare, "[1]")]
    return Case(file_format, [name], options, "\n".join(lines).encode())


def csv(file_format, settings, marks):
    separator, quote, escape = marks
    fields = [f"{quote}a{separator}b{quote}{separator}", f"{quote}{quote}{separator}", f"c{separator}"] * 2
    pieces = [*fields, separator, quote, escape, escape + quote, "a", "é", "😀", " ", "NULL"]
    return Case(file_format, ["string"] * 3, settings, soup(pieces, lines=150, longest=7).encode())


STRINGS = ["string"] * 3
NESTED = ["array<string>", "map<string,string>", "struct<a:string,b:array<string>>"]
DEEP = ["array<map<string,struct<a:array<string>,b:map<string,string>>>>"]
PRINTABLE = {"field.delim": ",", "colelction.delim": "|", "mapkey.delim": ":"}
NUMBERS = (
    "0|1|-1|+1|007|-0|1.|1.0|1.00|.5|-.5|.|-|+|| 1|1 |\t1|1e2|1E-2|1e|1d|1.5F|0x10|1,000|1_0|abc|NULL|null|\\N|NaN|nan"
    "|Infinity|-Infinity|+Infinity|inf|-inf|infinity|2147483647|2147483648|-2147483648|9223372036854775808|--1|1.2.3"
)
TIMES = (
    "2024-01-02|2024-1-2| 2024-01-02|2024-01-02 |2024-01|2024|24-01-02|2024-13-01|20240102|2024/01/02||NULL|\\N"
    "|2024-01-02 03:04:05|2024-1-2 3:4:5| 2024-01-02 03:04:05 |2024-01-02 03:04:05.123456|2024-01-02 03:04"
    "|2024-01-02T03:04:05|2024-01-02 03:04:05Z|2024-01-02T03:04:05.120+05:30|2024-01-02 03:04:05.|1704164645123"
    "|02/Jan/2024, 3:04 PM|2/january/2024, 12:04 am|20240102030405|2024-01-02T03:04:05.1Z|2024-01-02T03:04:05.1-0800"
)
FORMATS = "yyyy-MM-dd'T'HH:mm:ss.SSSZ,dd/MMM/yyyy\\, h:mm a,yyyy/MM/dd,yyyyMMddHHmmss"
BOOLEANS = "true|TRUE|False|t|F|1|0|yes|N| true|true ||maybe|\\N"
HIVE_CASES = {
    "defaults": delimited(STRINGS, {"serialization.format": "1"}, "\1\1\\,"),
    "line endings": delimited(STRINGS, {}, "\1", longest=3, endings=("\n", "\r\n", "\r")),
    "bom and no last newline": Case("text", STRINGS, {}, "\ufeffa\1b\n\ufeffc".encode()),
    "only a bom": Case("text", STRINGS, {}, "\ufeff".encode()),
    "record delimiter": delimited(STRINGS, {"textinputformat.record.delimiter": "~#"}, "\1\n\r~", endings=["~#"]),
    "numeric delimiter": delimited(STRINGS, {"serialization.format": "9"}, "\t9"),
    "number beyond a byte": delimited(STRINGS, {"field.delim": "254"}, "254"),
    "long delimiter": delimited(STRINGS, {"field.delim": "|;", "serialization.format": "1"}, "|;\1"),
    "high delimiter": Case("text", STRINGS, {"field.delim": "þ"}, b"a\xfeb\xfe\n"),
    "negative delimiter": Case("text", STRINGS, {"field.delim": "-2"}, b"a\xfeb\xfe\n"),
    "null format": delimited(NESTED, {**PRINTABLE, "serialization.null.format": "a"}, ",|:"),
    "empty null format": delimited(NESTED, {**PRINTABLE, "serialization.null.format": ""}, ",|:"),
    "nested": delimited(NESTED, {}, "\1\2\2\3\3"),
    "deep": delimited(DEEP, {}, "\2\3\4\4\5\5\6\7", longest=30),
    "takes rest": delimited(NESTED, {**PRINTABLE, "serialization.last.column.takes.rest": "TRUE"}, ",,||:"),
    "one takes rest": delimited(["string"], {"serialization.last.column.takes.rest": "true"}, "\1"),
    "escapes": delimited(NESTED, {**PRINTABLE, "escape.delim": "\\"}, ",|:\\\\nr"),
    "escaped breaks": delimited(STRINGS, {"escape.delim": "^", "serialization.escape.crlf": "true"}, "\1^^nr\\"),
    "latin-1": delimited(STRINGS, {"serialization.encoding": "ISO-8859-1"}, "\1ÿ", "latin-1"),
    "gbk": delimited(STRINGS, {"serialization.encoding": "GBK", "field.delim": "|"}, "|中億", "gbk"),
    "binary": delimited(["binary"] * 2, {}, ["\1", "QUJD", "QQ", "=", "-", "_", "+", "/", "\t"], longest=6),
    "int keys": one_column("map<int,string>", "1\3a\00201\3b\2+1\3c\2\3d\2\\N\3e\0022"),
    **{name: one_column(name, NUMBERS) for name in ("int", "bigint", "double", "decimal(25,4)")},
    **{name: one_column(name, TIMES) for name in ("date", "timestamp")},
    "timestamp formats": one_column("timestamp", TIMES, {"timestamp.formats": FORMATS}),
    "millis": one_column(
        "timestamp", "1704164645123|-1704164645123|2024-01-02 03:04:05", {"timestamp.formats": "millis"}
    ),
    "boolean": one_column("boolean", BOOLEANS),
    "extended boolean": one_column("boolean", BOOLEANS, {"hive.lazysimple.extended_boolean_literal": "true"}),
}
SPARK_VALUES = {
    "bigint": NUMBERS,
    "double": NUMBERS + "|Inf|-Inf|+INF|-INF",
    "decimal(25,4)": NUMBERS,
    "boolean": BOOLEANS,
    "date": TIMES,
    "timestamp": TIMES + "|1704164645",
}
SPARK_PATTERNS = [
    ("date", {"dateFormat": "yyyy/MM/dd"}),
    ("date", {"dateFormat": "yy-MM-dd"}),
    ("timestamp", {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]"}),
    ("timestamp", {"timestampFormat": "dd/MMM/yyyy, h:mm a"}),
    ("timestamp", {"timestampFormat": "yyyyMMddHHmmss", "timeZone": "+02:00"}),
    ("timestamp", {"timeZone": "+02:00"}),
]
SPARK_CASES = {
    f"{file_format} {name} {number}": spark_column(file_format, name, SPARK_VALUES[name], options)
    for number, (name, options) in enumerate([*((name, {}) for name in SPARK_VALUES), *SPARK_PATTERNS])
    for file_format in ("spark-csv", "spark-json")
}
VALUE_CASES = HIVE_CASES | SPARK_CASES
CSV_CASES = {
    "opencsv": csv("opencsv", {}, ',"\\'),
    "opencsv escape is quote": csv("opencsv", {"escapeChar": '"'}, ',"\\'),
    "opencsv others": csv("opencsv", {"separatorChar": "\t;", "quoteChar": "'", "escapeChar": "^"}, "\t'^"),
    "opencsv wide separator": csv("opencsv", {"separatorChar": "§"}, '§"\\'),
    "spark": csv("spark-csv", {}, ',"\\'),
    "spark doubled quotes": csv("spark-csv", {"escape": '"', "nullValue": "NULL"}, ',""'),
    "spark empty value": csv("spark-csv", {"sep": "\\t", "quote": "'", "emptyValue": "-"}, "\t'\\"),
    "spark long separator": csv("spark-csv", {"delimiter": "|;"}, ["|;", '"', "\\"]),
    "spark no quotes": csv("spark-csv", {"quote": ""}, ',"\\'),
    "spark trims start": csv("spark-csv", {"ignoreLeadingWhiteSpace": "true"}, ',"\\'),
    "spark trims end": csv("spark-csv", {"ignoreTrailingWhiteSpace": "true"}, ',"\\'),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("serdes")


@pytest.fixture(scope="module")
def real_rows(folder):
    """Each case's rows by the real reader. Hadoop also writes `plain` in each codec."""
    jobs = {}
    for name, case in (VALUE_CASES | CSV_CASES).items():
        (folder / name).write_bytes(case.content)
        jobs[name] = {"path": str(folder / name), "settings": case.settings}
        jobs[name] |= {"format": case.format, "types": case.types}
        if case.format in SERDES:
            names = ",".join(f"c{index}" for index in range(len(case.types)))
            settings = {**case.settings, "columns": names, "columns.types": ":".join(case.types)}
            jobs[name] |= {"serde": SERDES[case.format], "settings": settings}
    (folder / "plain").write_text("".join(f"{number}\n" for number in range(200_000)))
    jobs |= {codec: {"plain": str(folder / "plain"), "path": str(folder / f"part.{codec}")} for codec in CODECS}
    (folder / "jobs.json").write_text(json.dumps(list(jobs.values())))

    java = Path(os.environ["JAVA_HOME"], "bin", "java") if os.environ.get("JAVA_HOME") else "java"
    jars = Path(find_spec("pyspark").origin).with_name("jars")
    source = Path(support.__file__).with_name("SerDes.java")
    options = [
        *JVM_OPTIONS,
        "--add-opens=java.base/java.net=ALL-UNNAMED",
        "-Duser.timezone=UTC",
        "-Dfile.encoding=UTF-8",
    ]
    command = [java, *options, "-cp", jars / "*"]
    command += ["org.codehaus.janino.SimpleCompiler", source, "SerDes", "jobs.json", "rows.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(zip(jobs, json.loads((folder / "rows.json").read_bytes()), strict=True))


def cast(text, kind):
    """What text means to a cast that is as lenient as Spark's."""
    text = text.strip()
    if kind is Kind.BOOLEAN:
        return ["f", "t", "false", "true", "n", "y", "no", "yes", "0", "1"].index(text.lower()) % 2
    if kind in (Kind.INT, Kind.LONG):
        limit = 2 ** (31 if kind is Kind.INT else 63)
        return int(text) if re.fullmatch("[+-]?[0-9]+", text) and -limit <= int(text) < limit else MISFIT
    if kind in (Kind.DOUBLE, Kind.DECIMAL):
        if "_" in text:
            return MISFIT
        return repr(float(text)) if kind is Kind.DOUBLE else Decimal(text)
    padded = re.sub(r"(?<![0-9.])([0-9])(?![0-9])", r"0\1", text)
    if not re.match("[0-9]{4}-", padded):
        return MISFIT
    if kind is Kind.DATE:
        return date.fromisoformat(padded)
    moment = datetime.fromisoformat(padded.replace(" +", "+"))
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def meaning(value, column):
    """Of one of our values or one of the SerDe's, in one form."""
    if value is None or column.kind is Kind.STRING:
        return value
    if column.kind is Kind.BINARY:
        return value if isinstance(value, bytes) else base64.b64decode(value)
    if column.nested:
        parts = list(value.values()) if isinstance(value, dict) else value
        parts = [each for part in parts for each in (part if isinstance(part, tuple) else [part])]
        return [meaning(part, column.children[index % len(column.children)]) for index, part in enumerate(parts)]
    try:
        return cast(value, column.kind)
    except (ValueError, ArithmeticError):
        return MISFIT


def is_guess(text, case):
    """Whether the engine reads this only with a loss or by a guess. It stays a misfit, to be refused or counted."""
    if case.format == "text":
        return text in {"int": (".5", "-.5"), "bigint": (".5", "-.5"), "boolean": ("yes",)}.get(case.types[0], ())
    is_time = case.types[0] in ("date", "timestamp")
    return is_time and bool(re.fullmatch(r"2024|2024-01|.*\." + ("|.*:.*" if case.types == ["date"] else ""), text))


@pytest.mark.parametrize("name", VALUE_CASES)
def test_values_are_the_engines_or_stay_misfits(name, folder, real_rows):
    case = VALUE_CASES[name]
    columns = reading_of(case.schema).columns
    ours = rows_of(folder / name, case.format, case.schema, case.settings)

    different = []
    for our_row, real_row in zip(ours, real_rows[name], strict=True):
        for value, real, column in zip(our_row, real_row or [None], columns, strict=True):
            meant = meaning(value, column)
            is_reported = meant == MISFIT and (real is None or is_guess(value.lstrip("?"), case))
            if not is_reported and meant != meaning(real, column):
                different.append((value, real))
    assert not different, different


@pytest.mark.parametrize("name", CSV_CASES)
def test_a_csv_line_reads_as_in_the_engine_or_is_refused(name, tmp_path, real_rows):
    case = CSV_CASES[name]
    lines = case.content.decode().split("\n")[:-1]
    accepted, expected = [], []
    for line, real in zip(lines, real_rows[name], strict=True):
        if real is None or (case.format == "spark-csv" and not line.strip()):
            continue
        try:
            ours = read(tmp_path, line + "\n", case.format, case.schema, case.settings)
        except ValueError:
            assert case.format == "spark-csv" or real[-1] is None, line  # OpenCSVSerde dropped fields
            continue
        assert ours == [tuple(real)], line
        accepted.append(line + "\n")
        expected.append(tuple(real))

    assert len(accepted) > len(lines) / 2
    assert read(tmp_path, "".join(accepted), case.format, case.schema, case.settings) == expected


@pytest.mark.parametrize("codec", CODECS)
def test_files_that_hadoop_compressed_are_read(codec, folder, real_rows):
    assert rows_of(folder / f"part.{codec}", "text", "n:string") == [(str(number),) for number in range(200_000)]
