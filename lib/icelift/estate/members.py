"""The tables of an estate, with its patterns matched and each table's settings worked out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from icelift.catalogs.spec import FALSE, TRUE
from icelift.catalogs.target import parse_target
from icelift.core.errors import UsageError
from icelift.core.findings import Code, warning
from icelift.core.locations import contains, join, parent, resolve, scheme_of
from icelift.estate.file import Estate, EstateEntry, Settings, check_settings
from icelift.estate.patterns import PatternMatcher, is_like
from icelift.estate.settings import DEFAULT_WAVE, arguments_of
from icelift.estate.target_names import filled_in, target_for
from icelift.sources.source import is_location, source_name
from icelift.state.context import Context

_SCHEMA_FILE = re.compile(r"\S+\.(json|sql|ddl|txt)", re.IGNORECASE)
_SQL_FILE = re.compile(r"\S+\.sql", re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    """A table of an estate, with all of its settings."""

    source: str
    target: str
    wave: str
    settings: Settings

    @property
    def why_excluded(self) -> str | None:
        reason = self.settings.get("skip", "false")
        if reason.lower() in FALSE:
            return None
        return "The estate file leaves it out." if reason.lower() in TRUE else reason

    def arguments_for(self, command: str) -> dict[str, Any]:
        return arguments_of(self.settings, command)


def members_of(context: Context, estate: Estate, *, includes_lost: bool) -> list[Member]:
    """In the order of their waves. A table that is named wins over a pattern, and a later pattern over an earlier.

    With `includes_lost`, a pattern also matches a migrated table whose catalog entry has gone.
    """
    matcher = PatternMatcher(context, includes_lost=includes_lost)
    anchored = [(entry, _anchored(context, estate, entry.source)) for entry in estate.entries]
    context.typed |= {text for _, text in anchored}
    patterns = {text for _, text in anchored if matcher.is_pattern(text)}
    merged: dict[str, dict[str, Any]] = {}
    named: set[str] = set()
    for entry, text in sorted(anchored, key=lambda pair: pair[1] not in patterns):
        settings = {**estate.defaults, **entry.settings}
        if text in patterns:
            sources = _not_excluded(context, estate, entry, matcher.sources(text, settings.get("target")))
        else:
            name = source_name(text, context.config)
            if name in named:
                raise UsageError(f"{estate.path} names {entry.source} twice. Keep one.")
            named.add(name)
            sources = [name]
            if "skip" in entry.settings and patterns and name not in merged:
                message = f"{estate.path} skips {entry.source}, which no pattern matches. Check its spelling."
                context.reporter.add(warning(Code.NO_DATA, message))
        for source in sources:
            merged[source] = merged.get(source, dict(estate.defaults)) | dict(entry.settings)
            # An orchestrator must be able to tell the waves from the file alone.
            if (wave := merged[source].get("wave")) != settings.get("wave"):
                raise UsageError(
                    f"{estate.path}: a pattern puts {source} in the wave {wave}. Give {entry.source} a `wave`."
                )
    members = [_member(context, estate, source, settings) for source, settings in merged.items()]
    _check_apart(estate, members)
    return sorted(members, key=lambda member: estate.waves.index(member.wave))


def _not_excluded(context: Context, estate: Estate, entry: EstateEntry, sources: Sequence[str]) -> list[str]:
    given = entry.settings.get("exclude", estate.defaults.get("exclude", ()))
    exclusions = [part.strip() for part in given.split(",")] if isinstance(given, str) else given
    idle = [one for one in exclusions if "exclude" in entry.settings and not any(is_like(s, one) for s in sources)]
    for pattern in idle if sources else [entry.source]:
        context.reporter.add(warning(Code.NO_DATA, f"{estate.path}: no table matches {pattern}."))
    return [source for source in sources if not any(is_like(source, one) for one in exclusions)]


def _check_apart(estate: Estate, members: Sequence[Member]) -> None:
    active = [member for member in members if not member.why_excluded]
    targets = Counter(member.target.lower() for member in active)
    if clash := next((member for member in active if targets[member.target.lower()] > 1), None):
        raise UsageError(
            f"{estate.path} sends both {clash.source} and another table to {clash.target}. Give each a `target`."
        )
    places = [(member, resolve(member.settings["location"])) for member in active if "location" in member.settings]
    taken = [*places, *((member, member.source) for member in members if is_location(member.source))]
    for (member, place), (other, folder) in product(places, taken):
        if other is not member and (contains(place, folder) or contains(folder, place)):
            raise UsageError(
                f"{estate.path}: the location of {member.source} overlaps {folder}, which is another table's. "
                "Give each a folder of its own, as with {table}."
            )


def _member(context: Context, estate: Estate, source: str, settings: dict[str, Any]) -> Member:
    check_settings(settings, f"{estate.path}: {source}")
    settings |= {key: filled_in(settings[key], source) for key in ("view", "trino_view", "location") if key in settings}
    settings |= _files_beside(estate, settings)
    member = Member(source, target_for(source, settings.get("target")), settings.get("wave", DEFAULT_WAVE), settings)
    if member.why_excluded:
        return member
    target = parse_target(member.target, context.config, option=f"{estate.path}: the target of {source}")
    return Member(source, str(target), member.wave, settings)


def _files_beside(estate: Estate, settings: Settings) -> dict[str, Any]:
    """The settings that name files, with relative paths taken from the estate file's folder."""
    paths: dict[str, Any] = {key: _beside(estate, settings[key]) for key in ("location", "suite") if key in settings}
    if _SCHEMA_FILE.fullmatch(settings.get("schema", "")):
        paths["schema"] = _beside(estate, settings["schema"])
    if "check" in settings:
        checks = [settings["check"]] if isinstance(settings["check"], str) else settings["check"]
        paths["check"] = [_beside(estate, one) if _SQL_FILE.fullmatch(one) else one for one in checks]
    return paths


def _anchored(context: Context, estate: Estate, typed: str) -> str:
    """Three names with dots between them are a table, even if their catalog is misspelt."""
    is_name = "/" not in typed and (
        typed.count(".") == 2 or typed.partition(".")[0].lower() in context.config.catalog_names
    )
    return typed if is_name else _beside(estate, typed)


def _beside(estate: Estate, path: str) -> str:
    is_relative = scheme_of(path) == "file" and not path.startswith(("/", "~", "file:"))
    return join(parent(resolve(estate.path)), path) if is_relative else path
