"""Finding the file on which a native reader has crashed. A dead process cannot say, so each is read again, apart."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyarrow as pa

from icelift.core.errors import IceliftError, RefusedError, RetryableError
from icelift.core.file_tables import total
from icelift.core.findings import Code, fault
from icelift.core.remedies import or_exclude
from icelift.core.source_kind import SourceKind
from icelift.spark.isolation import CrashError, isolated
from icelift.spark.session import Engine
from icelift.spark.shards import shard

Read = Callable[[pa.Table], object]  # of a table of one file


def explain_crash(engine: Engine, files: pa.Table, read: Read, *, kind: SourceKind) -> IceliftError:
    found = shard(engine, files, total(files, "size")).collect(partial(_first_crash, read))
    if not (crash := next(filter(None, found), None)):
        return RetryableError("A Python worker died, and no file makes it. It may lack memory. Run the command again.")
    path, how = crash
    message = f"{path} crashes the library that reads it: {how}. {or_exclude('Write it again', path, kind)}"
    return RefusedError.because(fault(Code.READER_CRASHED, message, file=path))


def _first_crash(read: Read, files: pa.Table) -> tuple[str, str] | None:
    for index in range(files.num_rows):
        try:
            isolated(_try, read, files.take([index]))
        except CrashError as crash:
            if crash.is_fault:
                return str(files["path"][index]), str(crash)
    return None


def _try(read: Read, file: pa.Table) -> None:
    with suppress(Exception):  # an error is no crash, and has its own message elsewhere
        read(file)
