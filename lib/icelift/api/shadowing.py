"""The commands of a shadow migration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from icelift.api.arguments import (
    Location,
    ShadowAdvanceArguments,
    ShadowReconcileArguments,
    ShadowRepairArguments,
    ShadowRevertArguments,
    ShadowStartArguments,
)
from icelift.api.estates import run_on
from icelift.api.running import run, source_of
from icelift.core.errors import UsageError
from icelift.core.options import Options
from icelift.core.report import Report
from icelift.core.shadow_options import ShadowOptions, parse_shadow_options

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.state.context import Context


def shadow_start(source: Location, target: str, **arguments: Unpack[ShadowStartArguments]) -> Report:
    """Backfill a new Iceberg table as ctas does, and open the dual-write phase."""
    from icelift.shadow.start import start

    def work(context: Context, table: Target, options: Options) -> None:
        if options.source_version is not None:
            raise UsageError("A shadow follows its source as it is now. Leave source_version out.")
        start(context, source_of(context), table, options, parse_shadow_options(arguments))

    return run("shadow start", source, target, arguments, work, ShadowStartArguments)


def shadow_reconcile(target: str | None = None, **arguments: Unpack[ShadowReconcileArguments]) -> Report:
    """Compare the two copies, and add the result to the history that the gates go by. Run it daily."""
    from icelift.shadow.reconcile import reconcile

    return _run("reconcile", target, arguments, reconcile, ShadowReconcileArguments)


def shadow_repair(target: str, **arguments: Unpack[ShadowRepairArguments]) -> Report:
    """Rebuild the partitions that differ from the source."""
    from icelift.shadow.repair import repair

    return _run("repair", target, arguments, repair, ShadowRepairArguments)


def shadow_advance(target: str, **arguments: Unpack[ShadowAdvanceArguments]) -> Report:
    """Take the next step, if its gate is open: dual-write, reads-on-iceberg, iceberg-only, retired."""
    from icelift.shadow.steps import advance

    return _run("advance", target, arguments, advance, ShadowAdvanceArguments)


def shadow_revert(target: str, **arguments: Unpack[ShadowRevertArguments]) -> Report:
    """Take one step back. What only the Iceberg table has is written back to the source."""
    from icelift.shadow.steps import revert

    return _run("revert", target, arguments, revert, ShadowRevertArguments)


def _run(
    word: str,
    target: str | None,
    arguments: Mapping[str, Any],
    command: Callable[[Context, Target, Options, ShadowOptions], None],
    accepted: type,
) -> Report:
    def work(context: Context, table: Target, options: Options) -> None:
        command(context, table, options, parse_shadow_options(arguments))

    return run_on(f"shadow {word}", target, arguments, work, accepted)
