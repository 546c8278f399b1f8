"""Small operations on Arrow tables with one row a file."""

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


def where(files: pa.Table, column: str, value: object) -> pa.Table:
    return files.filter(pc.equal(files[column], value))


def among(files: pa.Table, paths: pa.ChunkedArray) -> pa.Table:
    return files.filter(pc.is_in(files["path"], value_set=paths.combine_chunks()))


def excluding(files: pa.Table, paths: pa.ChunkedArray) -> pa.Table:
    return files.filter(pc.invert(pc.is_in(files["path"], value_set=paths.combine_chunks())))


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
