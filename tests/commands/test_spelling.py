"""A message's flags, respelled for Python."""

import pytest

from icelift.commands.spelling import as_arguments


@pytest.mark.parametrize(
    ("message", "respelled"),
    [
        ("--sort-by: expected ','", "sort_by: expected ','"),
        ("--property: icelift sets it", "properties: icelift sets it"),
        ("--profile: 'maybe' is not a choice", "profile: 'maybe' is not a choice"),
        ("Pass --yes to go ahead, or --dry-run.", "Pass yes=True to go ahead, or dry_run=True."),
        ("It was started with --sync false.", "It was started with sync=False."),
        ('To keep them, pass --cast "id long".', 'To keep them, pass cast="id long".'),
        ("Leave it out with --exclude '/a/it'\"'\"'s b'.", 'Leave it out with exclude="/a/it\'s b".'),
        ("Pass --switch recreate, or --retention 0.", 'Pass switch="recreate", or retention="0".'),
        ("--wave and --only choose tables", "`wave` and `only` choose tables"),
        ("It needs `--resume-command`.", "It needs `resume_command`."),
    ],
)
def test_a_flag_becomes_an_argument(message, respelled):
    assert as_arguments(message) == respelled


@pytest.mark.parametrize(
    "message",
    [
        "Run rollback --discard-changes --yes.",
        "Run icelift evolve --target db.t --scheme s3a --yes.",
        "Start it with --packages a:b:1.",
        "/data/a--drop/b is no table, nor is x--cast.",
        "Use --dropped.",
    ],
)
def test_a_command_line_and_others_words_stay(message):
    assert as_arguments(message) == message
