"""What a failed Spark job over source files means: a damaged file, a source that moved, or passing trouble."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import unquote

import pyarrow as pa

from icelift.core.errors import IceliftError, LostRaceError, RefusedError, RetryableError, UsageError
from icelift.core.file_tables import total
from icelift.core.findings import Code, fault
from icelift.core.inventory import rows_of
from icelift.core.remedies import or_exclude
from icelift.core.source_kind import SourceKind
from icelift.formats.footer import UnusableFileError
from icelift.sources.listing import has_changed
from icelift.spark import failures
from icelift.spark.failures import UnreadableFileError
from icelift.spark.isolation import CrashError, isolated
from icelift.spark.session import Engine
from icelift.spark.shards import shard
from icelift.storage import Stores


def explain(stores: Stores, files: pa.Table, error: Exception, *, computes: bool, kind: SourceKind) -> IceliftError:
    cause, text = failures.root_cause(error), failures.full_text(error)
    if failures.may_pass(error):
        return RetryableError(f"Spark failed: {cause}. Nothing was published. Run the command again.")
    if "Mkdirs failed" in text or "File name too long" in text:
        message = (
            f"Cannot make a folder for the table's files: {cause}. If a partition value is too long, set these two "
            "properties on the table, or for a new one pass "
            "--property write.object-storage.enabled=true,write.object-storage.partitioned-paths=false."
        )
        return UsageError(message)
    text += unquote(text)
    if named := [file for file in rows_of(files, "path", "size", "token") if file[0] in text]:
        path, size, token = max(named, key=lambda file: len(file[0]))
        if has_changed(stores, path, size, token, by_token=not kind.has_log):
            return LostRaceError(f"{path} changed while it was being read. Run the command again.")
        if why := _set_up_fault(cause):
            return RefusedError.because(fault(Code.UNREADABLE_FILE, f"{path} cannot be read: {why}.", file=path))
        remedy = or_exclude("Mend or restore it", path, kind)
        message = f"{path} cannot be read: {cause.replace(f'{path}: ', '')}. {remedy}"
        return RefusedError.because(fault(Code.DAMAGED_FILE, message, file=path))
    if computes and failures.is_bad_value(error):
        message = f"A --compute expression fails on a value: {cause}. Guard it, with try_cast or a CASE."
        return RefusedError.because(fault(Code.INCOMPATIBLE_VALUE, message))
    return failures.unexplained(error, "Nothing was published, since Spark failed")


def _set_up_fault(cause: str) -> str | None:
    """The file is sound, so it must not be left out."""
    if re.search(r"native \S+ library not available", cause):
        return "its codec needs Hadoop's native library. Run on a cluster that has it, or decompress the file"
    return cause.partition("as Spark is set up: ")[2] or None


# Finding the file on which a native reader has crashed. A dead process cannot say, so each is read again, apart.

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


@contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except UnusableFileError as error:
        raise UnreadableFileError(f"{path}: it {error.complaint}") from None
    except (ConnectionError, MemoryError):
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UnreadableFileError(f"{path}: {' '.join(str(error).split())}") from None
