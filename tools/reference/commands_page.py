"""docs/reference/commands.md. An option that several commands share is described once."""

from collections import Counter
from collections.abc import Iterable, Iterator

from icelift.cli.parser import flags_of
from icelift.commands.registry import COMMANDS, STAGES, Command
from icelift.core.option_model import OWN_SECTION, Option
from icelift.estate.file import SETTINGS
from tools.reference.markdown import anchor, code_block, page, table, ticked

_VALUES = """
## Values

A list takes commas, or the flag again. A switch such as `--yes` stands alone, or takes `true` or `false`. Sizes are
bytes, or take a unit in powers of 1,024. Durations other than `0` need a unit, as in `90s`, `15m`, `2h` or `7d`.

Column names match in any case, and `a.b` reaches into a struct. Put backticks or double quotes around a name with
spaces or punctuation.

Types are `boolean`, `int`, `long`, `float`, `double`, `decimal(p,s)`, `date`, `timestamp`, `timestamptz`, `string`,
`uuid`, `fixed(n)`, `binary`, `list<T>`, `map<K, V>` and `struct<name: T>`. Spark's and Hive's spellings work too, but
`timestamp` is Iceberg's, with no zone: Spark's `TIMESTAMP` is `timestamptz`. Without `--schema`, a folder of
Parquet files has its [types inferred](parquet.md#types).
"""
_NOTES = {
    "Columns": "Apart from `--schema`, these name columns as the source does.",
    "Maintenance policy": "A default applies only where neither the config's policy nor the table says otherwise.",
}
_ESTATE = "These flags are also settings of an estate file, under the same name unless another is given."


def render() -> str:
    uses = Counter(_identity(option) for command in COMMANDS.values() for option in flags_of(command))
    flags = (option for command in COMMANDS.values() for option in flags_of(command))
    shared = {_identity(one): one for one in flags if uses[_identity(one)] > 1 and one.section != OWN_SECTION}
    overview = [(stage, ", ".join(map(_link, commands))) for stage, commands in STAGES.items()]
    return page(
        "Commands",
        "lib/icelift/commands",
        "`icelift COMMAND --help` gives the same in short. Each command but `mcp` is also a [function](python.md).",
        table(("Stage", "Commands"), overview),
        _VALUES,
        *(block for stage, commands in STAGES.items() for block in _stage(stage, commands, shared)),
        "## Shared options",
        *_sections(shared.values()),
        "## Options in an estate file",
        _ESTATE,
        table(("Settings", "Go to"), _estate_rows()),
    )


def _identity(option: Option) -> tuple[str, str, str]:
    return option.section, option.name, option.summary


def _link(command: Command) -> str:
    return f"[`{command.name}`](#{anchor(command.name)})"


def _stage(title: str, commands: Iterable[Command], shared: dict[tuple[str, str, str], Option]) -> Iterator[str]:
    yield f"## Stage: {title}"
    for command in commands:
        own = [option for option in flags_of(command) if _identity(option) not in shared]
        others = _by_section(option for option in flags_of(command) if _identity(option) in shared)
        yield from (f"### {command.name}", command.summary, code_block("sh", command.example_line))
        yield _options(sorted(own, key=lambda option: not option.is_required)) if own else ""
        yield "\n".join(
            f"- [{section}](#{anchor(section)}): {ticked(option.flag for option in options)}"
            for section, options in others.items()
        )


def _sections(options: Iterable[Option]) -> Iterator[str]:
    for section, members in sorted(_by_section(options).items()):
        yield from (f"### {section}", _NOTES.get(section, ""), _options(members))


def _by_section(options: Iterable[Option]) -> dict[str, list[Option]]:
    sections: dict[str, list[Option]] = {}
    for option in options:
        sections.setdefault(option.section, []).append(option)
    return sections


def _options(options: Iterable[Option]) -> str:
    rows = (
        (f"`{one.flag}`", _value(one), f"{'**Required.** ' * one.is_required}{one.describe(in_full=True)}")
        for one in options
    )
    return table(("Flag", "Value", "Meaning"), rows)


def _value(option: Option) -> str:
    return "a switch" if option.is_switch else ticked(option.metavar.split("|"))


def _estate_rows() -> list[tuple[str, str]]:
    keys: dict[tuple[str, ...], list[str]] = {}
    for key, option in SETTINGS.items():
        renamed = f" for `{option.flag}`" if option.flag != f"--{key.replace('_', '-')}" else ""
        keys.setdefault(option.estate, []).append(f"`{key.replace('_', '-')}`{renamed}")
    return [(", ".join(names), ticked(commands)) for commands, names in keys.items() if commands]
