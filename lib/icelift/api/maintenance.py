"""The commands for day two. They take any Iceberg table, whoever made it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from icelift.api.estate import check_one_table, run_on
from icelift.api.runner import run
from icelift.commands.common import JobOptions
from icelift.commands.maintenance import (
    AdviseOptions,
    AwsOptimizersOptions,
    EvolveOptions,
    HealthOptions,
    MaintainOptions,
    ManyTables,
    PolicyOptions,
)
from icelift.core.errors import UsageError
from icelift.core.evolution_options import Wanted
from icelift.core.maintenance_policy import PolicyGroup
from icelift.core.option_model import flag_of
from icelift.core.options import Options
from icelift.core.report import Report
from icelift.core.results.maintenance import Setting

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.maintenance.table import Asked
    from icelift.state.context import Context


def health(given: HealthOptions) -> Report:
    from icelift.maintenance import health as grading

    extras = grading.Extras(given.orphans, given.missing_files, None if given.fail_on == "none" else given.fail_on)
    return _run_on_many(given, lambda context, name: grading.health(context, name, _asked(given), extras))


def maintain(given: MaintainOptions) -> Report:
    from icelift.maintenance import maintain as maintain_command

    return _run_on_many(given, lambda context, name: maintain_command.maintain(context, name, _asked(given)))


def policy(given: PolicyOptions) -> Report:
    from icelift.maintenance.table import open_table

    def work(context: Context, table: Target, _: Options) -> None:
        context.reporter.show_all(Setting, open_table(context, table, _asked(given)).settings)

    return run(given, work, target=given.target)


def advise(given: AdviseOptions) -> Report:
    from icelift.maintenance import advise as advise_command
    from icelift.maintenance.query_scans import DIALECTS
    from icelift.maintenance.table import open_table
    from icelift.storage.text import read_text

    def work(context: Context, table: Target, _: Options) -> None:
        text = read_text(context.stores, given.queries, "--queries")
        subject = open_table(context, table, _asked(given))
        dialects = DIALECTS if given.dialect == "auto" else [given.dialect]
        advise_command.advise(subject, text, dialects, given.sample_rows)

    return run(given, work, target=given.target)


def evolve(given: EvolveOptions) -> Report:
    from icelift.maintenance import evolve as evolve_command
    from icelift.maintenance.scheme import change_scheme
    from icelift.maintenance.table import open_table

    def work(context: Context, table: Target, options: Options) -> None:
        wanted = given.wanted(options)
        subject = open_table(context, table, _asked(given), dict(wanted.properties))
        if given.scheme is None:
            evolve_command.evolve(subject, wanted, rewrites=given.rewrite)
        elif wanted != Wanted() or given.rewrite:
            raise UsageError("--scheme is a commit of its own. Give the other changes in a second evolve.")
        else:
            change_scheme(subject, given.scheme)

    return run(given, work, target=given.target)


def aws_optimizers(given: AwsOptimizersOptions) -> Report:
    from icelift.aws.arns import parse_arn
    from icelift.aws.optimizers import configure
    from icelift.maintenance.table import open_table

    def work(context: Context, table: Target, _: Options) -> None:
        arn = parse_arn(given.role, "role", "--role")
        configure(open_table(context, table, _asked(given)), arn)

    return run(given, work, target=given.target)


def _run_on_many(given: ManyTables, work: Callable[[Context, str], None]) -> Report:
    if (name := given.target) is None:
        return run_on(given, lambda context, table, _: work(context, str(table)))

    def named(context: Context, *_: object) -> None:
        context.reporter.name_target(name)
        check_one_table(given)
        work(context, name)

    return run(given, named)


def _asked(given: JobOptions) -> Asked:
    from icelift.maintenance.table import Asked

    values = given.values
    places = {name: values.get(name) for name in ("config", "warehouse", "state", "jars")}
    set_up = (word for name, place in places.items() if isinstance(place, str) for word in (flag_of(name), place))
    return Asked(
        given.chosen(PolicyGroup), values.get("partition", ()), values.get("rewrite_all", False), tuple(set_up)
    )
