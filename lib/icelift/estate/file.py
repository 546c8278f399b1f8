"""The estate file: defaults, and the tables or patterns that override them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icelift.catalogs.config_documents import expand, parse_document, unknown_key
from icelift.commands.estate import RunTable
from icelift.commands.shadow import ShadowReconcile
from icelift.commands.switchover import Cutover, Finalize
from icelift.core.errors import UsageError
from icelift.core.option_model import choose
from icelift.core.option_types import whole_number
from icelift.core.options import options_of
from icelift.estate.settings import DEFAULT_WAVE, SETTINGS, TOP_LEVEL, VERSION, arguments_of

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class EstateEntry:
    """One item under `tables:`."""

    source: str  # as typed; it may be a pattern
    settings: Settings


@dataclass(frozen=True)
class Estate:
    """An estate file, checked."""

    path: str
    defaults: Settings
    entries: tuple[EstateEntry, ...]
    waves: tuple[str, ...]  # in order
    parallel: int = 4
    max_failures: int = 10


def parse_estate(text: str, path: str) -> Estate:
    content = _keyed(parse_document(text, path), tuple(TOP_LEVEL), path)
    if whole_number(content.get("version", VERSION), f"{path}: version", 1, 10**9) > VERSION:
        raise UsageError(f"{path} is for a newer icelift (version {content['version']}). Upgrade icelift.")
    if not (isinstance(content.get("tables"), list) and content["tables"]):
        raise UsageError(f"{path} needs `tables:`, with a line such as `- source: hive.sales.orders` for each.")
    defaults = _settings(content.get("defaults", {}), f"{path}: defaults")
    entries = tuple(_entry(item, defaults, f"{path}: table {n}") for n, item in enumerate(content["tables"], 1))
    used = {(defaults | dict(entry.settings)).get("wave", DEFAULT_WAVE) for entry in entries}
    waves = _texts(content["waves"], f"{path}: waves") if "waves" in content else sorted(used, key=_naturally)
    if unknown := sorted(used - set(waves)):
        raise UsageError(
            f"{path}: a table is in the wave {unknown[0]!r}, and `waves` lists only {', '.join(waves)}. "
            "Give it, or `defaults`, one of those as its `wave`."
        )
    return Estate(
        path,
        defaults,
        entries,
        tuple(dict.fromkeys(waves)),
        whole_number(content.get("parallel", Estate.parallel), f"{path}: parallel", 1, 64),
        whole_number(content.get("max_failures", Estate.max_failures), f"{path}: max-failures", 0, 10**9),
    )


def check_settings(settings: Settings, where: str) -> None:
    """So that a slip in the last table shows before the first is begun."""
    try:
        values = RunTable.parse(arguments_of(settings, "run")).values
        options_of(values | {"schema": None})  # which may be a file
        for model in (Cutover, Finalize, ShadowReconcile):
            model.parse(arguments_of(settings, model.command))
    except UsageError as error:
        raise UsageError(f"{where}: {str(error).removeprefix('--')}") from None


def _entry(item: Any, defaults: Settings, where: str) -> EstateEntry:
    given = {"source": item} if isinstance(item, str) else item
    named = {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
    if not (isinstance(source := named.get("source"), str) and source.strip()):
        raise UsageError(f"{where} needs a `source:`, such as hive.sales.orders or a folder.")
    where = f"{where} ({source.strip()})"
    settings = _settings({key: value for key, value in given.items() if str(key).lower() != "source"}, where)
    check_settings({**defaults, **settings}, where)
    return EstateEntry(expand(source, where).strip(), settings)


def _settings(given: Any, where: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in _keyed(given, tuple(SETTINGS), where).items():
        form, place = SETTINGS[key].form, f"{where}: {key.replace('_', '-')}"
        if form.is_mapping and isinstance(value, dict):
            settings[key] = {str(name): _text(item, f"{place}: {name}") for name, item in value.items()}
        elif form.is_list and isinstance(value, list):
            settings[key] = _texts(value, place)
        elif form.choices:
            settings[key] = choose(_text(value, place), place, form.choices)
        else:
            settings[key] = _text(value, place) if form.is_code else expand(_text(value, place), place)
    return settings


def _keyed(given: Any, known: tuple[str, ...], where: str) -> dict[str, Any]:
    """A key may be spelled as the flag or as the keyword argument. One without a value is left out."""
    if not isinstance(given, dict):
        raise UsageError(f"{where} must hold keys and values.")
    keyed, spelled = {}, [key.replace("_", "-") for key in known]
    for typed, value in given.items():
        key = str(typed).strip().lower().lstrip("-").replace("-", "_")
        if key not in known:
            raise unknown_key(where, str(typed), spelled, f"The keys are: {', '.join(spelled)}.")
        if key in keyed:
            raise UsageError(f"{where}: {typed} is given twice.")
        if value is None and key == "skip":
            raise UsageError(f"{where}: skip has no value. Give the reason, or true.")
        keyed[key] = value
    return {key: value for key, value in keyed.items() if value is not None}


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{where} takes one value. Put quotes around one that starts with a bracket or a brace.")
    return value.strip()


def _texts(value: Any, where: str) -> list[str]:
    items = value if isinstance(value, list) else _text(value, where).split(",")
    return [_text(item, where) for item in items]


def _naturally(name: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"([0-9]+)", name)]
