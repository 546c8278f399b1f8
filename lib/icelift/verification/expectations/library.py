"""Loading Great Expectations, and keeping it quiet."""

from __future__ import annotations

import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from icelift.core.errors import UsageError

_PACKAGE = "great_expectations"
_OLDEST = (1, 25)  # as in the extra. Older releases may send usage statistics.
_REMEDY = 'pip install "icelift[expectations]"'


@contextmanager
def great_expectations() -> Iterator[None]:
    """Its log is off meanwhile, as it repeats the errors that we report, and quotes values."""
    logger = logging.getLogger(_PACKAGE)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            _load()
            yield
    finally:
        logger.setLevel(level)


def _load() -> None:
    try:
        version = importlib.import_module(_PACKAGE).__version__
    except ImportError as error:
        raise UsageError(f"A suite of expectations needs Great Expectations: {_REMEDY}.") from error
    if tuple(int(part) for part in version.split(".")[:2] if part.isdecimal()) < _OLDEST:
        raise UsageError(f"Great Expectations {version} is too old for icelift: {_REMEDY}.")
