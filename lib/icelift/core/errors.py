"""Every failure that icelift expects, by the exit code that it gives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Self

from icelift.core.findings import Finding
from icelift.core.redaction import redact

if TYPE_CHECKING:
    from icelift.core.report import Report


class IceliftError(Exception):
    """The root of icelift's errors. The message names the cause and the way on."""

    exit_code: ClassVar[int] = 4
    status: ClassVar[str] = "failed"

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(redact(message))
        self.findings = tuple(findings)
        self.report: Report | None = None

    @classmethod
    def because(cls, *findings: Finding) -> Self:
        more = f" ({len(findings) - 1} more in the findings.)" if len(findings) > 1 else ""
        return cls(findings[0].message + more, findings)


class DataDiffersError(IceliftError):
    """The table does not hold the source's rows."""

    exit_code = 1
    status = "differs"


class UsageError(IceliftError):
    """An option, a config file or the machine's set-up is wrong."""

    exit_code = 2
    status = "invalid"


class RefusedError(IceliftError):
    """The work cannot be done safely, so it was not done."""

    exit_code = 3
    status = "refused"


class RetryableError(IceliftError):
    """The work failed for a reason that may pass. Running the command again is safe."""


class LostRaceError(RetryableError):
    """The table or the source moved between the plan and the commit. Nothing was published."""


class OutcomeUnknownError(RetryableError):
    """A commit may or may not have happened, so nothing was cleaned up."""


class CallersError(Exception):
    """Carries an error of the caller's own code, or of its DataFrame, back out to it as it is."""

    def __init__(self, original: Exception) -> None:
        super().__init__()
        self.original = original


def inside_the_source(flag: str, path: object) -> UsageError:
    return UsageError(f"{flag} {path} is inside the source, where icelift never writes. Choose another place.")
