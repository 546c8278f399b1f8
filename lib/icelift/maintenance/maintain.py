"""`maintain`: the steps that each table needs, in their fixed order."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from icelift.catalogs.optimizers import owners_of_steps
from icelift.core.errors import IceliftError, storage_failure
from icelift.core.findings import Code, Severity, fault, warning
from icelift.core.maintenance_policy import STEPS, StepName
from icelift.core.results.maintenance import StepResult
from icelift.core.units import counted
from icelift.maintenance.scope import tables_named, turning_to
from icelift.maintenance.shared_folders import SharedFolderError
from icelift.maintenance.steps.compaction import compact, compact_deletes
from icelift.maintenance.steps.expiry import expire
from icelift.maintenance.steps.manifests import rewrite_manifests
from icelift.maintenance.steps.orphan_files import check_orphan_age, remove_old_metadata, remove_orphans
from icelift.maintenance.steps.result import Result, skipped
from icelift.maintenance.steps.statistics import compute_statistics
from icelift.maintenance.table import Asked, MaintainedTable, open_table
from icelift.state.context import Context

_LOG = logging.getLogger("icelift")
_STEPS: dict[StepName, Callable[[MaintainedTable], Result]] = {
    "compact": compact,
    "deletes": compact_deletes,
    "manifests": rewrite_manifests,
    "expire": expire,
    "metadata": remove_old_metadata,
    "orphans": remove_orphans,
    "statistics": compute_statistics,
}
_REWRITES = ("compact", "deletes")  # doing these twice only wastes work, so a user may ask for them by name


def maintain(context: Context, name: str, asked: Asked) -> None:
    """One table's failure does not stop the others."""
    (targets, is_alone), reporter, errors = tables_named(context.config, name), context.reporter, []
    reporter.add_steps()
    for target in targets:
        with turning_to(context, target, is_alone=is_alone) as own:
            try:
                maintain_table(open_table(own, target, asked), reporter.add_steps)
            except (IceliftError, OSError) as error:
                if is_alone:
                    raise
                errors.append(error)
                reporter.add(fault(Code.TABLE_FAILED, f"{target}: {error}"))
    if errors:
        kind = type(errors[0] if isinstance(errors[0], IceliftError) else storage_failure(errors[0]))
        raise kind(
            f"{len(errors):,} of {counted(len(targets), 'table')} could not be maintained. The findings say why."
        )


def maintain_table(subject: MaintainedTable, record: Callable[[StepResult], None]) -> None:
    subject.require_changeable()
    if "orphans" in subject.policy.steps:
        check_orphan_age(subject)
    owners = others_steps(subject)
    for step in STEPS:
        if step not in subject.policy.steps:
            if "steps" not in subject.asked.settings:
                _pass_over(subject, step, "it is not among the policy's steps", record)
        elif step in owners and not (step in _REWRITES and step in subject.asked.settings.get("steps", ())):
            _pass_over(subject, step, f"{owners[step]} does that", record)
        else:
            run_step(subject := subject.reloaded(), step, _STEPS[step], record)


def _pass_over(subject: MaintainedTable, step: StepName, why: str, record: Callable[[StepResult], None]) -> None:
    run_step(subject, step, lambda _: skipped(why), record)


def others_steps(subject: MaintainedTable) -> dict[StepName, str]:
    if (owners := owners_of_steps(subject.target)) is None:
        message = f"Glue did not say whether optimizers look after {subject}. That needs glue:BatchGetTableOptimizer."
        subject.context.reporter.add(warning(Code.OPTIMIZERS_UNKNOWN, message))
    return owners or {}


def run_step(
    subject: MaintainedTable, step: str, work: Callable[[MaintainedTable], Result], record: Callable[[StepResult], None]
) -> None:
    started, result = time.monotonic(), Result("failed", "It was interrupted.")
    subject.context.engine.announce(f"{subject}: {step}")
    try:
        result = work(subject)
    except SharedFolderError as error:
        result = skipped(str(error).removesuffix("."))
        subject.context.reporter.add(*(replace(finding, severity=Severity.WARNING) for finding in error.findings))
    except (IceliftError, OSError) as error:
        result = Result("failed", str(error))
        raise
    finally:
        seconds = round(time.monotonic() - started, 3)
        record(StepResult(str(subject), step, result.outcome, result.detail, seconds, result.before, result.after))
        _LOG.info("%s %s, %.1f s: %s %s to %s", subject, step, seconds, result.detail, result.before, result.after)
