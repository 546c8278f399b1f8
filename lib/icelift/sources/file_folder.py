"""A folder of Parquet, ORC or Avro files, listed recursively, with partition values from its subfolders' names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Column, Kind, fold
from icelift.core.errors import RefusedError, UsageError
from icelift.core.file_tables import first_path, in_order, where
from icelift.core.findings import Code, fault
from icelift.core.globs import Globs, exclude_flag
from icelift.core.inventory import (
    FILES,
    FolderValues,
    Inventory,
    Reading,
    decode_folder,
    encode_folder,
    rows_of,
    table_of,
)
from icelift.core.locations import parent
from icelift.core.partition_filter import Condition, matches, may_match
from icelift.core.progress import Progress
from icelift.core.read_options import BY_SIGNS, ReadOptions
from icelift.core.source_kind import PLAIN_FILES
from icelift.core.values import parses
from icelift.formats.footer import UnusableFileError
from icelift.formats.parquet import read_habits
from icelift.formats.writer_signs import DUCKDB_FILE, NullFolder
from icelift.sources.commit_markers import committed_names
from icelift.sources.executor_listing import Walker
from icelift.sources.folder_format import USUAL, with_format
from icelift.sources.folder_values import infer_column, is_hidden, is_partition_folder, parse_folder_name
from icelift.sources.listing import ACID_FOLDER, Tally, check_not_inside_a_table, committed, data_files
from icelift.sources.source import ListRequest, Source
from icelift.spark.session import Engine
from icelift.storage import Stores
from icelift.storage.parallel import for_each

_WRITE_ID = re.compile(r"_v?\d{7}[_/]")  # as Hive pads it, unlike the date in `base_20260301`


@dataclass(frozen=True)
class FileFolder(Source):
    """Takes every folder that no other kind knows, and a single file."""

    kind = PLAIN_FILES

    format: str | None = None  # once a table has been made of it

    @classmethod
    def at_location(cls, location: str, stores: Stores) -> Self | None:
        storage = stores.at(location)
        return cls(location) if storage.is_folder(location) or storage.stat(location) else None

    @property
    def folder(self) -> str:
        return self.name

    def known_at(self, root: str | None, stored: str | None = None) -> Self:
        return replace(self, format=stored or USUAL)

    def list_files(self, request: ListRequest) -> Inventory:
        stores, conditions, _, progress, read, engine = request
        inventory = list_folder(stores, self.name, conditions, progress, read, engine, self.format)
        check_not_inside_a_table(stores.at(inventory.root), inventory.root)
        return inventory


@dataclass
class _Key:
    name: str
    texts: set[str] = field(default_factory=set)


class _Folders:
    """Parses the folders below a root, and remembers the keys and values that it has met."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.keys: dict[str, _Key] = {}

    def names(self, folder: str) -> list[str]:
        return folder[len(self._root) :].split("/")[1:]

    def values(self, folder: str, *, remember: bool) -> dict[str, str | None]:
        values: dict[str, str | None] = {}
        for name, text in filter(None, map(parse_folder_name, self.names(folder))):
            if values.setdefault(fold(name), text) != text:
                message = f"{folder} gives {name!r} two values. Rename one, or pass {exclude_flag(folder)}."
                raise RefusedError.because(fault(Code.AMBIGUOUS_FOLDER, message, file=folder, column=name))
            if remember:
                self.keys.setdefault(fold(name), _Key(name)).texts.update(() if text is None else (text,))
        return values


class _Walk:
    """One pass over a folder, which notes what it skips and the keys that it meets."""

    def __init__(self, walker: Walker, root: str, conditions: Sequence[Condition], excluded: Globs) -> None:
        self._walker, self._root, self._conditions = walker, root, conditions
        self.tally, self.folders = Tally(excluded=excluded), _Folders(root)
        self.archived: list[str] = []

    def rows(self, progress: Progress) -> Iterator[tuple[Any, ...]]:
        tally, logged = self.tally, committed_names(self._walker.stores.at(self._root), self._root)
        entries = data_files(self._walker, self._root, tally, self._descends if self._conditions else None)
        folder, encoded, is_wanted, is_plain = "", "", False, False
        for count, entry in enumerate(entries):
            progress.advance(count, None)
            if logged is not None and entry.path.rpartition("/")[2] not in logged:
                tally.add(Code.UNCOMMITTED_FILE, entry.path, entry.size)
                continue
            if parent(entry.path) != folder:
                folder = parent(entry.path)
                values = self.folders.values(folder, remember=True)
                encoded = encode_folder(values)
                is_wanted = spells_null(values.values()) or matches(self._conditions, values)
                is_plain = not all(map(is_partition_folder, self.folders.names(folder)))
                _check_not_transactional(folder[len(self._root) :], folder)
            if is_wanted:
                if is_plain:
                    tally.add(Code.SUBFOLDER, entry.path, entry.size)
                if entry.archived:
                    self.archived.append(entry.path)
                yield entry.path, entry.size, entry.token, "parquet", encoded, 0, None

    def _descends(self, folder: str) -> bool:
        if any(is_hidden(name, folder=True) for name in self.folders.names(folder)):
            return True  # walked only to count what is skipped
        if self.tally.excluded.match(folder):
            return True
        if may_match(self._conditions, _known(self.folders.values(folder, remember=False))):
            return True
        self.folders.values(folder, remember=True)  # a later run may add it, so it has a say in the key's type
        return False


def list_folder(
    stores: Stores,
    root: str,
    conditions: Sequence[Condition],
    progress: Progress,
    read: ReadOptions = BY_SIGNS,
    engine: Engine | None = None,
    stored: str | None = None,
) -> Inventory:
    storage, readings = stores.at(root), (Reading(calendar=read.calendar),)
    if single := storage.stat(root):
        _check_filter_keys(conditions, {}, root)
        row = (root, single.size, single.token, "parquet", encode_folder({}), 0, None)
        offline = pa.array([root] * single.archived, pa.string())
        files = with_format(stores, table_of([row], FILES), stored)
        return Inventory(root, root, files, readings=readings, archived=offline)
    if not storage.is_folder(root):
        raise UsageError(f"The source {root} does not exist. Check the path.")

    walk = _Walk(Walker(stores, engine), root, conditions, Globs.below(root, read.exclude))
    tally, keys = walk.tally, walk.folders.keys
    files, _ = committed(stores, in_order(table_of(walk.rows(progress), FILES)), tally)
    files = _with_nulls(stores, with_format(stores, files, stored), keys, conditions, read.null_folders)
    _check_filter_keys(conditions, keys, root)
    for folder in files["folder"].unique().to_pylist():
        if len(decode_folder(folder)) < len(keys):
            outside = where(files, "folder", folder)
            tally.add(Code.PARTITION_MISSING, first_path(outside), 0, outside.num_rows)
    inferred = [infer_column(key.name, key.texts) for key in keys.values()]
    findings = (*tally.findings(), *(finding for _, finding in inferred if finding))
    columns = tuple(column for column, _ in inferred)
    offline = pa.array(walk.archived, pa.string())
    return Inventory(root, root, files, columns, tally.skipped, findings, readings=readings, archived=offline)


def _check_not_transactional(below: str, folder: str) -> None:
    """The files of an insert-only table look like any others, and a compaction leaves each row in two."""
    if (found := ACID_FOLDER.search(f"{below}/")) and _WRITE_ID.search(found[0]):
        message = (
            f"{folder} is a folder of a Hive ACID table, whose files also hold aborted and compacted rows. "
            "Copy the table to a plain one in Hive, and migrate that."
        )
        raise RefusedError.because(fault(Code.UNSUPPORTED_TABLE, message, file=folder))


def _known(values: FolderValues) -> FolderValues:
    """Only its files can say what a NULL folder stands for."""
    return {key: text for key, text in values.items() if not spells_null([text])}


def _with_nulls(
    stores: Stores, files: pa.Table, keys: dict[str, _Key], conditions: Sequence[Condition], choice: str | None
) -> pa.Table:
    """Settles the NULL folders: their values, whether the filter takes them, and their say in a key's type."""
    if not any(spells_null(key.texts) for key in keys.values()):
        return files
    files = with_null_folders(stores, files, {name: key.texts for name, key in keys.items()}, choice)
    folders = {folder: decode_folder(folder) for folder in files["folder"].unique().to_pylist()}
    for name, key in keys.items():
        is_null = choice == "null" or any(values.get(name, "") is None for values in folders.values())
        if is_null and not spells_null(values.get(name) for values in folders.values()):
            key.texts = {text for text in key.texts if not spells_null([text])}
    wanted = [folder for folder, values in folders.items() if matches(conditions, values)]
    return files.filter(pc.is_in(files["folder"], pa.array(wanted, pa.string())))


def _check_filter_keys(conditions: Sequence[Condition], keys: dict[str, _Key], root: str) -> None:
    """A filter that prunes every folder at one level hides the keys below it, so those cannot be judged."""
    pruned_all = any(c.key in keys and c.values and not any(map(c.holds, keys[c.key].texts)) for c in conditions)
    for condition in conditions:
        if condition.key not in keys and not pruned_all:
            known = f"Its keys are: {', '.join(key.name for key in keys.values())}." if keys else "It has none."
            raise UsageError(f"--partition-filter: {root} has no partition key {condition.key!r}. {known}")


# Folders such as `store=NULL`: a null to DuckDB, and four letters to Hive and Spark.

NULL = "NULL"
_TYPED = (Kind.DOUBLE, Kind.DATE, Kind.TIMESTAMP, Kind.BOOLEAN)


def spells_null(texts: Iterable[str | None]) -> bool:
    """DuckDB reads the word as a null in any case."""
    return any(text and text.upper() == NULL for text in texts)


def with_null_folders(
    stores: Stores, files: pa.Table, texts: Mapping[str, Collection[str]], choice: str | None
) -> pa.Table:
    """`texts` are the values that each key has. Those of the files that mean a null become one."""
    if choice == "text" or not (keys := [key for key, found in texts.items() if spells_null(found)]):
        return files
    rows = list(rows_of(files, "path", "size", "folder"))
    sizes = {path: size for path, size, folder in rows if spells_null(decode_folder(folder).values())}
    meanings = [NullFolder.NULL] * len(sizes) if choice else for_each(partial(_by_footer, stores, sizes), list(sizes))
    by_path, typed = dict(zip(sizes, meanings, strict=True)), {key for key in keys if _is_typed(texts[key])}

    def folder_of(path: str, folder: str) -> str:
        values, meaning = decode_folder(folder), by_path[path]
        if meaning is NullFolder.NULL:
            return encode_folder({key: None if spells_null([text]) else text for key, text in values.items()})
        for key in (key for key in keys if spells_null([values.get(key)])):
            is_suspect = values[key] == NULL and (key in typed or DUCKDB_FILE.fullmatch(path.rpartition("/")[2]))
            if meaning is NullFolder.UNKNOWN or (meaning is None and is_suspect):
                message = (
                    f"{path} lies in the folder {key}={values[key]}, which DuckDB reads as a null, and Hive and Spark "
                    "as text. Say which is meant with --null-folders null or --null-folders text."
                )
                raise RefusedError.because(fault(Code.ENGINES_DISAGREE, message, file=path, column=key))
        return folder

    folders = [folder_of(path, folder) if path in by_path else folder for path, _, folder in rows]
    return files.set_column(files.column_names.index("folder"), "folder", pa.array(folders, pa.string()))


def _is_typed(texts: Collection[str]) -> bool:
    others = [text for text in texts if text != NULL]
    return bool(others) and any(all(parses(text, Column("", kind)) for text in others) for kind in _TYPED)


def _by_footer(stores: Stores, sizes: Mapping[str, int], path: str) -> NullFolder | None:
    try:
        return read_habits(stores.at(path), path, sizes[path]).null_folder
    except ConnectionError:
        raise
    except (UnusableFileError, OSError):
        return NullFolder.TEXT  # planning will meet the same fault, and name it
