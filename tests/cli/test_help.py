"""What --help shows. None of this starts Spark."""

import re
import shlex

import pytest

import icelift
from icelift.cli.parser import parse
from icelift.commands.registry import COMMANDS, GROUPS, STAGES


def shown(capsys, *arguments):
    assert icelift.main(arguments) == 0
    return capsys.readouterr().out


def test_each_command_is_listed_once_under_its_stage(capsys):
    listed = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", shown(capsys), re.MULTILINE))
    assert list(listed) == ["Options", *STAGES]
    names = {stage: re.findall(r"^  (\S+)", listed[stage], re.MULTILINE) for stage in STAGES}
    assert sorted(name for stage in STAGES for name in names[stage]) == sorted({name.split()[0] for name in COMMANDS})
    assert names["Cut over"][:3] == ["cutover", "migrate", "rollback"]


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_lists_its_commands(capsys, group):
    below = {name.removeprefix(group).split()[0] for name in COMMANDS if name.startswith(f"{group} ")}
    assert set(re.findall(r"^  (\w\S*)  ", shown(capsys, *group.split(), "--help"), re.MULTILINE)) == below


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_ends_with_an_example_that_parses(capsys, name):
    *_, title, example = shown(capsys, *name.split(), "--help").splitlines()
    program, *arguments = shlex.split(example)
    assert (title, program) == ("Example:", "icelift")
    command, given = parse(arguments)
    assert command.model.parse(given).command == name


def test_a_switch_shows_a_value_only_where_it_is_on_by_default(capsys):
    text = shown(capsys, "verify", "--help") + shown(capsys, "--help")
    assert "bool" not in text.lower()
    for row in (r"--strict-schema  +Fail", r"--verbose  +Show", r"--version  +Show", r"--profile \[true\|false\]  "):
        assert re.search(row, text)


@pytest.mark.parametrize(
    ("flags", "sync", "verbose"),
    [
        ([], None, False),
        (["--sync", "false", "--verbose"], False, True),
        (["--sync", "--verbose", "false"], True, False),
        (["--sync=false", "--verbose", "true"], False, True),
    ],
)
def test_the_forms_of_a_switch(flags, sync, verbose):
    command, arguments = parse(["shadow", "start", *flags, "--source", "a", "--target", "b"])
    given = command.model.parse(arguments)
    assert (given.sync, given.verbose) == (sync, verbose)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["ctsa"], "Did you mean 'ctas'? See: icelift --help"),
        (["shadow", "nope"], "No such command 'nope'. See: icelift shadow --help"),
        (["shadow start"], "No such command"),
        (["wap"], "Missing command. See: icelift wap --help"),
        (["ctas", "--source", "a"], "Missing option '--target'. See: icelift ctas --help"),
        (["sync", "--yes", "please"], "--yes: 'please' is not a choice. Use one of: true, false."),
    ],
)
def test_mistakes(capsys, arguments, complaint):
    assert icelift.main(arguments) == 2
    assert complaint in " ".join(capsys.readouterr().err.split())


def test_the_version(capsys):
    assert re.fullmatch(r"icelift \d\S+\n", shown(capsys, "--version"))
