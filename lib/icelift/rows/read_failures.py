"""What a failed Spark job over source files means: a damaged file, a source that moved, or passing trouble."""

from __future__ import annotations

from urllib.parse import unquote

import pyarrow as pa

from icelift.core.errors import IceliftError, LostRaceError, RefusedError, RetryableError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.inventory import rows_of
from icelift.engine import failures
from icelift.storage import Stores


def explain(stores: Stores, files: pa.Table, computes: bool, error: Exception) -> IceliftError:
    cause, text = failures.root_cause(error), failures.full_text(error)
    if failures.may_pass(error):
        return RetryableError(f"Spark failed: {cause}. Nothing was published. Run the command again.")
    if "Mkdirs failed" in text or "File name too long" in text:
        message = (
            f"Cannot make a folder for the table's files: {cause}. If a partition value is too long, pass "
            "--property write.object-storage.enabled=true,write.object-storage.partitioned-paths=false."
        )
        return UsageError(message)
    text += unquote(text)
    named = [(path, token) for path, token in rows_of(files, "path", "token") if path in text]
    if named:
        path, token = max(named, key=lambda pair: len(pair[0]))
        now = stores.at(path).stat(path)
        if now is None or now.token != token:
            return LostRaceError(f"{path} changed while it was being read. Run the command again.")
        message = f"{path} cannot be read: {cause.replace(f'{path}: ', '')}. Restore it, or move it out of the source."
        return RefusedError.because(fault(Code.DAMAGED_FILE, message, file=path))
    if computes and failures.is_bad_value(error):
        message = f"A --compute expression fails on a value: {cause}. Guard it, with try_cast or a CASE."
        return RefusedError.because(fault(Code.INCOMPATIBLE_VALUE, message))
    return RetryableError(f"Spark failed: {cause}. Nothing was published. Run again with --verbose for its log.")
