"""The direct rewrite: Arrow copies Parquet files on the executors, with no shuffle and no JVM in the way.

It is exact or it declines. Whatever it declines goes to Spark's writer, which also explains a file's faults.

Files are copied a pack at a time. A pack is of one partition and about one file's worth of input, and tasks share the
packs out.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile

from icelift.core.columns import FLOATS, Column, by_key, leaves
from icelift.core.file_tables import excluding, total
from icelift.core.inventory import decode_folder, rows_of
from icelift.core.units import KB, MB
from icelift.core.values import decode_value
from icelift.formats.footer import Layout, UnusableFileError
from icelift.planning.partitioning import Arrangement
from icelift.readers.arrow_reader import Part, read_parquet
from icelift.readers.row_schema import Shape
from icelift.readers.source_rows import SourceRows
from icelift.spark.isolation import sparing_the_driver
from icelift.spark.shards import DRIVER_LIMIT, spread
from icelift.staging.direct_conversion import Convert, can_write, converter, with_all_digits
from icelift.staging.direct_writer import WriteTarget
from icelift.staging.manifest_groups import even_groups
from icelift.staging.sort_order import SMALLEST_TASK
from icelift.storage.base import Readable
from icelift.storage.parallel import read_ahead

DRIVER_BYTES = 16 * MB  # up to here, a Spark job costs more than the work
_INPUT = ("path", "size", "layout", "folder", "share", "shares")

_OPEN_COST = 32 * KB
_TASKS_PER_CORE = 2
_Piece = tuple[int, int, int]  # a file's row, and which of how many shares of it


class CopiedFiles(NamedTuple):
    """What came of copying a pack of files with Arrow."""

    inputs: pa.Table  # the files whose rows have all been written
    files: list[DataFile]
    declined: dict[str, str]  # the reason, by path


class _Recipe(NamedTuple):
    layout: Layout
    stored: list[Column]  # those of the layout's columns that are read, in the file's order
    converters: dict[str, Convert]  # by the name of the table's column


class _Pack(NamedTuple):
    paths: list[str]
    files: list[DataFile]
    declined: str | None = None  # the reason


def copyable(source: SourceRows, arrangement: Arrangement) -> pa.Table:
    """The Parquet files that lie in one partition each, and need no sort, no SQL and no check of their values."""
    shape, files = source.shape, source.files
    by_float = any(bound.column.kind in FLOATS for bound in arrangement.partition)
    if arrangement.sort or arrangement.z_order or shape.computed or by_float or not can_write(shape.columns):
        return files.slice(0, 0)
    layouts = [index for index in files["layout"].unique().to_pylist() if _recipe(shape, source.layouts[index])]
    files = files.filter(pc.is_in(files["layout"], pa.array(layouts, pa.int32())))
    files = files.filter(pc.and_(pc.is_valid(files["partitions"]), pc.is_null(files["deletes"])))
    return excluding(files, source.cut.paths) if source.cut else files


def copy(source: SourceRows, destination: WriteTarget) -> CopiedFiles:
    files, engine = source.files, source.engine
    is_large = files.num_rows > DRIVER_LIMIT or total(files, "size") > DRIVER_BYTES
    wanted = files.select(["path", "size", "layout", "folder", "partitions"])
    tasks = tasks_for(wanted, destination.settings.file_bytes, engine.parallelism if is_large else 1)
    work = partial(sparing_the_driver, FileCopier(source.shape, source.layouts, destination).run)
    try:
        with source.explaining_failures():
            results = spread(engine, tasks, on_executors=is_large, task_each=True).collect(work)
    except Exception:
        with suppress(OSError):  # the error that brought us here matters more
            destination.delete_written()
        raise
    packs = [pack for result in results for pack in result]
    declined = {path: pack.declined for pack in packs if pack.declined for path in pack.paths}
    spoilt = [file.file_path for pack in packs if pack.paths[0] in declined for file in pack.files]
    source.stores.delete(spoilt)  # the other shares of a large file
    kept = [file for pack in packs if pack.paths[0] not in declined for file in pack.files]
    return CopiedFiles(excluding(files, pa.chunked_array([list(declined)], pa.string())), kept, declined)


def _recipe(shape: Shape, layout: Layout) -> _Recipe | None:
    if layout.format != "parquet":
        return None
    layout, targets = replace(layout, columns=tuple(map(with_all_digits, layout.columns))), by_key(shape.columns)
    stored = [column for column in layout.columns if column.key in targets]
    found, converters = by_key(stored), {}
    for target in shape.columns:
        if column := found.get(target.key):
            is_local = any(leaf.local for leaf in leaves([target]))
            timezone = (layout.int96_zone if is_local else None) or shape.source_timezone
            if not (convert := converter(column, target, timezone)):
                return None
            converters[target.name] = convert
    return _Recipe(layout, stored, converters)


@dataclass(frozen=True)
class FileCopier:
    """Copies a pack of source files to new data files, with Arrow."""

    shape: Shape
    layouts: Sequence[Layout]
    destination: WriteTarget

    def run(self, task: pa.Table) -> list[_Pack]:
        recipes = {index: _recipe(self.shape, self.layouts[index]) for index in task["layout"].unique().to_pylist()}
        packs = groupby(rows_of(task, "pack", "partitions", *_INPUT), itemgetter(0))
        return [self._copy(list(rows), recipes) for _, rows in packs]

    def _copy(self, rows: list[tuple[Any, ...]], recipes: dict[int, Any]) -> _Pack:
        destination, inputs, files = self.destination, [row[2:] for row in rows], []
        partition = tuple(map(decode_value, rows[0][1][0], destination.arrangement.partition_types))
        storages = read_ahead(destination.stores, (file[:2] for file in inputs))
        batches = (
            batch
            for (path, size, layout, folder, *part), storage in zip(inputs, storages, strict=True)
            for batch in self._batches(storage, path, size, recipes[layout], folder, Part(*part))
        )
        try:
            for file in destination.write(partition, batches):
                files.append(file)
        except (OSError, ValueError, OverflowError, pa.ArrowException, UnusableFileError) as error:
            with suppress(OSError):
                destination.stores.delete(file.file_path for file in files)
            return _Pack([file[0] for file in inputs], [], " ".join(str(error).split())[:200] or repr(error))
        return _Pack([file[0] for file in inputs], files)

    def _batches(
        self, storage: Readable, path: str, size: int, recipe: _Recipe, folder: str, part: Part
    ) -> Iterator[pa.RecordBatch]:
        schema, texts = self.destination.schema, decode_folder(folder)
        stored = [column for column in recipe.stored if column.key not in texts]
        fixed = {
            column.name: pa.scalar(self.shape.folder_value(texts[column.key], column), field.type)
            for column, field in zip(self.shape.columns, schema, strict=True)
            if column.key in texts
        }
        positions = {column.key: position for position, column in enumerate(stored)}
        origins = [positions.get(column.key) for column in self.shape.columns]
        for rows, arrays in read_parquet(storage, path, size, recipe.layout, stored, part):
            columns = []
            for column, origin, stored_type in zip(self.shape.columns, origins, schema.types, strict=True):
                if origin is not None:
                    columns.append(recipe.converters[column.name](arrays[origin]))
                elif column.name in fixed:
                    columns.append(pa.repeat(fixed[column.name], rows))
                else:
                    columns.append(pa.nulls(rows, stored_type))
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def tasks_for(files: pa.Table, file_bytes: int, cores: int) -> list[pa.Table]:
    """The files, with `pack`, `share` and `shares`. A large file has a row, and a pack, for each share of it."""
    sizes = files["size"].to_pylist()
    limit = min(file_bytes, max(SMALLEST_TASK, math.ceil(total(files, "size") / cores)))
    packs = list(_packs(files, sizes, limit))
    costs = [sum(sizes[row] // shares + _OPEN_COST for row, _, shares in pack) for pack in packs]
    count = min(len(packs), max(_TASKS_PER_CORE * cores, sum(costs) // max(file_bytes, SMALLEST_TASK)))
    tasks: list[list[tuple[int, ...]]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for index in sorted(range(len(packs)), key=costs.__getitem__, reverse=True):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + costs[index], number))
        tasks[number] += [(*piece, index) for piece in packs[index]]

    def table(pieces: list[tuple[int, ...]]) -> pa.Table:
        rows, *columns = zip(*pieces, strict=True)
        task = files.take(pa.array(rows))
        for name, values in zip(("share", "shares", "pack"), columns, strict=True):
            task = task.append_column(name, pa.array(values, pa.int32()))
        return task

    return list(map(table, tasks))


def _packs(files: pa.Table, sizes: list[int], limit: int) -> Iterator[list[_Piece]]:
    by_partition = defaultdict(list)
    for row, ((partition,),) in enumerate(rows_of(files, "partitions")):
        if (shares := round(sizes[row] / max(limit, SMALLEST_TASK))) > 1:
            yield from ([(row, share, shares)] for share in range(shares))
        else:
            by_partition[tuple(partition)].append(row)
    for rows in by_partition.values():
        packs = defaultdict(list)
        for row, number in zip(rows, even_groups([sizes[row] for row in rows], limit), strict=True):
            packs[number].append((row, 0, 1))
        yield from packs.values()
