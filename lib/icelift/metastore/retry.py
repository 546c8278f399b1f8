"""Reading, deciding and writing, again if the write lost a race or its answer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from icelift.catalogs.failures import Cause, cause_of, detail_of, explaining, status_of
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RetryableError
from icelift.core.syntax import show_path

Write = Callable[[], object]
_ATTEMPTS = 3
_CONFLICTS = ("ConcurrentModificationException", "AlreadyExistsException", "EntityNotFoundException")


def settle(spec: CatalogSpec, identifier: tuple[str, ...], needed: Callable[[], Write | None]) -> bool:
    """`needed` reads the catalog, and gives the write that it lacks, if any. Tells whether there was one."""
    with explaining(spec):
        if (write := needed()) is None:
            return False
    for _ in range(_ATTEMPTS):
        try:
            write()
            return True
        except Exception as error:
            if cause_of(error) is None:
                raise
            failure = error
        again: Write | None = None
        with suppress(RetryableError), explaining(spec, reached_before=True):
            if (again := needed()) is None:
                return True
        if again is None or _is_refusal(failure):
            break
        write = again
    if _is_refusal(failure):
        with explaining(spec):
            raise failure
    entry, detail = f"catalog entry of {show_path((spec.name, *identifier))}", detail_of(failure)
    if is_conflict(failure):
        raise LostRaceError(f"The {entry} changed just now ({detail}). Run the command again.") from failure
    message = f"The change to the {entry} gave no clear answer ({detail}). It may have happened. Run the command again."
    raise OutcomeUnknownError(message) from failure


def error_code(error: Exception) -> str | None:
    """Glue and a metastore have the same names for a failure, one in its reply and the other as its class."""
    reply = getattr(error, "response", None)
    return reply.get("Error", {}).get("Code") if isinstance(reply, dict) else type(error).__name__


def is_conflict(error: Exception) -> bool:
    return error_code(error) in _CONFLICTS or status_of(error) == 409


def _is_refusal(error: Exception) -> bool:
    return cause_of(error) in (Cause.DENIED, Cause.REJECTED) and not is_conflict(error)
