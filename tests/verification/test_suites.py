"""Reading suites of expectations, and writing one from a profile."""

import json
import subprocess
import sys

import pytest

from icelift.core.errors import UsageError
from icelift.core.results.verification import ColumnProfile, Figures, Profile
from icelift.verification.expectations import parse_suite, suite_from_profile

NOT_NULL = "expect_column_values_to_not_be_null"
BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"


def one(kind=NOT_NULL, kwargs=None, **more):
    return json.dumps({"expectations": [{"type": kind, "kwargs": kwargs or {"column": "id"}, **more}]})


def generated(*columns, rows=3, key=()):
    entries = json.loads(suite_from_profile(Profile(rows, columns, key), "orders"))["expectations"]
    return {entry["type"].removeprefix("expect_"): entry["kwargs"] for entry in entries}


def column(name="c", kind="long", nested=False, nulls=0, **figures):
    return ColumnProfile(name, kind, nested, Figures(nulls, **figures))


def test_each_form_of_a_suite_gives_the_same():
    import great_expectations as gx

    kwargs = {"column": "country", "value_set": ["NO", "010", "1", 1, 2.5, True], "mostly": 0.9}
    saved = gx.ExpectationSuite("orders", [gx.expectations.ExpectColumnValuesToBeInSet(**kwargs)]).to_json_dict()
    old = {
        "expectation_suite_name": "orders",
        "data_asset_type": None,
        "evaluation_parameters": {"share": 0.9},
        "expectations": [
            {"expectation_type": IN_SET, "kwargs": kwargs | {"mostly": {"$PARAMETER": "share"}, "include_config": True}}
        ],
    }
    typed = f"""
        expectations:
          - type: {IN_SET}
            kwargs: {{column: country, value_set: [NO, 010, "1", 1, 2.5, true], mostly: 0.9}}
    """
    for text in (json.dumps(saved), json.dumps(old), typed):
        [rule] = parse_suite(text, "suite").rules
        assert (rule.kind, rule.kwargs, rule.severity) == (IN_SET, kwargs, "critical")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"expectations": [}', "line 2: this is not JSON"),
        ("expectations: [", "must be YAML or JSON"),
        ('{"expectations": [], "expectations": []}', "given twice"),
        ("", "could never fail"),
        ("[]", "could never fail"),
        ('{"expectations": []}', "could never fail"),
        ('{"expectations": ["id"]}', "expectation 1 must have a type"),
        (one(NOT_NULL + "s"), f"expectation 1: unknown type .* Did you mean {NOT_NULL}"),
        (one(kwargs={"colum": "id"}), rf"expectation 1 \({NOT_NULL}\): .*column: field required"),
        (one(kwargs={"column": "id", "mostly": 95}), "mostly: .* Correct its kwargs"),
        (one(BETWEEN), "cannot both be None"),
        (one(BETWEEN, {"column": "day", "min_value": "31/01/2026"}), "min_value: it must be a number, or a date"),
        (one(mostly=0.5), "unknown key 'mostly'. Arguments go under kwargs"),
        (one(severity="fatal"), "Use critical, warning or info"),
        (one(BETWEEN, {"column": "id", "min_value": {"$PARAMETER": "low"}}), "'low' has no value"),
    ],
)
def test_a_suite_that_cannot_be_run_as_written_is_refused(text, message):
    with pytest.raises(UsageError, match=rf"^orders\.json.*{message}"):
        parse_suite(text, "orders.json")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "great_expectations", None)
    with pytest.raises(UsageError, match=r'pip install "icelift\[expectations\]"'):
        parse_suite(one(), "orders.json")
    assert generated(column())


def test_great_expectations_is_imported_only_on_use():
    code = "import sys, icelift.verification.expectations; sys.exit('great_expectations' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_great_expectations_loads_a_generated_suite():
    import great_expectations as gx

    columns = (
        column("id", minimum="1", maximum="3", distinct=3),
        column("x", "double", nulls=1, minimum="1.0E-5", maximum="2.5"),
    )
    suite = gx.ExpectationSuite(**json.loads(suite_from_profile(Profile(3, columns, ("id",)), "orders")))
    assert (suite.name, len(suite.expectations)) == ("orders", 8)


@pytest.mark.parametrize(
    ("kind", "minimum", "maximum", "bounds"),
    [
        ("long", "-5", "9007199254740993", (-5, None)),
        ("decimal(38,2)", "0.10", "1" * 36 + ".11", (0.1, None)),
        ("float", "0.1", "Infinity", (0.10000000149011612, None)),
        ("date", "-0044-03-15", "2026-01-31", (None, "2026-01-31")),
        ("timestamp", "2026-01-31 10:00:00", "+12000-01-01 00:00:00", ("2026-01-31T10:00:00", None)),
        ("timestamptz", "0001-01-01 00:00:00", "2026-01-31 10:00:00.5", (None, "2026-01-31T10:00:00.500000+00:00")),
        ("string", "a", "b", (None, None)),
        ("long", None, None, (None, None)),
    ],
)
def test_a_bound_is_given_only_where_it_is_exact(kind, minimum, maximum, bounds):
    kwargs = generated(column(kind=kind, minimum=minimum, maximum=maximum)).get("column_values_to_be_between", {})
    assert (kwargs.get("min_value"), kwargs.get("max_value")) == bounds


def test_a_key_is_unique_only_where_the_profile_proves_it():
    columns = column("a", distinct=3), column("b", distinct=2), column("c", distinct=2)

    def unique(*key):
        return {kind: kwargs for kind, kwargs in generated(*columns, key=key).items() if kind.endswith("unique")}

    assert unique("a") == {"column_values_to_be_unique": {"column": "a"}}
    assert unique("b", "a") == {"compound_columns_to_be_unique": {"column_list": ["b", "a"]}}
    assert unique("b") == unique("b", "c") == unique() == {}


def test_an_empty_table_says_nothing_of_values():
    assert list(generated(column(distinct=0), rows=0, key=("c",))) == [
        "table_columns_to_match_set",
        "table_row_count_to_be_between",
        "column_values_to_be_of_type",
    ]
