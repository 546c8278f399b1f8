"""Packs, each of one partition and about one file's worth of input, and the tasks that share them."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from icelift.core.file_tables import total
from icelift.core.inventory import rows_of
from icelift.core.units import KB
from icelift.staging.manifest_groups import even_groups
from icelift.staging.sort_order import SMALLEST_TASK

_OPEN_COST = 32 * KB
_TASKS_PER_CORE = 2
_Piece = tuple[int, int, int]  # a file's row, and which of how many shares of it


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
