"""The registry and its models. None of this starts Spark."""

import re
from datetime import timedelta

import pytest

import icelift
from icelift.commands.estate import RunTableOptions
from icelift.commands.maintenance import EvolveOptions, MaintainOptions
from icelift.commands.migration import CtasOptions
from icelift.commands.registry import COMMANDS, JOBS
from icelift.commands.shadow import ShadowStartOptions
from icelift.commands.switchover import CutoverOptions
from icelift.core.checks import Checks, checks_of
from icelift.core.controls import Controls, ShadowOptions, controls_of, shadow_options_of
from icelift.core.maintenance_policy import POLICY_KEYS, Policy, PolicyGroup
from icelift.core.options import Options, options_of, parse_options
from icelift.estate.file import SETTINGS


def parse(model, **given):
    return model.parse({name: "x" for name, option in model.options().items() if option.is_required} | given)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_model_is_its_commands_and_python_exports_it(name):
    assert COMMANDS[name].model.command == name
    assert (COMMANDS[name].function_name in icelift.__all__) == (name in JOBS)


@pytest.mark.parametrize("name", JOBS)
def test_the_defaults_that_are_shown_are_those_of_the_frozen_values(name):
    values = parse(JOBS[name].model).values
    if JOBS[name].module != "maintenance":  # whose file size is a policy's, and no table property
        assert options_of(values) == Options()
    assert controls_of(values) == Controls()
    assert checks_of(values, open) == Checks()
    assert shadow_options_of(values) == ShadowOptions()


def test_and_those_of_a_policy_which_count_only_when_they_are_given():
    assert set(PolicyGroup.options()) == set(POLICY_KEYS)
    assert Policy(**PolicyGroup.parse({}).values) == Policy()
    given = parse(MaintainOptions, min_files=5, budget="none", yes=True)
    assert given.chosen(PolicyGroup) == {"min_files": 5, "budget": None}


def test_each_setting_of_an_estate_goes_only_to_commands_that_take_it():
    for option in SETTINGS.values():
        for command in option.estate:
            assert option.name in (RunTableOptions if command == "run" else JOBS[command].model).options()


@pytest.mark.parametrize(
    ("model", "own", "text"),
    [
        (CtasOptions, {"rename": {"id": "key", "a.b": "my name", "x -- y": "z"}}, "id=key, a.b=`my name`, `x -- y`=z"),
        (CtasOptions, {"rename": {"`a.b`": "c.d"}}, "`a.b` = `c.d`"),
        (CtasOptions, {"cast": {"id": "long", "unit price": "decimal(9, 2)"}}, "id long, `unit price` decimal(9,2)"),
        (CtasOptions, {"partition_types": {"month": "int"}}, "month int"),
        (CtasOptions, {"compute": {"total": "round(a * b, 2)"}}, "total = round(a * b, 2)"),
        (CtasOptions, {"drop": ["a", "b.c"]}, "a, b.c"),
        (CtasOptions, {"drop": ("a",)}, "a"),
        (CtasOptions, {"properties": {"a": 1, "b": True}}, "a=1, b=true"),
        (CtasOptions, {"target_file_size": 2**20}, "1MB"),
        (EvolveOptions, {"add": {"note": "string comment 'free'"}}, "note string comment 'free'"),
        (EvolveOptions, {"widen": {"id": "long"}}, "id long"),
        (CutoverOptions, {"max_pause": timedelta(minutes=90)}, "1.5h"),
        (CutoverOptions, {"max_pause": 0.5}, "0.5s"),
        (CutoverOptions, {"yes": True}, "TRUE"),
        (ShadowStartOptions, {"waits": [timedelta(days=1), 60, "0"]}, "1d,1m,0"),
    ],
)
def test_pythons_own_values_read_as_their_text_does(model, own, text):
    assert parse(model, **own).values == parse(model, **dict.fromkeys(own, text)).values != parse(model).values


def test_a_mapping_is_recorded_in_a_form_that_reads_back():
    options = parse_options({"rename": {"a b": "c, d"}, "compute": {"e f": "concat(a, ',')"}, "cast": {"g=": "int"}})
    assert parse_options(options.shaping()) == options


@pytest.mark.parametrize(
    ("model", "given", "complaint"),
    [
        (CtasOptions, {"drop": [None]}, "--drop takes text, and was given a value of the type NoneType"),
        (CtasOptions, {"drop": {"a": "b"}}, "--drop takes text, and was given a value of the type dict"),
        (CtasOptions, {"cast": {"a": "int, b int"}}, "--cast: expected one value for a"),
        (CtasOptions, {"compute": {"a": "1, b = 2"}}, "--compute: expected one value for a"),
        (CtasOptions, {"rename": {"a": ""}}, "--rename: expected a name"),
        (CtasOptions, {"batch_size": "9" * 400}, "is not a size"),
        (CtasOptions, {"target": None}, "Missing option --target"),
        (CtasOptions, {"spark": "local"}, "takes a SparkSession"),
        (CtasOptions, {"progress": print}, "takes an object with start and advance"),
        (CtasOptions, {"config": ["a"]}, "--config takes text"),
        (CutoverOptions, {"max_pause": timedelta(seconds=-1)}, "is not a duration"),
        (CutoverOptions, {"parallel": 0}, "not a whole number from 1 to 64"),
        (CutoverOptions, {"wave": ""}, "--wave is empty"),
        (EvolveOptions, {"partition_by": " "}, "--partition-by is empty"),
    ],
)
def test_mistakes(model, given, complaint):
    with pytest.raises(icelift.UsageError, match=re.escape(complaint)):
        parse(model, **given)
