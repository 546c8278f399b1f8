"""The refusal for a log that does not say for certain what the table holds."""

from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault


class DamagedLogError(RefusedError):
    """Has a type of its own because a damaged checkpoint can be passed over for an older one."""


def damaged(file: str, complaint: str) -> RefusedError:
    message = f"{file} {complaint}. Restore the log from a backup, or pass an earlier --source-version."
    return DamagedLogError.because(fault(Code.DAMAGED_LOG, message, file=file))
