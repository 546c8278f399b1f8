"""The commands of write-audit-publish."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from icelift.api.runner import run
from icelift.commands.wap import (
    AuditWriteOptions,
    OnBranch,
    WapCheckOptions,
    WapDiscardOptions,
    WapPublishOptions,
    WapStartOptions,
)
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.catalogs.target import Target
    from icelift.state.context import Context
    from icelift.writers.batch import Write


def wap_start(given: WapStartOptions) -> Report:
    from icelift.shadow import write_audit_publish

    return _run(given, write_audit_publish.start)


def wap_check(given: WapCheckOptions) -> Report:
    from icelift.shadow import write_audit_publish

    return _run(given, write_audit_publish.check)


def wap_publish(given: WapPublishOptions) -> Report:
    from icelift.shadow import write_audit_publish

    return _run(given, write_audit_publish.publish)


def wap_discard(given: WapDiscardOptions) -> Report:
    from icelift.shadow import write_audit_publish

    return _run(given, write_audit_publish.discard)


def write_to_branch(given: AuditWriteOptions, write: Write) -> Report:
    from icelift.shadow import write_audit_publish

    return _run(given, lambda context, table, branch: write_audit_publish.write(context, table, branch, write))


def _run(given: OnBranch, work: Callable[[Context, Target, str], None]) -> Report:
    return run(given, lambda context, table, _: work(context, table, given.branch), target=given.target)
