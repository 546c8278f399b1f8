"""How the table's rows are partitioned and ordered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER, NullOrder, SortDirection, SortField, SortOrder
from pyiceberg.transforms import Transform, parse_transform

from icelift.core.clauses import SortTerm, Term
from icelift.core.columns import FLOATS, Column, Kind, Path, dotted, fold, scalars, walk, walk_keys
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.iceberg_types import iceberg_type, id_of
from icelift.core.inventory import Declaration
from icelift.core.options import Options
from icelift.planning.names import find_column
from icelift.readers.partitions import Key, PartitionSet
from icelift.spark import sql

_TIME_TRANSFORMS = ("year", "month", "day", "hour")
_SUFFIXES = {"truncate": "trunc", "void": "null"}
_MAX_Z_COLUMNS = 16


class Bound(NamedTuple):
    """A term whose column has been found."""

    term: Term
    column: Column

    @property
    def transform(self) -> Transform[Any, Any]:
        return parse_transform(self.term.transform + (f"[{self.term.width}]" if self.term.width else ""))

    @property
    def result(self) -> Column:
        """The type of the transform's values, as Iceberg's Spark functions give them."""
        if self.term.transform in ("identity", "truncate", "void"):
            return self.column
        return Column("", Kind.DATE if self.term.transform == "day" else Kind.INT)

    @property
    def sql(self) -> str:
        return sql.transformed(self.term, self.column)


@dataclass(frozen=True)
class Arrangement:
    """A table's partition spec and sort order, bound to its columns."""

    spec: PartitionSpec
    order: SortOrder
    partition: tuple[Bound, ...]
    sort: tuple[tuple[Bound, SortTerm], ...] = ()
    z_order: tuple[Bound, ...] = ()

    @property
    def partition_text(self) -> tuple[str, ...]:
        return tuple(str(bound.term) for bound in self.partition)

    @property
    def sort_text(self) -> tuple[str, ...]:
        z_order = (f"zorder({', '.join(str(bound.term) for bound in self.z_order)})",)
        return z_order if self.z_order else tuple(str(term) for _, term in self.sort)

    @property
    def partition_values(self) -> str:
        """SQL for a row's partition, as an array of encoded values."""
        values = ", ".join(sql.encoded(bound.sql, bound.result) for bound in self.partition)
        return f"cast(array({values}) as array<string>)"

    @property
    def partition_keys(self) -> dict[str, str]:
        """SQL by name for values that are quick to group by. Spark would take -0.0 for 0.0, so floats are encoded."""
        values = (sql.encoded(b.sql, b.result) if b.result.kind in FLOATS else b.sql for b in self.partition)
        return {f"__icelift_key{position}": value for position, value in enumerate(values)}

    @property
    def values_of_keys(self) -> str:
        """`partition_values`, from the `partition_keys`."""
        values = ", ".join(map(sql.encoded, self.partition_keys, self.partition_types))
        return f"cast(array({values}) as array<string>)"

    @property
    def partition_types(self) -> tuple[Column, ...]:
        return tuple(bound.result for bound in self.partition)

    @property
    def partition_inputs(self) -> frozenset[str]:
        return frozenset(bound.term.path[0] for bound in self.partition if bound.term.transform != "void")

    def only(self, partitions: Iterable[Key]) -> PartitionSet:
        # A condition cannot tell 0.0 from -0.0.
        is_plain = all(b.term.transform == "identity" and b.column.kind not in FLOATS for b in self.partition)
        plain = tuple(bound.sql for bound in self.partition) if is_plain else ()
        return PartitionSet(
            frozenset(partitions), self.partition_types, self.partition_values, self.partition_inputs, plain
        )


UNARRANGED = Arrangement(PartitionSpec(), UNSORTED_SORT_ORDER, ())


def arrange_new(
    columns: Sequence[Column], keys: Sequence[Column], options: Options, declared: Declaration | None = None
) -> Arrangement:
    terms = options.partition_by
    if terms is None and declared and declared.partition_by is not None:
        paths = kept_paths(columns, declared)
        terms = tuple(replace(term, path=paths[term.path]) for term in declared.partition_by if term.path in paths)
    elif terms is None:
        by_source_name = {column.key: column for column in columns}
        terms = tuple(Term((by_source_name[key.key].name,)) for key in keys if key.key in by_source_name)
    partition = tuple(_bind(columns, term, "--partition-by") for term in terms)
    inherited = _declared_order(columns, declared) if declared and not options.z_order_by else []
    sort = tuple(
        (bound, SortTerm(bound.term, s.descending, s.nulls_first))
        for s in options.sort_by or inherited
        for bound in [_bind(columns, s.term, "--sort-by")]
    )
    return Arrangement(_spec(partition, columns), _order(sort), partition, sort, _z_order(columns, options))


def _declared_order(columns: Sequence[Column], declared: Declaration) -> list[SortTerm]:
    paths = kept_paths(columns, declared)
    return [replace(s, term=replace(s.term, path=paths[s.term.path])) for s in declared.sort_by if s.term.path in paths]


def kept_paths(columns: Sequence[Column], declared: Declaration) -> dict[Path, Path]:
    """Of the source's scalar columns that the table keeps: the path that each has there."""
    keys = zip(walk(declared.columns), walk_keys(declared.columns), strict=True)
    paths = dict(zip((key for key, _ in walk_keys(columns)), (path for path, _ in walk(columns)), strict=True))
    sortable = dict(scalars(columns))
    return {path: paths[key] for (path, _), (key, _) in keys if paths.get(key) in sortable}


def partitioned_like(other: Arrangement, columns: Sequence[Column]) -> Arrangement:
    """In no order. Not at all where one of its columns is lacking."""
    by_id = {column.field_id: (path, column) for path, column in walk(columns)}
    if any(bound.column.field_id not in by_id for bound in other.partition):
        return UNARRANGED
    found = ((bound.term, *by_id[bound.column.field_id]) for bound in other.partition)
    partition = tuple(Bound(replace(term, path=path), column) for term, path, column in found)
    names = (dotted(bound.term.path) if bound.term.transform == "identity" else None for bound in partition)
    fields = (
        one.model_copy(update={"name": name or one.name}) for one, name in zip(other.spec.fields, names, strict=True)
    )
    return Arrangement(PartitionSpec(*fields, spec_id=0), UNSORTED_SORT_ORDER, partition)


def arrangement_of(
    metadata: TableMetadata, columns: Sequence[Column], options: Options, *, with_order: bool = True
) -> Arrangement:
    by_id = {column.field_id: (path, column) for path, column in walk(columns)}

    def bound(source_id: int, transform: Transform[Any, Any]) -> Bound:
        path, column = by_id.get(source_id, ((), Column("", Kind.INT)))
        if str(transform) == "void":  # its column may be long gone
            return Bound(Term(("void",), "void"), column)
        if not (term := Term.stored(path, transform)):
            message = f"The table's partitioning or order uses {transform}, which icelift cannot compute. Change it."
            raise RefusedError.because(fault(Code.TARGET_UNSUPPORTED, message))
        return Bound(term, column)

    spec, order = metadata.spec(), metadata.sort_order()
    sort = []
    for field in order.fields if with_order else ():
        term = bound(field.source_id, field.transform)
        descending, nulls_first = field.direction is SortDirection.DESC, field.null_order is NullOrder.NULLS_FIRST
        sort.append((term, SortTerm(term.term, descending, nulls_first)))
    partition = tuple(bound(field.source_id, field.transform) for field in spec.fields)
    return Arrangement(
        spec, order, partition, tuple(sort), () if sort or not with_order else _z_order(columns, options)
    )


def _bind(columns: Sequence[Column], term: Term, option: str) -> Bound:
    path, column = find_column(columns, term.path, option)
    bound = Bound(Term(path, term.transform, term.width), column)
    if not column.is_scalar or not bound.transform.can_transform(iceberg_type(column)):
        raise UsageError(
            f"{option}: {term} does not work on a column of type {column.type_name}. "
            "Choose another column or transform, or change the type with --cast."
        )
    return bound


def _z_order(columns: Sequence[Column], options: Options) -> tuple[Bound, ...]:
    if len(options.z_order_by) > _MAX_Z_COLUMNS:
        raise UsageError(f"--z-order-by takes at most {_MAX_Z_COLUMNS} columns, and helps most with two to four.")
    return tuple(_bind(columns, Term(path), "--z-order-by") for path in options.z_order_by)


def _spec(partition: Sequence[Bound], columns: Sequence[Column]) -> PartitionSpec:
    taken = {fold(dotted(path)) for path, _ in walk(columns)}
    seen: set[tuple[Path, str]] = set()
    fields = []
    for field_id, bound in enumerate(partition, PARTITION_FIELD_ID_START):
        term = bound.term
        family = (term.path, "time" if term.transform in _TIME_TRANSFORMS else str(term))
        if family in seen:
            raise UsageError(f"--partition-by: {term} repeats an earlier field on that column. Keep the finer one.")
        if (term.transform, bound.column.kind) == ("identity", Kind.UUID):
            raise UsageError(f"--partition-by: Spark cannot partition by a UUID itself. Use bucket(16, {term}).")
        seen.add(family)
        name = dotted(term.path)
        if term.transform != "identity":
            name = f"{name}_{_SUFFIXES.get(term.transform, term.transform)}"
            if fold(name) in taken:
                name = f"{name}_{field_id}"
            taken.add(fold(name))
        fields.append(PartitionField(id_of(bound.column), field_id, bound.transform, name))
    return PartitionSpec(*fields, spec_id=0)


def _order(sort: Sequence[tuple[Bound, SortTerm]]) -> SortOrder:
    fields = [
        SortField(
            id_of(bound.column),
            bound.transform,
            SortDirection.DESC if term.descending else SortDirection.ASC,
            NullOrder.NULLS_FIRST if term.nulls_first else NullOrder.NULLS_LAST,
        )
        for bound, term in sort
    ]
    return SortOrder(*fields, order_id=1) if fields else UNSORTED_SORT_ORDER
