"""The checksum ignores the order of rows and of map entries, and nothing else."""

import copy

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyspark.sql.functions import expr

from icelift.core.type_syntax import parse_schema
from icelift.spark import frames, sql
from icelift.verification.checksum import SUMS, row_hash

COLUMNS = parse_schema(
    "a long, b long, x double, s string, t string, nested list<list<long>>, m map<string, long>, "
    "r struct<p: long, q: long>"
)
# Few values, so that neighbouring cells often hold equal or complementary ones.
NUMBERS = st.none() | st.integers(0, 2)
TEXTS = st.none() | st.text("ab", max_size=2)
CELLS = {
    "a": NUMBERS,
    "b": NUMBERS,
    "x": st.sampled_from([None, 0.0, -0.0, 1.0, float("nan")]),
    "s": TEXTS,
    "t": TEXTS,
    "nested": st.none() | st.lists(st.none() | st.lists(NUMBERS, max_size=2), max_size=2),
    "m": st.none() | st.dictionaries(st.text("ab", max_size=1), NUMBERS, max_size=3),
    "r": st.none() | st.fixed_dictionaries({"p": NUMBERS, "q": NUMBERS}),
}
ROWS = st.lists(st.fixed_dictionaries(CELLS), min_size=2, max_size=4)


def checksums(spark, tables):
    records = [{"table": number, **row} for number, rows in enumerate(tables) for row in rows]
    frame = frames.frame_of(spark, records, f"`table` int, {sql.schema_of(COLUMNS)}").coalesce(1)
    sums = frame.selectExpr("`table`", row_hash(COLUMNS)).groupBy("table").agg(*map(expr, SUMS.values()))
    return [tuple(row[1:]) for row in sorted(sums.collect())]


def meaning(rows):
    return sorted(repr(row | {"m": row["m"] and sorted(row["m"].items())}) for row in rows)


def mutations(rows, other):
    def edited(edit):
        changed = copy.deepcopy(rows)
        edit(*changed[:2])
        return changed

    yield rows[1:]
    yield [*rows, rows[0]]
    yield [*rows, rows[0], rows[0]]
    yield [rows[1], *rows[1:]]
    for name in CELLS:
        yield edited(lambda first, _, name=name: first.update({name: other[name]}))
        yield edited(
            lambda first, second, name=name: (first.update({name: rows[1][name]}), second.update({name: rows[0][name]}))
        )
    for left, right in ("ab", "st"):
        yield edited(lambda first, _, left=left, right=right: first.update({left: first[right], right: first[left]}))


@settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(rows=ROWS, other=st.fixed_dictionaries(CELLS), random=st.randoms(use_true_random=False))
def test_checksums_are_equal_exactly_when_the_rows_are(spark, rows, other, random):
    shuffled = [row | {"m": row["m"] and dict(reversed(row["m"].items()))} for row in random.sample(rows, len(rows))]
    tables = [rows, shuffled, *mutations(rows, other)]
    original, *others = checksums(spark, tables)
    assert others[0] == original
    for table, checksum in zip(tables[1:], others, strict=True):
        assert (checksum == original) == (meaning(table) == meaning(rows)), table


def test_rows_that_sparks_own_hash_confuses_all_differ(spark):
    rows = [
        {},
        *({"a": 1}, {"b": 1}, {"s": ""}, {"t": ""}, {"s": "ab"}, {"s": "a", "t": "b"}, {"x": 0.0}, {"x": -0.0}),
        *(
            {"nested": value}
            for value in ([], [[]], [None], [[None]], [[1]], [[1, None]], [[1], [2]], [[1, 2]], [[2, 1]])
        ),
        *({"m": value} for value in ({}, {"a": None}, {"a": 1, "b": 2}, {"a": 2, "b": 1})),
        *({"r": value} for value in ({}, {"p": 1}, {"q": 1})),
    ]
    assert len(set(checksums(spark, [[row] for row in rows]))) == len(rows)
