"""Small operations on Arrow tables with one row a file. They copy and hash no more than they must."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.results.migration import Amount


def total(files: pa.Table, column: str) -> int:
    return int(pc.sum(files[column]).as_py() or 0) if column in files.column_names else 0


def most(files: pa.Table, column: str) -> int:
    return int(pc.max(files[column]).as_py() or 0)


def amount_of(files: pa.Table) -> Amount:
    return Amount(files.num_rows, total(files, "size"), total(files, "rows"))


def kept(files: pa.Table, mask: pa.Array | pa.ChunkedArray) -> pa.Table:
    return files if pc.all(mask, skip_nulls=False).as_py() else files.filter(mask)


def where(files: pa.Table, column: str, value: object) -> pa.Table:
    return kept(files, pc.equal(files[column], value))


def among(files: pa.Table, paths: pa.ChunkedArray) -> pa.Table:
    return kept(files, _are_in(files, paths))


def excluding(files: pa.Table, paths: pa.ChunkedArray) -> pa.Table:
    return kept(files, pc.invert(_are_in(files, paths)))


def _are_in(files: pa.Table, paths: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not files.num_rows or files["path"].equals(paths):
        return pa.repeat(True, files.num_rows)
    return pc.is_in(files["path"], value_set=paths.combine_chunks())


def in_order(files: pa.Table) -> pa.Table:
    """Of their paths."""
    paths = files["path"]
    return files.sort_by("path") if len(paths) > 1 and pc.any(pc.greater(paths[:-1], paths[1:])).as_py() else files


def no_paths() -> pa.ChunkedArray:
    return pa.chunked_array([], pa.string())


def paths_of(*parts: pa.Table | pa.ChunkedArray) -> pa.ChunkedArray:
    columns = (part["path"] if isinstance(part, pa.Table) else part for part in parts)
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())


def with_value(files: pa.Table, column: str, value: object) -> pa.Table:
    field = files.schema.field(column)
    values = pa.repeat(pa.scalar(value, field.type), files.num_rows)
    return files.set_column(files.schema.get_field_index(column), field, values)


def lookup(files: pa.Table, other: pa.Table, column: str) -> pa.ChunkedArray:
    """`other`'s column for each of `files`, by path; null where `other` lacks the path."""
    if not files.num_rows or files["path"].equals(other["path"]):
        return other[column].slice(0, files.num_rows)
    return other[column].take(pc.index_in(files["path"], value_set=other["path"].combine_chunks()))


def unlike(files: pa.Table, other: pa.Table, column: str) -> pa.Table:
    """The files that `other` also has, but with another value in this column."""
    return files.filter(pc.not_equal(files[column], lookup(files, other, column)))


def changed_or_gone(files: pa.Table, now: pa.Table, *columns: str) -> pa.Table:
    """A file comes once for each of these columns in which it differs."""
    return pa.concat_tables([excluding(files, now["path"]), *(unlike(files, now, column) for column in columns)])


def first_path(files: pa.Table) -> str:
    return str(files["path"][0].as_py())


def histogram(files: pa.Table) -> tuple[tuple[int, int], ...]:
    """How many files are smaller than each power of 4 bytes, and no smaller than the one before."""
    sizes = (size for chunk in files["size"].chunks for size in chunk.to_pylist())
    return tuple(sorted(Counter(4 ** ((size.bit_length() + 1) // 2) for size in sizes).items()))
