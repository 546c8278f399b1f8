"""Right, or refused for a reason that the table shows."""

import json
import operator
import uuid
from collections import Counter
from datetime import date
from decimal import Decimal

import pyarrow as pa
from pyiceberg import types as iceberg

import icelift
from icelift.spark.frames import to_arrow
from support.drawn.tables import KEY
from support.lake import TARGET, contents
from support.readers import duck

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY = 86_400 * 10**9
_GREGORIAN_DAY, _SETTLED_DAY = ((day - date(1970, 1, 1)).days for day in (date(1582, 10, 15), date(1900, 1, 1)))
_TESTS = {"=": operator.eq, "<": operator.lt, ">=": operator.ge}
_FILTERS = 3


def judge(lake, written, strategy, chance):
    """Gives "right" or "refused", and fails on anything else."""
    print(strategy, written.reading[0].schema.to_string(show_schema_metadata=False), sep="\n")
    report, before = lake.folder / "report.json", contents(lake.source)
    places = ["--source", written.source or lake.source, "--target", TARGET, "--warehouse", lake.warehouse]
    code = icelift.main([strategy, *places, "--report", report, *lake.flags])
    result = json.loads(report.read_text())
    assert contents(lake.source) == before
    if code == 3:
        faults = [finding for finding in result["findings"] if finding["severity"] == "error"]
        assert faults, result["error"]
        assert all(_is_explained(fault, written) for fault in faults), result["error"]
        assert not lake.catalog().table_exists(TARGET)
        return "refused"
    assert code == 0, result["error"]
    names = written.reading[0].column_names
    expected = {name: [value for part in written.reading for value in plain(part[name])] for name in names}
    _assert_equal(lake, expected, chance)
    return "right"


def plain(array):
    """Values in a form that is the same whichever type holds them exactly, and that Python can hold them all in."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in plain(chunk)]
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        values = plain(array.dictionary)
        return [None if index is None else values[index] for index in array.indices.to_pylist()]
    if types.is_struct(kind):
        values = zip(*([(field.name, v) for v in plain(array.field(field.name))] for field in kind), strict=True)
        return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]
    if types.is_map(kind):
        pairs = (
            None if each.values is None else zip(*map(plain, each.values.flatten()), strict=True) for each in array
        )
        return [None if each is None else frozenset(Counter(each).items()) for each in pairs]
    if types.is_nested(kind):
        return [None if each.values is None else tuple(plain(each.values)) for each in array]
    if types.is_timestamp(kind):
        return [None if each.value is None else each.value * _NANOSECONDS[kind.unit] for each in array]
    if types.is_duration(kind):  # which Iceberg lacks, so the table holds the count of the writer's unit
        return [each.value for each in array]
    if types.is_date(kind):
        return [each.value for each in array.cast(pa.date32())]
    return [_plain_scalar(value) for value in array.to_pylist()]


def _plain_scalar(value):
    return repr(value) if isinstance(value, float) else str(value) if isinstance(value, uuid.UUID) else value


def _leaves(array):
    if pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _leaves(field)
    elif pa.types.is_nested(array.type):
        yield from _leaves(array.values)
    else:
        yield array


def _excuses(leaf, written):
    """The codes under which this column may be refused."""
    kind, types = leaf.type, pa.types
    if types.is_time(kind) or types.is_duration(kind) or types.is_interval(kind):
        yield "unsupported-type"
    if types.is_timestamp(kind) and any(value % 1000 for value in plain(leaf.drop_null())):
        yield "incompatible-value"
    if (types.is_timestamp(kind) or types.is_date(kind)) and not written.names_its_calendar:
        first = _GREGORIAN_DAY if types.is_date(kind) else _SETTLED_DAY * _DAY
        if any(value < first for value in plain(leaf.drop_null())):
            yield "engines-disagree"


def _is_explained(fault, written):
    if "column" not in fault:
        return False
    if written.has_doubtful_key and (fault["code"], fault["column"]) == ("engines-disagree", KEY):
        return True
    return any(
        fault["code"] in _excuses(leaf, written)
        for part in written.reading
        for name in part.column_names
        if f"{fault['column']}.".startswith(f"{name}.")
        for chunk in part[name].chunks
        for leaf in _leaves(chunk)
    )


def _assert_equal(lake, expected, chance):
    table = lake.table()
    fields = {field.name: field.field_type for field in table.schema().fields}
    assert sorted(fields) == sorted(expected)
    has_orc = any(file.file_format.value == "ORC" for file in lake.data_files())  # which DuckDB cannot read
    readers = [_Spark(lake)] if has_orc else [_Spark(lake), _DuckDB(table.metadata_location)]
    flat = [name for name, kind in fields.items() if kind.is_primitive]
    filters = [
        _draw_filter(chance, name, fields[name], expected[name])
        for name in chance.choices(flat, k=_FILTERS * bool(flat))
    ]
    for reader in readers:
        for names in (list(fields), *([name] for name in fields if len(fields) > 1)):
            _assert_same(reader.read(names), {name: expected[name] for name in names}, reader)
        for name, test, value in filters:
            literal = "" if value is None else reader.literal(value, fields[name])
            kept = [
                v for v in expected[name] if (v is None if value is None else v is not None and _TESTS[test](v, value))
            ]
            condition = f"{reader.quoted(name)} {test} {literal}"
            _assert_same(reader.read([name], condition), {name: kept}, f"{reader} where {condition[:200]}")
    if flat:  # PyIceberg turns null lists and maps of structs into empty ones
        _assert_same(table.scan().to_arrow(), {name: expected[name] for name in flat}, "PyIceberg")


def _assert_same(found, expected, reader):
    theirs, ours = (
        Counter(zip(*each, strict=True))
        for each in (expected.values(), map(plain, found.select(list(expected)).columns))
    )
    missing, extra = (ascii(list(rows)[:2])[:500] for rows in (theirs - ours, ours - theirs))
    is_same = theirs == ours
    assert is_same, f"{reader}, {list(expected)}: lacks {missing} and has {extra}"


def _draw_filter(chance, name, kind, values):
    """Iceberg's readers order NaN and the zeros unlike their engines, in any table. A UUID is text only to Spark."""
    value = chance.choice(values)
    is_float = isinstance(kind, iceberg.FloatType | iceberg.DoubleType)
    if value is None or (is_float and value in ("nan", "0.0", "-0.0")) or isinstance(kind, iceberg.UUIDType):
        return name, "is null", None
    return name, "=" if is_float else chance.choice(list(_TESTS)), value


class _Spark:
    def __init__(self, lake):
        self.frame = lake.frame()

    def __str__(self):
        return "Spark"

    def quoted(self, name):
        return f"`{name}`"

    def read(self, names, condition="true"):
        return to_arrow(self.frame.where(condition).selectExpr(*map(self.quoted, names)))

    def literal(self, value, kind):
        match kind:
            case iceberg.DateType():
                return f"date_from_unix_date({value})"
            case iceberg.TimestamptzType():
                return f"timestamp_micros({value // 1000})"
            case iceberg.TimestampType():
                return f"cast(timestamp_micros({value // 1000}) as timestamp_ntz)"
            case iceberg.StringType():
                return f"cast(X'{value.encode().hex()}' as string)"
            case iceberg.BinaryType() | iceberg.FixedType():
                return f"X'{value.hex()}'"
        return _cast(value, kind)


class _DuckDB:
    def __init__(self, metadata):
        self.metadata = metadata

    def __str__(self):
        return "DuckDB"

    def quoted(self, name):
        return f'"{name}"'

    def read(self, names, condition="true"):
        query = f"SELECT {', '.join(map(self.quoted, names))} FROM iceberg_scan(?) WHERE {condition}"
        return duck().execute(query, [self.metadata]).to_arrow_table()

    def literal(self, value, kind):
        match kind:
            case iceberg.DateType():
                return f"date '1970-01-01' + ({value})"
            case iceberg.TimestampType() | iceberg.TimestamptzType():
                return f"cast(make_timestamp({value // 1000}) as {kind})"
            case iceberg.StringType():
                return f"decode(unhex('{value.encode().hex()}'))"
            case iceberg.BinaryType() | iceberg.FixedType():
                return f"unhex('{value.hex()}')"
        return _cast(value, kind)


def _cast(value, kind):
    return f"cast('{f'{value:f}' if isinstance(value, Decimal) else value}' as {kind})"
