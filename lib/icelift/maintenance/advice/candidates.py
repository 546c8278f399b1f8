"""The layouts that are worth a trial, given how the queries filter and what the columns hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import FLOATS, Column, Kind, Path
from icelift.maintenance.advice.filters import TIMES, Filter

MAX_PARTITIONS = 4000  # each is a file of a trial
_MAX_COLUMNS = 3
_BUCKETS = (8, 16, 32, 64, 128, 256)
_UNBUCKETED = (*FLOATS, Kind.BOOLEAN)


class CandidateLayout(NamedTuple):
    """A partitioning and an order that are worth a trial."""

    partition_by: tuple[Term, ...] = ()
    sort_by: tuple[SortTerm, ...] = ()
    z_order_by: tuple[Path, ...] = ()


def filtered_columns(scans: Sequence[Filter]) -> list[Path]:
    """The most used first."""
    counts = Counter(path for scan in scans for path in sorted(scan.equal | scan.ranged))
    return [path for path, _ in counts.most_common()]


def terms_to_count(path: Path, column: Column) -> list[Term]:
    if column.kind not in TIMES:
        return [Term(path)]
    return [Term(path, unit) for unit in ("hour", "day", "month", "year")[column.kind is Kind.DATE :]]


def candidates(
    scans: Sequence[Filter],
    columns: Mapping[Path, Column],
    distinct: Mapping[Term, int],
    files: int,
    now: CandidateLayout,
) -> list[CandidateLayout]:
    """`files` is how many the table has at its target size. No partition should be much smaller than one."""
    limit, used = min(MAX_PARTITIONS, 2 * files), filtered_columns(scans)[:_MAX_COLUMNS]
    looked_up = {path for scan in scans for path in scan.equal}

    def splits(path: Path, room: int) -> list[tuple[Term, int]]:
        """The ways to partition by a column, with their counts, finest first."""
        column = columns[path]
        own = [(term, distinct[term]) for term in terms_to_count(path, column) if 1 < distinct[term] <= room]
        if column.kind in TIMES or (own and column.kind not in FLOATS):
            return own
        if path not in looked_up or column.kind in _UNBUCKETED:
            return []
        return [(Term(path, "bucket", n), n) for n in reversed(_BUCKETS) if n <= min(room, distinct[Term(path)])]

    def sorted_beside(terms: tuple[Term, ...]) -> CandidateLayout:
        settled = {term.path for term in terms if term.transform == "identity"}
        rest = sorted((p for p in used if p not in settled), key=lambda p: any(t.path == p for t in terms))
        return CandidateLayout(terms, tuple(SortTerm(Term(path)) for path in rest[:2]))

    def layouts() -> Iterator[CandidateLayout]:
        for path in used[:2]:
            yield CandidateLayout(now.partition_by, tuple(SortTerm(Term(p)) for p in dict.fromkeys((path, *used[:2]))))
            yield from (sorted_beside((term,)) for term, _ in splits(path, limit)[:2])
        if len(used) > 1:
            yield CandidateLayout(now.partition_by, z_order_by=tuple(used))
            for first, second in (used[:2], used[1::-1]):
                for term, count in splits(first, limit // _BUCKETS[0])[:1] if columns[first].kind in TIMES else ():
                    yield from (sorted_beside((term, other)) for other, _ in splits(second, limit // count)[:1])

    return list(dict.fromkeys(layouts()))
