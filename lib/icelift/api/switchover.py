"""Making a table the table of record, and taking that back."""

from __future__ import annotations

import os
from contextlib import closing
from typing import TYPE_CHECKING

from icelift.api.estate import run_on
from icelift.api.runner import run, source_of
from icelift.commands.switchover import (
    CutoverOptions,
    FinalizeOptions,
    MigrateOptions,
    RegisterOptions,
    RollbackOptions,
    StatusOptions,
)
from icelift.core.options import Options
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.state.context import Context


def cutover(given: CutoverOptions) -> Report:
    from icelift.switchover import cutover

    return run_on(given, cutover.cutover)


def migrate(given: MigrateOptions) -> Report:
    from icelift.switchover import cutover

    def work(context: Context, table: Target, options: Options) -> None:
        cutover.migrate(context, source_of(context), table, options)

    return run(given, work, given.source, given.target, given.location)


def rollback(given: RollbackOptions) -> Report:
    from icelift.switchover import rollback

    return run_on(given, lambda context, table, _: rollback.rollback(context, table, given.location))


def finalize(given: FinalizeOptions) -> Report:
    from icelift.switchover import finalize

    return run_on(given, lambda context, table, _: finalize.finalize(context, table))


def status(given: StatusOptions) -> Report:
    from icelift.switchover import table_status

    return run_on(given, lambda context, table, _: table_status.status(context, table))


def register(given: RegisterOptions) -> Report:
    from icelift.catalogs.target import parse_target
    from icelift.switchover import mass_registration, registration

    def work(context: Context, _: None, __: Options) -> None:
        typed, config = os.fspath(given.source), context.config
        if ".metadata.json" not in typed and mass_registration.names_many(typed, config):
            mass_registration.register_all(context, typed, given.target)
            return
        with closing(parse_target(given.target, config)) as table:
            table.check_lasting()
            context.stores = table.stores
            if ".metadata.json" in typed:
                registration.register_file(context, typed, table)
                return
            with closing(parse_target(typed, config, option="--source")) as old:
                registration.register(context, old, table)

    return run(given, work, given.source, given.target)
