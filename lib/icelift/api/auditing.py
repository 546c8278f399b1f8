"""Write-audit-publish, as commands and as a block of a pipeline."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, Unpack

from icelift.api.arguments import AuditArguments, Settings
from icelift.api.batches import write_of
from icelift.api.running import run
from icelift.core.errors import IceliftError, OutcomeUnknownError
from icelift.core.options import Items
from icelift.core.report import Report

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from icelift.catalogs.target import Target
    from icelift.state.context import Context
    from icelift.writers.batch import Write


def wap_start(target: str, branch: str, **arguments: Unpack[Settings]) -> Report:
    """Make a branch at main, for any engine to write to."""
    from icelift.shadow import write_audit_publish

    return _run("wap start", target, branch, arguments, write_audit_publish.start, Settings)


def wap_check(target: str, branch: str, **arguments: Unpack[AuditArguments]) -> Report:
    """Run a suite, or queries that must find nothing, on a branch."""
    from icelift.shadow import write_audit_publish

    return _run("wap check", target, branch, arguments, write_audit_publish.check, AuditArguments)


def wap_publish(target: str, branch: str, **arguments: Unpack[AuditArguments]) -> Report:
    """Check main as it would be with the branch's rows and, if that passes, make it so in one commit."""
    from icelift.shadow import write_audit_publish

    return _run("wap publish", target, branch, arguments, write_audit_publish.publish, AuditArguments)


def wap_discard(target: str, branch: str, **arguments: Unpack[Settings]) -> Report:
    """Remove a branch, and leave main as it is."""
    from icelift.shadow import write_audit_publish

    return _run("wap discard", target, branch, arguments, write_audit_publish.discard, Settings)


class Audit:
    """A `with` block whose writes go to a branch. It ends by publishing them, if `suite` and `check` pass.

    After a failed check or any error the branch is discarded, unless `keep_failed`. `report` is the publication's.
    """

    def __init__(
        self, target: str, branch: str | None = None, *, keep_failed: bool = False, **arguments: Unpack[AuditArguments]
    ) -> None:
        self.branch = f"icelift_{uuid.uuid4().hex[:12]}" if branch is None else branch
        self.report: Report | None = None
        self._target, self._keep_failed, self._arguments = target, keep_failed, arguments
        self._settings: Any = {key: value for key, value in arguments.items() if key in Settings.__annotations__}

    def __enter__(self) -> Self:
        from icelift.shadow import write_audit_publish

        # With the checks, so that one that cannot be parsed shows before the rows are written.
        _run("wap start", self._target, self.branch, self._arguments, write_audit_publish.start, AuditArguments)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self.report = wap_publish(self._target, self.branch, **self._arguments)
        except IceliftError as failure:
            error, self.report = failure, failure.report
            raise
        finally:
            if error and not (self._keep_failed or isinstance(error, OutcomeUnknownError)):
                with suppress(IceliftError):  # the first error matters more
                    wap_discard(self._target, self.branch, **self._settings)

    def append(self, rows: DataFrame) -> Report:
        return self._write(write_of(rows, "append"))

    def overwrite_partitions(self, rows: DataFrame) -> Report:
        """Replace the table's partitions in which these rows lie."""
        return self._write(write_of(rows, "overwrite"))

    def merge(self, rows: DataFrame, *, key: Items, delete: str | None = None) -> Report:
        """Update the rows whose key is there, and insert the others. `delete` is a boolean column of `rows`."""
        return self._write(write_of(rows, "merge", key=key, delete=delete))

    def _write(self, write: Write) -> Report:
        from icelift.shadow import write_audit_publish

        def work(context: Context, table: Target, branch: str) -> None:
            write_audit_publish.write(context, table, branch, write)

        return _run("write", self._target, self.branch, self._settings, work, Settings)


def _run(
    command: str,
    target: str,
    branch: str,
    arguments: Mapping[str, Any],
    work: Callable[[Context, Target, str], None],
    accepted: type,
) -> Report:
    return run(command, None, target, arguments, lambda context, table, _: work(context, table, branch), accepted)
