"""Pure logic: types, bounds, options and state."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icelift.core.errors import RefusedError
from icelift.core.options import parse_options
from icelift.core.type_syntax import parse_schema, show_schema
from icelift.core.units import parse_size
from icelift.planning.schema_merge import common_type
from icelift.staging.batches import split
from icelift.staging.metrics import binary_bounds, text_bounds
from icelift.state.ledger import LEDGER
from icelift.state.model import read_state


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("int", "long", "long"),
        ("int", "float", "double"),
        ("long", "double", "double"),
        ("decimal(12,2)", "decimal(12,4)", "decimal(14,4)"),
        ("decimal(4,2)", "long", "decimal(21,2)"),
        ("decimal(38,0)", "decimal(10,5)", "decimal(38,5)"),
        ("double", "string", "string"),
        ("binary", "string", "string"),
        ("fixed(2)", "fixed(3)", "binary"),
        ("date", "timestamp", "timestamp"),
        ("timestamp", "timestamptz", "timestamptz"),
        ("boolean", "int", None),
        ("long", "timestamp", None),
        ("timestamp", "string", None),
    ],
)
def test_the_narrowest_common_type(first, second, common):
    columns = parse_schema(f"a {first}, b {second}")
    for ordered in (columns, columns[::-1]):
        found = common_type(ordered)
        assert (found and found.type_name) == common


@given(st.text(st.sampled_from("a\x7fé\ud7ff\U0010ffff"), max_size=6), st.integers(1, 4))
def test_cut_text_bounds_still_enclose_the_value(text, length):
    lower, upper = text_bounds(text.encode(), text.encode(), length)
    assert lower <= text.encode()
    assert len(lower.decode()) <= length
    assert text.encode() <= upper if upper is not None else text[:length] == "\U0010ffff" * length


@given(st.lists(st.sampled_from([0, 1, 254, 255]), max_size=6).map(bytes), st.integers(1, 4))
def test_cut_binary_bounds_still_enclose_the_value(value, length):
    lower, upper = binary_bounds(value, value, length)
    assert lower <= value
    assert value <= upper if upper is not None else value[:length] == b"\xff" * length


def test_text_that_a_writer_cut_inside_a_character_gives_no_bounds():
    assert text_bounds(b"a", "é".encode()[:1], 16) == (None, None)


@given(st.text(min_size=1))
def test_any_name_survives_being_recorded(name):
    quoted = "`" + name.replace("`", "``") + "`"
    options = parse_options({"partition_by": f"bucket(2, {quoted})", "cast": f"{quoted} list<struct<{quoted}: int>>"})
    assert options.partition_by[0].path == (name,)
    assert parse_options(options.shaping()) == options


def test_spellings_of_one_option_are_recorded_alike():
    tidy = {"partition_by": "day(ts), truncate(4, s)", "sort_by": "a desc nulls last", "cast": "a long, b string"}
    loose = {
        "partition_by": [" DAYS( ts )", "truncate(s,4),"],
        "sort_by": "a DESC",
        "cast": "b:varchar(9), a AS bigint",
    }
    assert parse_options(loose).shaping() == parse_options(tidy).shaping()


def test_computed_columns_split_only_at_the_top_level():
    expressions = {"a": "concat(x, ',', `y,z`)", "b": "cast(m as map<string,int>)", "c": "x < 1", "d": "y > 2"}
    text = ", ".join(f"{name} = {sql}" for name, sql in expressions.items())
    assert dict(parse_options({"compute": text}).computed) == expressions


def test_a_schema_as_it_is_pasted_from_ddl():
    pasted = "(\n  `id` BIGINT NOT NULL COMMENT 'it''s', -- the key\n  m MAP<STRING, ARRAY<DECIMAL(9, 2)>>,\n);"
    columns = parse_schema(pasted)
    assert show_schema(columns) == "id long, m map<string, list<decimal(9,2)>>"
    assert (columns[0].required, columns[0].doc) == (True, "it's")


@pytest.mark.parametrize(("text", "size"), [("10", 10), ("1k", 1024), ("1.5 GiB", 3 << 29), ("512MB", 1 << 29), (7, 7)])
def test_sizes(text, size):
    assert parse_size(text, "--size") == size


def test_batches_respect_the_size_and_keep_every_file():
    pieces = split(pa.table({"size": [4, 4, 20, 1, 9, 1]}), 10)
    assert [piece["size"].to_pylist() for piece in pieces] == [[4, 4], [20], [1, 9], [1]]


STORED_STATE = {
    "icelift.format-version": "1",
    "icelift.phase": "synced",
    "icelift.source": "/lake/t",
    "icelift.feeds": '[{"source": "/lake/t", "strategy": "ctas", "options": {"partition_by": ["day(ts)"]}, '
    '"allowed": {"nanoseconds": "truncate"}, "infers_schema": true, "source_schema": null}]',
    "icelift.snapshot-id": "7",
    "icelift.ledger": "/state/7.parquet",
    "icelift.has-own-rows": "false",
    "icelift.fully-verified": "true",
    "icelift.history": '[{"command": "ctas", "at": "2026-01-01T00:00:00+00:00", "by": "etl@host", "snapshot_id": 7, '
    '"verification": "full", "files": 1, "rows": 2}]',
}


def test_state_format_1():
    state = read_state(STORED_STATE, "db.t")
    written = state.properties()
    assert read_state(written, "db.t") == state
    assert {key for key, value in STORED_STATE.items() if written[key] != value} == {
        "icelift.format-version",
        "icelift.feeds",
        "icelift.history",
    }
    assert (state.history[0].rows, state.cutover) == (2, None)
    assert json.loads(written["icelift.feeds"])[0].items() >= json.loads(STORED_STATE["icelift.feeds"])[0].items()
    assert parse_options(state.sources[0].options | state.sources[0].allowed).truncate_nanoseconds
    assert (
        " ".join(LEDGER.names)
        == "path size token format folder rows action reason partitions spec_id snapshot_id source"
    )


@pytest.mark.parametrize(("key", "value", "complaint"), [("format-version", "3", "newer"), ("feeds", "[", "damaged")])
def test_state_that_cannot_be_read(key, value, complaint):
    with pytest.raises(RefusedError, match=complaint):
        read_state(STORED_STATE | {f"icelift.{key}": value}, "db.t")
