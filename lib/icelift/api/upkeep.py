"""The commands for day two. They take any Iceberg table, whoever made it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

from icelift.api.arguments import (
    AdviseArguments,
    AwsOptimizersArguments,
    EvolveArguments,
    HealthArguments,
    Location,
    MaintainArguments,
    Settings,
)
from icelift.api.estates import check_one_or_many, run_on
from icelift.api.running import run
from icelift.core.errors import UsageError
from icelift.core.evolution_options import Wanted, parse_wanted
from icelift.core.maintenance_policy import parse_settings
from icelift.core.options import Options, choose, flag_of, is_on, whole_number
from icelift.core.report import Report
from icelift.core.results.maintenance import Grade

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.maintenance.table import Asked
    from icelift.state.context import Context


def evolve(target: str, **arguments: Unpack[EvolveArguments]) -> Report:
    """Change a table's partitioning, sort order or columns, and on request rewrite its old data."""
    from icelift.maintenance.evolution import evolve as evolve_command
    from icelift.maintenance.evolution.scheme import change_scheme
    from icelift.maintenance.table import open_subject

    def work(context: Context, table: Target, options: Options) -> None:
        wanted, rewrites = parse_wanted(arguments, options), is_on(arguments, "rewrite")
        subject = open_subject(context, table, _asked(arguments), dict(wanted.properties))
        if (scheme := arguments.get("scheme")) is None:
            evolve_command.evolve(subject, wanted, rewrites=rewrites)
        elif wanted != Wanted() or rewrites:
            raise UsageError("--scheme is a commit of its own. Give the other changes in a second evolve.")
        else:
            change_scheme(subject, choose(scheme, "--scheme", ("s3", "s3a", "s3n")))

    return run("evolve", None, target, arguments, work, EvolveArguments)


def health(target: str | None = None, **arguments: Unpack[HealthArguments]) -> Report:
    """Grade a table, a namespace or a catalog from its metadata, and rank what to mend first."""
    from icelift.maintenance import health as grading

    def work(context: Context, name: str) -> None:
        fail_on = choose(arguments.get("fail_on") or "none", "--fail-on", ("none", "warning", "critical"))
        extras = grading.Extras(
            is_on(arguments, "orphans"),
            is_on(arguments, "missing_files"),
            None if fail_on == "none" else cast(Grade, fail_on),
        )
        grading.health(context, name, _asked(arguments), extras)

    return _run_on_many("health", target, arguments, work, HealthArguments)


def maintain(target: str | None = None, **arguments: Unpack[MaintainArguments]) -> Report:
    """Compact, expire and clean up a table, a namespace or a catalog, as far as each table needs it."""
    from icelift.maintenance import maintain as maintain_command

    def work(context: Context, name: str) -> None:
        maintain_command.maintain(context, name, _asked(arguments))

    return _run_on_many("maintain", target, arguments, work, MaintainArguments)


def policy(target: str, **arguments: Unpack[Settings]) -> Report:
    """Show the maintenance policy that applies to a table, and where each value comes from."""
    from icelift.maintenance.table import open_subject

    def work(context: Context, table: Target, _: Options) -> None:
        context.report.policy = tuple(open_subject(context, table, _asked(arguments)).settings)

    return run("policy", None, target, arguments, work, Settings)


def advise(target: str, queries: Location, **arguments: Unpack[AdviseArguments]) -> Report:
    """Try partitionings and sort orders on a sample, and show what a file of your queries would scan under each."""
    from icelift.maintenance.advice import advise as advise_command
    from icelift.maintenance.advice.queries import DIALECTS
    from icelift.maintenance.table import open_subject
    from icelift.storage.text import read_text

    def work(context: Context, table: Target, _: Options) -> None:
        dialect = choose(arguments.get("dialect") or "auto", "--dialect", ("auto", *DIALECTS))
        rows = whole_number(arguments.get("sample_rows") or 500_000, "--sample-rows", 1000, 10**9)
        text = read_text(context.stores, os.fspath(queries), "--queries")
        subject = open_subject(context, table, _asked(arguments))
        advise_command.advise(subject, text, DIALECTS if dialect == "auto" else [dialect], rows)

    return run("advise", None, target, arguments, work, AdviseArguments)


def aws_optimizers(target: str, role: str, **arguments: Unpack[AwsOptimizersArguments]) -> Report:
    """Set Glue's table optimizers from the table's maintenance policy."""
    from icelift.aws.arns import parse_arn
    from icelift.aws.optimizers import configure
    from icelift.maintenance.table import open_subject

    def work(context: Context, table: Target, _: Options) -> None:
        arn = parse_arn(role, "role", "--role")
        configure(open_subject(context, table, _asked(arguments)), arn)

    return run("aws optimizers", None, target, arguments, work, AwsOptimizersArguments)


def _run_on_many(
    command: str, name: str | None, arguments: Mapping[str, Any], work: Callable[[Context, str], None], accepted: type
) -> Report:
    if name is None:
        return run_on(command, None, arguments, lambda context, table, _: work(context, str(table)), accepted)

    def named(context: Context, *_: object) -> None:
        context.report.target = name
        check_one_or_many(True, arguments)
        work(context, name)

    return run(command, None, None, arguments, named, accepted)


def _asked(arguments: Mapping[str, Any]) -> Asked:
    from icelift.maintenance.table import Asked

    partitions = arguments.get("partition") or ()
    places = {key: arguments.get(key) for key in ("config", "warehouse", "state", "jars")}
    return Asked(
        parse_settings(arguments, flag_of),
        (partitions,) if isinstance(partitions, str) else tuple(partitions),
        is_on(arguments, "rewrite_all"),
        tuple(word for key, place in places.items() if place for word in (flag_of(key), os.fspath(place))),
    )
