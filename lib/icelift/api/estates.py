"""Migrating an estate, and the commands that take a whole wave."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

from icelift.api import running
from icelift.api.arguments import (
    EstateArguments,
    Location,
    RunArguments,
    ShadowStartArguments,
)
from icelift.core.errors import IceliftError, UsageError
from icelift.core.locations import in_scheme
from icelift.core.options import Options, flag_of, whole_number
from icelift.core.report import Lag, Report
from icelift.core.results.estate import TableOutcome

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.estate.file import Estate
    from icelift.estate.members import Member
    from icelift.state.context import Context
    from icelift.state.locate import Found

Work = Callable[["Context", Any, Options], None]
_LOOKS_ONLY = ("status", "verify", "health", "shadow reconcile")  # so no number of failures stops them


class _RunArguments(RunArguments, EstateArguments, total=False):
    pass


class _MemberArguments(ShadowStartArguments, total=False):
    dry_run: bool | str


def run(estate: Location, **arguments: Unpack[RunArguments]) -> Report:
    """Migrate the tables of an estate file, wave by wave and several at once. A rerun skips what is done."""
    from icelift.estate.run_table import migrate_member, record_failure
    from icelift.estate.settings import SHADOW_ONLY
    from icelift.maintenance.table import Asked

    def attend(member: Member, context: Context, table: Target, options: Options) -> str | None:
        try:
            if member.settings.get("strategy") != "shadow" and (
                key := next(iter(member.settings.keys() & SHADOW_ONLY), None)
            ):
                raise UsageError(f"{key.replace('_', '-')} is for `strategy: shadow`. Leave it out for this table.")
            why = migrate_member(context, member, table, options, Asked())
        except IceliftError as error:
            if not context.controls.dry_run:
                record_failure(context, table, error)
            raise
        if not context.controls.dry_run:
            record_failure(context, table, None)
        return why

    return _Wave("run", {**arguments, "estate": estate}, attend, _MemberArguments).run(_RunArguments)


def run_on(
    command: str,
    target: str | None,
    arguments: Mapping[str, Any],
    work: Work,
    accepted: type,
    source: Location | None = None,
) -> Report:
    """For one table, or for those of an estate."""
    if arguments.get("estate") is None or target is not None or source is not None:
        return running.run(command, source, target, arguments, _alone(arguments, work), accepted)
    from icelift.estate.run_table import NOT_MIGRATED, find_member, last_failure, why_passed_over

    def attend(member: Member, context: Context, table: Target, options: Options) -> str | None:
        if why := why_passed_over(command, context, table, find_member(context, member, table)):
            return f"{why} {last_failure(context, table) or ''}".strip() if why == NOT_MIGRATED else why
        work(context, table, options)
        return None

    return _Wave(command, arguments, attend, accepted).run(accepted)


def check_one_or_many(has_target: bool, arguments: Mapping[str, Any]) -> None:
    if not has_target:
        raise UsageError("Missing option '--target'. Give a table, or an --estate.")
    if key := next((key for key in EstateArguments.__annotations__ if arguments.get(key) is not None), None):
        raise UsageError(f"{flag_of(key)} is for an estate, and --target for one table. Leave one out.")


def chosen_members(context: Context, arguments: Mapping[str, Any]) -> tuple[Estate, list[Member]]:
    """The tables of --estate that --wave and --only leave."""
    from icelift.estate.file import parse_estate
    from icelift.estate.members import members_of
    from icelift.estate.patterns import is_like
    from icelift.sources.source import is_location
    from icelift.storage.text import read_text

    path, waves, patterns = os.fspath(arguments["estate"]), _listed(arguments, "wave"), _listed(arguments, "only")
    estate = parse_estate(read_text(context.stores, path, "--estate"), path)
    if unknown := next((wave for wave in waves if wave not in estate.waves), None):
        raise UsageError(f"--wave: {path} has no wave {unknown!r}. It has: {', '.join(estate.waves)}.")
    with context.step("list", "Finding the estate's tables"):
        everyone = members_of(context, estate)
    context.report.source_folders = [member.source for member in everyone if is_location(member.source)]
    members = [member for member in everyone if not waves or member.wave in waves]
    if idle := next((one for one in patterns if not any(is_like(m.source, one) for m in members)), None):
        raise UsageError(f"--only: no source of {path} matches {idle}.")
    if not (members := [m for m in members if not patterns or any(is_like(m.source, one) for one in patterns)]):
        raise UsageError(f"{path} has no tables{' in that wave' * bool(waves)}. Check its patterns.")
    return estate, members


def _listed(arguments: Mapping[str, Any], key: str) -> list[str]:
    given = arguments.get(key)
    texts = [] if given is None else [given] if isinstance(given, str | int) else given
    items = [part.strip() for text in texts for part in str(text).split(",")]
    if not all(items):  # an unset shell variable must not mean "every table"
        raise UsageError(f"{flag_of(key)} is empty. Give it a value, or leave the option out.")
    return items


def _alone(arguments: Mapping[str, Any], work: Work) -> Work:
    def checked(context: Context, table: Target | None, options: Options) -> None:
        check_one_or_many(table is not None, arguments)
        work(context, table, options)

    return checked


@dataclass(frozen=True)
class _Wave:
    command: str
    arguments: Mapping[str, Any]
    attend: Callable[[Member, Context, Target, Options], str | None]  # says why, if it did nothing
    accepted_for_one: type

    def run(self, accepted: type) -> Report:
        return running.run(self.command, None, None, self.arguments, lambda context, *_: self._work(context), accepted)

    def _work(self, context: Context) -> None:
        from icelift.estate.scheduler import in_waves, raise_failures

        get, (estate, members) = self.arguments.get, chosen_members(context, self.arguments)
        parallel = whole_number(get("parallel") or estate.parallel, "--parallel", 1, 64)
        if self.command == "cutover" and (get("pause_command") or any("pause_command" in m.settings for m in members)):
            parallel = 1  # only the main thread learns of a SIGTERM, on which the writers must be resumed
        limit = estate.max_failures if get("max_failures") is None else get("max_failures")
        most = None if self.command in _LOOKS_ONLY else whole_number(limit, "--max-failures", 0, 10**9)
        report, started = context.report, time.monotonic()
        report.estate = tuple(
            in_waves(members, lambda one: self._outcome(context, one), parallel, most, context.engine.progress)
        )
        report.seconds["tables"] = round(time.monotonic() - started, 3)
        raise_failures(report.estate)

    def _outcome(self, whole: Context, member: Member) -> TableOutcome:
        from icelift.estate.run_table import NOT_MIGRATED, find_member
        from icelift.migration.target_state import has_changed_since_verified

        reasons: list[str | None] = []
        standing: list[Found | None] = []

        def work(context: Context, table: Target, options: Options) -> None:
            try:
                reasons.append(self.attend(member, context, table, options))
            finally:
                with suppress(IceliftError, OSError):
                    standing.append(find_member(replace(context, report=Report(self.command)), member, table))

        given = {
            key: value
            for key, value in self.arguments.items()
            if key not in (*EstateArguments.__annotations__, "progress")
        }
        source = in_scheme(member.source, whole.scheme_of(member.source)) if self.command == "run" else None
        started = time.monotonic()
        try:
            arguments = member.arguments_for(self.command) | given
            report = running.run(self.command, source, member.target, arguments, work, self.accepted_for_one)
        except IceliftError as error:
            report = error.report or Report(self.command, error.status, error.exit_code, str(error))
        whole.report.absorb(report)
        why, found = next(iter(reasons), None), next(iter(standing), None)
        state = found.state if found else None
        is_verified = bool(
            found and found.state.fully_verified and not has_changed_since_verified(found.table.metadata, found.state)
        )
        return TableOutcome(
            member.source,
            str(found.target) if found else member.target,
            member.wave,
            report.status if why is None else "pending" if why.startswith(NOT_MIGRATED) else "skipped",
            report.error
            or why
            or (f"It lags by {report.lag}." if self.command == "status" and report.lag not in (None, Lag()) else None),
            (state.shadow.stage if state.shadow else state.phase).value if state else None,
            state.feeds[0].strategy if state else report.plan.strategy if report.plan else None,
            is_verified and report.status != "differs",
            report.committed,
            round(time.monotonic() - started, 3),
            found.table.metadata_location if found else None,
            tuple(report.findings),
        )
