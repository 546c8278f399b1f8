"""The rules for which files below a folder are data, shared by every source that lists folders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from icelift.core.errors import RefusedError, RetryableError
from icelift.core.findings import Code, Finding, Severity, fault
from icelift.core.locations import contains, join, parent
from icelift.core.report import Amount
from icelift.core.units import counted
from icelift.sources.folder_values import is_hidden, parse_folder_name
from icelift.storage import Entry, Storage, Stores

_OTHER_FORMATS = {
    "_delta_log": "a Delta table, whose folder also holds deleted rows. Give that table's own path as --source",
    ".hoodie": (
        "a Hudi table, whose folder also holds old versions of rows. "
        "Copy its rows to plain Parquet with Spark, and migrate the copy"
    ),
}
_TALLIED = {
    Code.HIDDEN_FILE: (
        Severity.INFO,
        "Skipped {files}: markers, and names that start with _ or a dot, such as {file}.",
    ),
    Code.EMPTY_FILE: (Severity.INFO, "Skipped {files} of zero bytes, such as {file}."),
    Code.UNCOMMITTED_FILE: (
        Severity.WARNING,
        "Skipped {files} that the streaming job's log (_spark_metadata) does not list as committed, such as {file}.",
    ),
    Code.SUBFOLDER: (
        Severity.INFO,
        "Included {files} from subfolders that are not partitions, such as {file}. Spark's reader leaves these out.",
    ),
    Code.OUTSIDE_ROOT: (Severity.INFO, "Included {files} from partitions outside the table's folder, such as {file}."),
    Code.UNREGISTERED_FOLDER: (Severity.WARNING, "Skipped {files} in no partition of the table, such as {file}."),
    Code.PARTITION_MISSING: (
        Severity.WARNING,
        "Found {files} outside the partition folders that other files have, such as {file}. "
        "Their rows get null for the missing keys, unless the file holds the column itself.",
    ),
}
_SKIPPING = (Code.HIDDEN_FILE, Code.EMPTY_FILE, Code.UNCOMMITTED_FILE, Code.UNREGISTERED_FOLDER)


@dataclass
class _Count:
    example: str
    amount: Amount


class Tally:
    """Counts files by finding, keeping one example of each."""

    def __init__(self, advice: Mapping[Code, str] | None = None) -> None:
        self._advice = advice or {}
        self._counts: dict[Code, _Count] = {}

    def add(self, code: Code, path: str, size: int, files: int = 1) -> None:
        self._counts.setdefault(code, _Count(path, Amount())).amount += Amount(files, size)

    def absorb(self, other: Tally) -> None:
        for code, count in other._counts.items():
            self.add(code, count.example, count.amount.bytes, count.amount.files)

    @property
    def skipped(self) -> Amount:
        return sum((count.amount for code, count in self._counts.items() if code in _SKIPPING), Amount())

    def findings(self) -> Iterator[Finding]:
        for code, count in self._counts.items():
            severity, text = _TALLIED[code]
            message = text.format(files=counted(count.amount.files, "file"), file=count.example)
            if code in self._advice:
                message += f" {self._advice[code]}"
            yield Finding(code, message, severity, count.example, count=count.amount.files)


def data_files(
    storage: Storage,
    root: str,
    tally: Tally,
    descend: Callable[[str], bool] | None = None,
    named: Callable[[str], bool] = lambda _: False,
) -> Iterator[Entry]:
    """Walk `root`, counting what is skipped. Only names below it can hide a file, and none that a catalog `named`."""
    with explaining_listing(root):
        for entry in storage.walk(root, descend):
            *folders, name = entry.path[len(root) + 1 :].split("/")
            hidden = _first_hidden(root, folders, named)
            _check_listable(entry.path, hidden)
            if hidden or is_hidden(name, folder=False) or name.endswith("$folder$"):
                tally.add(Code.HIDDEN_FILE, entry.path, entry.size)
            elif entry.size == 0:
                tally.add(Code.EMPTY_FILE, entry.path, 0)
            else:
                _check_listed_once(entry, root)
                yield entry


def check_not_a_partition(storage: Storage, root: str) -> None:
    """A partition's folder in a Delta or Hudi table holds dead files, and nothing in it says so."""
    table = root
    while parse_folder_name(table.rpartition("/")[2]):
        table = parent(table)
        for marker in _OTHER_FORMATS:
            with suppress(OSError):  # the user may have access to the partition alone
                if storage.is_folder(join(table, marker)):
                    message = f"{root} is a partition of {table}, which is {_OTHER_FORMATS[marker]}."
                    raise RefusedError.because(fault(Code.OTHER_TABLE_FORMAT, message, file=table))


def exists(stores: Stores, location: str) -> bool:
    storage = stores.at(location)
    with explaining_listing(location):
        return storage.is_folder(location) or storage.stat(location) is not None


@contextmanager
def explaining_listing(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = error.filename or location
        problem = f"Cannot list {place}: {error.strerror or error}."
        if isinstance(error, ConnectionError):
            raise RetryableError(f"{problem} Run the command again.") from error
        message = f"{problem} Mend that, or move it out of the source."
        raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=str(place))) from error


def _first_hidden(root: str, folders: list[str], named: Callable[[str], bool]) -> str | None:
    for depth, folder in enumerate(folders, 1):
        if is_hidden(folder, folder=True) and not named(join(root, *folders[:depth])):
            return folder
    return None


def _check_listed_once(entry: Entry, root: str) -> None:
    if entry.link_to and contains(root, entry.link_to):
        *folders, name = entry.link_to[len(root) + 1 :].split("/")
        if not (is_hidden(name, folder=False) or any(is_hidden(folder, folder=True) for folder in folders)):
            message = (
                f"{entry.path} links to {entry.link_to}, so its rows would count twice. Start the link's name with _."
            )
            raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=entry.path))


def _check_listable(path: str, hidden_folder: str | None) -> None:
    if hidden_folder in _OTHER_FORMATS:
        table = path.partition(f"/{hidden_folder}/")[0]
        message = f"{table} is {_OTHER_FORMATS[hidden_folder]}."
        raise RefusedError.because(fault(Code.OTHER_TABLE_FORMAT, message, file=table))
    if not hidden_folder and path.endswith(".metadata.json") and "/metadata/" in path:
        table = path.rpartition("/metadata/")[0]
        message = f"{table} is an Iceberg table already, and its folder may hold deleted rows. It needs no migration."
        raise RefusedError.because(fault(Code.OTHER_TABLE_FORMAT, message, file=table))
    if not path.isascii() and (printable := path.encode(errors="replace").decode()) != path:
        message = f"The name of {printable} is not UTF-8, so no table can refer to it. Rename it."
        raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=printable))
