"""Suites of Great Expectations on Spark frames."""

import json
import logging
import time

import pytest

from icelift.core.progress import Silent
from icelift.core.results.verification import ColumnProfile, Figures, Profile
from icelift.spark.launch import LaunchSettings
from icelift.spark.session import Engine
from icelift.verification.expectations import parse_suite, run_suite, suite_from_profile

pytestmark = pytest.mark.core

ROWS = """
    select * from values
        (1, 'secret', date'2026-01-31', timestamp'2026-01-31 23:30:00.5', timestamp_ntz'0001-01-01 00:00:00', 1.10bd),
        (2, 'open', date'2026-02-01', timestamp'2026-02-01 10:00:00', timestamp_ntz'2026-02-01 10:00:00', 2.25bd)
    rows(id, word, day, instant, wall, price)
"""


@pytest.fixture
def session(spark):
    """icelift's private session, on a machine far from UTC."""
    with pytest.MonkeyPatch.context() as patch, Engine(LaunchSettings(), Silent()) as engine:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield engine.spark
    time.tzset()


def rule(kind, severity="critical", **kwargs):
    return {"type": kind if "_rows_" in kind else f"expect_column_{kind}", "kwargs": kwargs, "severity": severity}


def run(frame, *rules, samples):
    return run_suite(parse_suite(json.dumps({"expectations": rules}), "suite.json"), frame, samples=samples)


def test_times_and_decimals_are_compared_and_shown_in_utc(session):
    first = "2026-01-31 23:30:00.5"
    found = run(
        session.sql(ROWS),
        rule("values_to_be_between", "warning", column="instant", min_value=first, max_value="2026-02-01T10:00+01:00"),
        rule("values_to_be_between", column="wall", min_value="0001-01-01", max_value="2026-02-01T10:00:00"),
        rule("values_to_be_between", column="day", min_value="2026-01-31", max_value="2026-02-01"),
        rule("values_to_be_between", column="price", min_value=1.1, max_value=2.25),
        rule("values_to_be_of_type", column="instant", type_="TimestampType"),
        rule("min_to_be_between", column="instant", min_value=first, max_value=first),
        rule("max_to_be_between", column="day", max_value="2026-01-31"),
        samples=5,
    )
    assert [(e.passed, e.unexpected, e.observed, e.samples, e.error) for e in found] == [
        (False, 1, None, ("2026-02-01 10:00:00",), None),
        *[(True, 0, None, (), None)] * 3,
        (True, None, "TimestampType", (), None),
        (True, None, "2026-01-31 23:30:00.500000", (), None),
        (False, None, "2026-02-01", (), None),
    ]
    assert (found[0].column, found[0].severity, found[1].severity) == ("instant", "warning", "critical")


def test_without_samples_no_value_shows_and_nothing_is_left(session, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    frame, settings = session.sql(ROWS), session.sql("set").collect()
    with caplog.at_level(logging.INFO):
        found = run(
            frame,
            rule("values_to_be_in_set", column="word", value_set=["open"]),
            rule("values_to_not_be_null", column="nope"),
            rule("values_to_be_of_type", column="nope", type_="LongType"),
            rule("unexpected_rows_expectation", unexpected_rows_query="select * from {batch} where int(word) > 0"),
            rule("max_to_be_between", column="price", max_value=3),
            samples=0,
        )
    assert [(e.passed, e.unexpected, e.error) for e in found] == [
        (False, 1, None),
        *[(False, None, 'The column "nope" does not exist')] * 2,
        (False, None, "it failed with [CAST_INVALID_INPUT]; turn samples on to see the message"),
        (True, None, None),
    ]
    assert not any(e.observed or e.samples for e in found)
    assert (capsys.readouterr(), caplog.records, list(tmp_path.iterdir())) == (("", ""), [], [])
    assert (session.getActiveSession()._jsparkSession, session.sql("set").collect()) == (
        session._jsparkSession,
        settings,
    )
    assert not frame.is_cached
    assert not session.catalog.tableExists("tmp_view")


def test_a_generated_suite_passes_on_its_rows_and_fails_on_others(session):
    frame = session.sql("""
        select * from values
            (9007199254740993, float(0.1), 1, named_struct('a', 1, 'b.c', 1), timestamp'2026-01-31 10:00:00.5', null),
            (-1, float('NaN'), 1, null, timestamp'+12000-01-01 00:00:00', int(null))
        rows(`the id`, `a.b`, `a``b`, s, at, nothing)
    """)
    columns = (
        ColumnProfile("the id", "long", False, Figures(0, "-1", "9007199254740993", distinct=2)),
        ColumnProfile("a.b", "float", False, Figures(0, "0.1", "0.1")),
        ColumnProfile("a`b", "int", False, Figures(0, "1", "1")),
        ColumnProfile("s", "struct<a: int, b.c: int>", False, Figures(1)),
        ColumnProfile("s.a", "int", True, Figures(1, "1", "1")),
        ColumnProfile("s.b.c", "int", True, Figures(1, "1", "1")),
        ColumnProfile("at", "timestamptz", False, Figures(0, "2026-01-31 10:00:00.5", "+12000-01-01 00:00:00")),
        ColumnProfile("nothing", "int", False, Figures(2)),
    )
    suite = parse_suite(suite_from_profile(Profile(2, columns, ("the id",)), "rows"), "suite.json")
    assert [e.passed for e in run_suite(suite, frame, samples=5)] == [True] * 16

    changed = frame.withColumn("the id", frame["the id"] * 0).withColumn("a.b", (frame["`a.b`"] * 2).cast("float"))
    assert [(e.kind, e.column, e.unexpected) for e in run_suite(suite, changed, samples=0) if not e.passed] == [
        ("expect_column_values_to_be_between", "`a.b`", 1),
        ("expect_column_values_to_be_unique", "the id", 2),
    ]
    emptied = run_suite(suite, frame.limit(0), samples=0)
    assert [e.kind for e in emptied if not e.passed] == ["expect_table_row_count_to_be_between"]
