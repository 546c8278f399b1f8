"""The options of the shadow commands."""

import re

import pytest

from icelift.commands.shadow import ShadowAdvanceOptions, ShadowReconcileOptions, ShadowStartOptions
from icelift.core.controls import DEFAULT_WAITS, ShadowOptions, shadow_options_of
from icelift.core.errors import UsageError
from icelift.core.results.shadow import Stage

DAY = 86_400


def parse(given):
    """As the first command that takes all of these."""
    model = next(
        one
        for one in (ShadowStartOptions, ShadowAdvanceOptions, ShadowReconcileOptions)
        if given.keys() <= one.options().keys()
    )
    required = {name: "x" for name, option in model.options().items() if option.is_required}
    return shadow_options_of(model.parse(required | given).values)


def test_what_is_not_given_is_left_to_the_table():
    assert parse({"sync": None}) == ShadowOptions(None, None, None, None, None, None, settle=300)
    assert DEFAULT_WAITS == (30 * DAY, 14 * DAY, 30 * DAY)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"view": "glue.db.v", "view_dialect": "Trino"}, ShadowOptions(view="glue.db.v", dialect="trino")),
        *(({"sync": off}, ShadowOptions(sync=False)) for off in (False, "false", "OFF")),
        *(({"sync": on}, ShadowOptions(sync=True)) for on in (True, "true", "on")),
        ({"waits": "7d, 36 hours,0"}, ShadowOptions(waits=(7 * DAY, 1.5 * DAY, 0))),
        ({"waits": [90, "2m", 0.5]}, ShadowOptions(waits=(90, 120, 0.5))),
        ({"wait": "0"}, ShadowOptions(wait=0)),
        ({"settle": 0}, ShadowOptions(settle=0)),
        ({"to": "Iceberg-Only"}, ShadowOptions(to=Stage.ICEBERG_ONLY)),
    ],
)
def test_values(given, expected):
    assert parse(given) == expected


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        *(({"waits": bad}, "one duration for each of the three steps") for bad in ("", "30d", "1d,1d,1d,1d", [], 0)),
        ({"waits": "30,14,30"}, "--waits: '30' needs a unit"),
        ({"wait": "-1d"}, "--wait: '-1d' is not a duration"),
        ({"settle": "5"}, "--settle: '5' needs a unit"),
        ({"to": "reads"}, "dual-write, reads-on-iceberg, iceberg-only, retired"),
        ({"view_dialect": "hive"}, "spark, trino"),
        ({"view": ""}, "--view is empty"),
    ],
)
def test_mistakes(given, complaint):
    with pytest.raises(UsageError, match=re.escape(complaint)):
        parse(given)
