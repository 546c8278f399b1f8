"""Settings of the whole process, which the first command to need them makes and the last one puts back."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from icelift.spark.launch import worker_python

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NOISY_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")
_LOCK = threading.Lock()
_UNDO = ExitStack()
_users: list[None] = []


@contextmanager
def set_up(spark: SparkSession, *, verbose: bool) -> Iterator[None]:
    with _LOCK:
        if not _users:
            context = spark.sparkContext
            _UNDO.callback(setattr, context, "pythonExec", context.pythonExec)
            context.pythonExec = worker_python(spark)
            if not verbose:
                _hush()
        _users.append(None)
    try:
        yield
    finally:
        with _LOCK:
            _users.pop()
            if not _users:
                _UNDO.close()


def _hush() -> None:
    """PySpark logs every failed query as JSON, though we explain it ourselves, and warns of new pandas."""
    from pyspark.errors.exceptions import base

    for name in _NOISY_LOGGERS if hasattr(base, "PySparkLogger") else ():
        logger: logging.Logger = base.PySparkLogger.getLogger(name)  # type: ignore[attr-defined]
        _UNDO.callback(setattr, logger, "disabled", logger.disabled)
        logger.disabled = True
    _UNDO.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"pyspark\.")
