"""The commands of a shadow migration."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from icelift.api.estate import run_on
from icelift.api.runner import Work, run, source_of
from icelift.commands.common import JobOptions
from icelift.commands.shadow import (
    ShadowAdvanceOptions,
    ShadowReconcileOptions,
    ShadowRepairOptions,
    ShadowRevertOptions,
    ShadowStartOptions,
)
from icelift.core.controls import ShadowOptions, shadow_options_of
from icelift.core.options import Options
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.state.context import Context


def shadow_start(given: ShadowStartOptions) -> Report:
    from icelift.shadow.start import start

    def work(context: Context, table: Target, options: Options) -> None:
        start(context, source_of(context), table, options, shadow_options_of(given.values))

    return run(given, work, given.source, given.target, given.location)


def shadow_reconcile(given: ShadowReconcileOptions) -> Report:
    from icelift.shadow.reconcile import reconcile

    return run_on(given, _work(given, reconcile))


def shadow_repair(given: ShadowRepairOptions) -> Report:
    from icelift.shadow.repair import repair

    return run(given, _work(given, repair), target=given.target)


def shadow_advance(given: ShadowAdvanceOptions) -> Report:
    from icelift.shadow.steps import advance

    return run(given, _work(given, advance), target=given.target)


def shadow_revert(given: ShadowRevertOptions) -> Report:
    from icelift.shadow.steps import revert

    return run(given, _work(given, revert), target=given.target)


def _work(given: JobOptions, step: Callable[[Context, Target, Options, ShadowOptions], None]) -> Work:
    return lambda context, table, options: step(context, table, options, shadow_options_of(given.values))
