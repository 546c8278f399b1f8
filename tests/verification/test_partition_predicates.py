"""Partitions as conditions on a row's columns."""

from dataclasses import replace

import pytest

from icelift.core.errors import UsageError
from icelift.core.options import parse_options
from icelift.core.type_syntax import parse_schema
from icelift.planning.partitioning import arrange_new
from icelift.verification.partition_predicates import holding, latest

SCHEMA = "id long, region string, ts timestamptz, year int, month string, score double"
COLUMNS = [replace(column, field_id=number) for number, column in enumerate(parse_schema(SCHEMA), 1)]


def by(terms):
    return arrange_new(COLUMNS, (), parse_options({"partition_by": terms}))


def each(*values):
    return [(value,) for value in values]


@pytest.mark.parametrize(
    ("term", "value", "start", "end"),
    [
        ("year(ts)", "56", "make_date(2026, 1, 1)", "make_date(2027, 1, 1)"),
        ("month(ts)", "683", "make_date(2026, 12, 1)", "make_date(2027, 1, 1)"),
        ("month(ts)", "-1", "make_date(1969, 12, 1)", "make_date(1970, 1, 1)"),
        ("day(ts)", "20000", "date_from_unix_date(20000)", "date_from_unix_date(20001)"),
        ("hour(ts)", "2", "timestamp_micros(7200000000)", "timestamp_micros(10800000000)"),
    ],
)
def test_a_period_is_a_range_of_its_column(term, value, start, end):
    assert holding(by(term), each(value)) == f"(`ts` >= cast({start} as timestamp) and `ts` < cast({end} as timestamp))"


def test_partitions_of_several_fields_and_of_nulls():
    assert holding(by("region, year, void(id)"), [("eu", "2026", None), (None, "7", None)]) == (
        "((`region` = cast('eu' as string) and `year` = cast('2026' as int) and true)"
        " or (`region` is null and `year` = cast('7' as int) and true))"
    )
    assert holding(by("region"), []) == "false"


def test_a_value_never_becomes_sql():
    assert holding(by("region"), each("o'h")) == "(`region` = cast(cast(X'6f2768' as string) as string))"


def test_the_two_zeros_are_two_partitions():
    assert holding(by("score"), each("-0.0")) == "(cast(`score` as string) = cast(cast('-0.0' as double) as string))"


def test_recent_goes_by_the_time_field_and_counts_each_period_once():
    partitions = [("eu", "9"), ("eu", "10"), ("eu", "100"), ("us", "100"), ("us", None)]
    assert latest(by("region, day(ts)"), partitions, 2) == "`ts` >= cast(date_from_unix_date(10) as timestamp)"
    assert latest(by("region, day(ts)"), partitions, 3) is None


def test_recent_crosses_the_year_and_orders_digits_as_numbers():
    partitions = [("2025", "9"), ("2025", "10"), ("2025", "12"), ("2026", "1")]
    assert latest(by("year, month"), partitions, 3) == (
        "(`year` > cast('2025' as int) or (`year` >= cast('2025' as int) and try_cast(`month` as bigint) >= 10))"
    )


def test_without_a_time_field_recent_takes_the_first_with_an_order():
    partitions = [("0", "b", "1"), ("1", "c", "1"), ("2", "a", "2")]
    assert latest(by("bucket(4, id), region, id"), partitions, 2) == "`region` >= cast('b' as string)"


@pytest.mark.parametrize("terms", ["none", "bucket(4, ts)", "score"])
def test_recent_needs_an_order(terms):
    with pytest.raises(UsageError, match="Use --where"):
        latest(by(terms), [], 1)
