"""Progress and findings as records of `logging`. `secret_guard` masks them as they are made."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from icelift.core.findings import Severity
from icelift.core.progress import Progress
from icelift.core.report import Report

_PROGRESS, _FINDINGS = logging.getLogger("icelift.progress"), logging.getLogger("icelift.findings")
_LEVELS = {Severity.INFO: logging.INFO, Severity.WARNING: logging.WARNING, Severity.ERROR: logging.ERROR}
_FINDINGS.addHandler(logging.NullHandler())  # or Python would print each warning, beside the report that has it


@dataclass(frozen=True)
class LoggedProgress:
    """Passes all on to the caller's own."""

    report: Report
    callers: Progress

    def start(self, step: str) -> None:
        _PROGRESS.info("%s: %s", _subject(self.report), step)
        self.callers.start(step)

    def advance(self, done: int, total: int | None) -> None:
        _PROGRESS.debug("%s: %s done%s", _subject(self.report), done, "" if total is None else f" of {total}")
        self.callers.advance(done, total)


def log_findings(report: Report) -> None:
    for finding in report.findings:
        level, extra = _LEVELS[finding.severity], {"code": finding.code}
        _FINDINGS.log(level, "%s: %s: %s", _subject(report), finding.code, finding.message, extra=extra)


def _subject(report: Report) -> str:
    """The tables of an estate run at once, and share the log."""
    return " ".join(filter(None, (report.command, report.target or report.source)))
