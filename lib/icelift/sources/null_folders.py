"""Folders such as `store=NULL`: a null to DuckDB, and four letters to Hive and Spark."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import partial

import pyarrow as pa

from icelift.core.columns import Column, Kind
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.inventory import decode_folder, encode_folder, rows_of
from icelift.core.values import parses
from icelift.formats.footer import UnusableFileError
from icelift.formats.parquet import read_habits
from icelift.formats.writer_signs import DUCKDB_FILE, NullFolder
from icelift.storage import Stores
from icelift.storage.parallel import for_each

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
