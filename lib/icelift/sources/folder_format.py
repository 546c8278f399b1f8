"""The one format of a folder that no catalog describes. Planning refuses each file that has another."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.file_tables import kept, with_value
from icelift.core.inventory import Inventory
from icelift.sources.listing import explaining_listing
from icelift.storage import Stores

USUAL = "parquet"
_SUFFIXES = {"parquet": ".parquet", "orc": ".orc", "avro": ".avro"}
_MAGICS = {"parquet": b"PAR1", "orc": b"ORC", "avro": b"Obj\x01"}


def with_format(stores: Stores, files: pa.Table, known: str | None) -> pa.Table:
    """Of files that have been listed as Parquet."""
    if (found := known or _format_of(stores, files)) == USUAL:
        return files
    return with_value(files, "format", found)


def format_to_record(inventory: Inventory) -> str | None:
    """Only that of a folder, and only if it is not the usual one."""
    found = str(inventory.files["format"][0].as_py()) if inventory.files.num_rows else USUAL
    return None if inventory.declared or found == USUAL else found


def _format_of(stores: Stores, files: pa.Table) -> str:
    """Hive gives its files no suffix, so the bytes decide. Names only say which files to ask."""
    named = {name: pc.ends_with(files["path"], suffix) for name, suffix in _SUFFIXES.items()}
    counts = {name: pc.sum(matches).as_py() or 0 for name, matches in named.items()}
    likely = max(counts, key=counts.__getitem__)
    is_named = 2 * counts[likely] > files.num_rows - sum(counts.values())
    if not files.num_rows or (is_named and likely == USUAL):
        return USUAL
    paths = (kept(files, named[likely]) if is_named else files)["path"]
    asked = dict.fromkeys(paths[index].as_py() for index in ((len(paths) - 1) // 2, 0, -1))
    return next(filter(None, (_format_at(stores, path) for path in asked)), likely if is_named else USUAL)


def _format_at(stores: Stores, path: str) -> str | None:
    with explaining_listing(path):
        try:
            start = stores.at(path).read(path, 0, max(map(len, _MAGICS.values())))
        except ConnectionError:
            raise
        except OSError:
            return None  # planning will meet the same fault, and name it
    return next((name for name, magic in _MAGICS.items() if start.startswith(magic)), None)
