"""The options of a comparison, and the user's SQL in them."""

import re
from datetime import UTC, datetime
from functools import partial

import pytest

from icelift.commands.migration import VerifyOptions
from icelift.core import sql_text
from icelift.core.checks import Checks, Tolerance, checks_of
from icelift.core.errors import UsageError
from icelift.storage import Stores
from icelift.storage.text import read_text

COUNT = "select count(*) from {table}"
BY_CITY = "-- don't; it's the café's\nselect id\nfrom {table}\nwhere city = 'Zürich; CH'"
MOMENT = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)


def parse(**given):
    return checks_of(VerifyOptions.parse(given).values, partial(read_text, Stores()))


def test_the_default_is_exact_and_whole():
    checks = parse(where=None, samples=None)
    assert checks == Checks(samples=5, profile=True, max_divergence=0, strict_schema=False)
    assert not any((checks.tolerance, checks.filters, checks.has_queries))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"key": ["id, a.b", "`x y`,id"]}, Checks(key=(("id",), ("a", "b"), ("x y",)))),
        ({"recent": " 3"}, Checks(recent=3)),
        ({"group_by": ["a", "f(b, c)"], "aggregate": "sum(x)"}, Checks(group_by="a, f(b, c)", aggregate="sum(x)")),
        ({"query": [COUNT, BY_CITY]}, Checks(queries=(COUNT, BY_CITY))),
        ({"check": f"{COUNT};"}, Checks(rules=(COUNT,))),
        ({"float_tolerance": "1e-3"}, Checks(tolerance=Tolerance(absolute=0.001))),
        ({"float_tolerance": "0.5 %"}, Checks(tolerance=Tolerance(relative=0.005))),
        ({"max_divergence": "0.01%"}, Checks(max_divergence=0.0001)),
        ({"max_divergence": "0"}, Checks()),
        ({"strict_schema": True, "profile": "FALSE"}, Checks(strict_schema=True, profile=False)),
        ({"samples": "1000"}, Checks(samples=1000)),
        *(({"samples": none}, Checks(samples=0)) for none in (0, "0", "Off", "none", False)),
    ],
)
def test_values(given, expected):
    assert parse(**given) == expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        *(({key: " "}, f"--{key} is empty") for key in ("key", "where", "aggregate", "query", "check")),
        *(({"recent": bad}, "not a whole number from 1") for bad in (0, "-1", "3d", 1.5, "9" * 5000)),
        ({"samples": 1001}, "from 0 to 1,000"),
        *(({"float_tolerance": bad}, "not a number of 0 or more") for bad in (-1, "nan", "inf", "0,1", "")),
        ({"max_divergence": 0.01}, "could be a fraction, a percentage or rows"),
        ({"max_divergence": "100%"}, "below 100%"),
        ({"profile": "maybe"}, "--profile: 'maybe' is not a choice"),
        ({"query": "select 1 from orders"}, "does not read the table"),
        ({"check": f"{COUNT}; select '{{table}}'"}, "--check: \"select '{table}'\" does not read the table"),
        ({"query": "-- to do"}, "holds no query"),
        ({"query": "no such file.sql"}, "--query: cannot read no such file.sql"),
    ],
)
def test_mistakes(given, complaint):
    with pytest.raises(UsageError, match=re.escape(complaint)):
        parse(**given)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_gives_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "My Queries.SQL"
    path.write_bytes(f"\n{BY_CITY};\n\n{COUNT} ;; -- the end\n".replace("\n", newline).encode(encoding))
    assert parse(query=str(path)).queries == (BY_CITY, COUNT)


def test_a_path_is_a_file_whatever_its_name(tmp_path):
    (path := tmp_path / "my checks.txt").write_text(COUNT)
    assert parse(query=path, check=[path, BY_CITY]) == Checks(queries=(COUNT,), rules=(COUNT, BY_CITY))


def test_every_option_gets_the_same_moment():
    checks = parse(where="now()", group_by="now()", query="select now() from {table}")
    assert re.fullmatch(r"timestamp'\d{4}-\d\d-\d\d \d\d:\d\d:\d\d'", checks.where)
    assert (checks.group_by, checks.queries) == (checks.where, (f"select {checks.where} from {{table}}",))


@pytest.mark.parametrize(
    "quoting", ["'%s'", '"%s"', "`%s`", "-- %s\n", "/*\n%s */", r"'a\'%s'", "'a''%s'", r"r'C:\' || '%s'"]
)
def test_quoted_text_and_comments_are_left_alone(quoting):
    text = "select " + quoting % "; {table} now()" + " x"
    assert sql_text.statements(f"{text}; select 'b'") == [text, "select 'b'"]
    assert sql_text.on_table(text + " from { TABLE } where 'c'", "t") == text + " from t where 'c'"
    assert sql_text.at_moment(text, MOMENT) == text
    assert not sql_text.names_table(text)


@pytest.mark.parametrize(
    ("call", "literal"),
    [
        ("NOW ( )", "timestamp'2026-03-04 05:06:07'"),
        ("current_timestamp", "timestamp'2026-03-04 05:06:07'"),
        ("localtimestamp()", "timestamp_ntz'2026-03-04 05:06:07'"),
        ("CURRENT_DATE", "date'2026-03-04'"),
        ("curdate()", "date'2026-03-04'"),
        ("unix_timestamp()", "1772600767L"),
    ],
)
def test_the_clock_is_read_once(call, literal):
    assert sql_text.at_moment(f"x > {call} - 1", MOMENT) == f"x > {literal} - 1"


def test_what_only_looks_like_the_clock_stays():
    text = "select now, snow(), t.current_date, current_date_id, unix_timestamp(ts)"
    assert sql_text.at_moment(text, MOMENT) == text
