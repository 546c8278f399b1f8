"""Writing a text file and reading it back as a table."""

from icelift.core.hive_types import parse_hive_type
from icelift.core.inventory import Reading
from icelift.formats import text
from icelift.storage.local import LocalStorage


def reading_of(schema, settings=None):
    """`schema` is in Hive's syntax, such as `id:int,tags:array<string>`."""
    columns = parse_hive_type("row", f"struct<{schema}>").children
    return Reading(columns, settings=tuple(sorted((settings or {}).items())))


def footer_of(path, file_format, schema, settings=None):
    return text.read_footer(LocalStorage(), str(path), path.stat().st_size, file_format, reading_of(schema, settings))


def rows_of(path, file_format, schema, settings=None):
    footer = footer_of(path, file_format, schema, settings)
    rows = []
    batches = text.read_batches(LocalStorage(), str(path), path.stat().st_size, footer.layout, footer.layout.columns)
    for count, arrays in batches:
        for array in arrays:
            array.validate(full=True)
            assert len(array) == count
        rows += zip(*(array.to_pylist() for array in arrays), strict=True)
    assert len(rows) == footer.rows
    return rows


def read(folder, content, file_format, schema, settings=None, name="000000_0"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return rows_of(path, file_format, schema, settings)
