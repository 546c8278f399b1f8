"""A view's SELECT, in each dialect.

Each column gets the values that an engine read from the source, whatever the session's zone. That conversion stops
short of the last cast, which names the view's type.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from icelift.consumers.consumer_view.definition import Dialect, Relation, ViewColumn, ViewDefinition
from icelift.consumers.consumer_view.type_names import spark_type, trino_column, trino_name, trino_type
from icelift.core.columns import TIMESTAMPS, Column, Kind, Path, by_key
from icelift.core.errors import UsageError
from icelift.core.syntax import show_path
from icelift.spark import sql

_GLOB = re.compile(r"[\\*?\[\]{}]")

_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"


def query_of(view: ViewDefinition) -> str:
    item = _spark_item if view.dialect == "spark" else trino_item
    items = ", ".join(item(column, view.in_iceberg_view) for column in view.columns)
    relation = relation_name(view.dialect, view.mark.relation)
    if view.in_iceberg_view and view.mark.relation.path is not None:
        # Iceberg puts the view's catalog before each plain name, after which Spark no longer takes it for a path.
        relation = f"IDENTIFIER({_legible_text(relation)})"
    return f"SELECT {items} FROM {relation}"


def relation_name(dialect: Dialect, relation: Relation) -> str:
    if dialect == "spark":
        if relation.path is None:
            return sql.path(relation.name)
        # Spark takes the path of plain files for a pattern.
        path = _GLOB.sub(r"\\\g<0>", relation.path) if relation.format in ("parquet", "orc", "avro") else relation.path
        return f"{relation.format}.{sql.name(path)}"
    if relation.path is not None:
        raise UsageError(
            f"A Trino or Athena view cannot read the path {relation.path}. "
            "Use the spark dialect, or give those files a table in the catalog and migrate that."
        )
    if len(relation.name) > 3:
        raise UsageError(
            f"A Trino or Athena view cannot read {show_path(relation.name)}, whose namespace is nested. "
            "Use the spark dialect, or a namespace of one part."
        )
    return ".".join(map(trino_name, relation.name))


def _legible_text(name: str) -> str:
    """`sql.text` would give all of it in hexadecimal, for the sake of its backticks."""
    return " || ".join("'`'" if part == "`" else sql.text(part) for part in re.findall("`|[^`]+", name))


def _spark_item(item: ViewColumn, in_iceberg_view: bool) -> str:
    value = _Conversion("spark", item, in_iceberg_view).sql()
    if item.cast or value != sql.name(item.stored_as):
        value = f"CAST({value} AS {spark_type(item.column)})"
    return f"{value} AS {sql.name(item.column.name)}"


def trino_item(item: ViewColumn, in_iceberg_view: bool = False) -> str:
    """Always cast: a catalog's settings change how Trino reads a table, and it refuses a view of other types."""
    value = _Conversion("trino", item, in_iceberg_view).sql()
    return f"CAST({value} AS {trino_type(trino_column(item, in_iceberg_view))}) AS {trino_name(item.column.name)}"


@dataclass(frozen=True)
class _Conversion:
    """The SQL for one column of a view."""

    dialect: Dialect
    item: ViewColumn
    in_iceberg_view: bool = False  # which has no CHAR, and keeps none of Spark's settings

    def sql(self) -> str:
        item = self.item
        return self._value(self._name(item.stored_as), item.stored or item.column, item.column, (item.column.key,))

    def _name(self, identifier: str) -> str:
        return sql.name(identifier) if self.dialect == "spark" else trino_name(identifier)

    def _value(self, x: str, stored: Column, wanted: Column, path: Path) -> str:
        if not wanted.nested:
            return (self._spark_scalar if self.dialect == "spark" else self._trino_scalar)(x, stored, wanted, path)
        if stored.kind is not wanted.kind:
            return x
        if wanted.kind is Kind.STRUCT:
            return self._struct(x, stored, wanted, path)
        names = [f"{child.name}{len(path)}" for child in wanted.children]  # key1 and value1, or element1
        parameters = names[0] if len(names) == 1 else f"({', '.join(names)})"
        functions = ("transform",) if wanted.kind is Kind.LIST else ("transform_keys", "transform_values")
        for function, name, old, new in zip(functions, names, stored.children, wanted.children, strict=True):
            if (value := self._value(name, old, new, (*path, new.key))) != name:
                x = f"{function}({x}, {parameters} -> {value})"
        return x

    def _struct(self, x: str, stored: Column, wanted: Column, path: Path) -> str:
        """A cast goes by position, so the fields must be in the view's order."""
        twins = by_key(stored.children)
        pairs = [
            (twins.get(new.key, placed), new) for placed, new in zip(stored.children, wanted.children, strict=True)
        ]
        values = [self._value(f"{x}.{self._name(old.name)}", old, new, (*path, new.key)) for old, new in pairs]
        if values == [f"{x}.{self._name(old.name)}" for old in stored.children]:
            return x
        return f"IF({x} IS NULL, NULL, {'struct' if self.dialect == 'spark' else 'ROW'}({', '.join(values)}))"

    def _gained_zone(self, stored: Column, path: Path) -> bool:
        """The migration took the source's wall-clock time in --source-timezone, and stored that instant."""
        return self.item.zone != "UTC" and stored.kind is Kind.TIMESTAMPTZ and path not in self.item.instants

    def _lost_zone(self, stored: Column, wanted: Column, path: Path) -> bool:
        """The migration stored the wall-clock time, in --source-timezone, of the source's instant."""
        is_local = stored.kind in (Kind.TIMESTAMP, Kind.DATE) and wanted.kind in TIMESTAMPS
        return self.item.zone != "UTC" and is_local and path in self.item.instants

    def _trino_scalar(self, x: str, stored: Column, wanted: Column, path: Path) -> str:
        """Trino reads Iceberg's instants in UTC. A cast drops a value's own zone, but adds the session's."""
        zone, is_instant = f"'{self.item.zone}'", stored.kind is Kind.TIMESTAMPTZ
        if self._gained_zone(stored, path):
            x, is_instant = f"at_timezone({x}, {zone})", False
        elif self._lost_zone(stored, wanted, path):
            x, is_instant = f"at_timezone(with_timezone(CAST({x} AS timestamp(6)), {zone}), 'UTC')", True
        if wanted.kind is Kind.TIMESTAMPTZ and not is_instant:
            x = f"with_timezone(CAST({x} AS timestamp(6)), 'UTC')"
        if wanted.kind is Kind.TIMESTAMPTZ and self.item.connector.reads_instants and self.item.stored:
            return f"date_trunc('millisecond', {x})"
        if wanted.width and (self.in_iceberg_view or not self.item.connector.has_text_widths):
            return f"rpad(CAST({x} AS varchar), {wanted.width}, ' ')"
        return x

    def _spark_scalar(self, x: str, stored: Column, wanted: Column, path: Path) -> str:
        zone, is_instant = sql.text(self.item.zone), stored.kind is Kind.TIMESTAMPTZ
        if self._gained_zone(stored, path):
            x = f"from_utc_timestamp({x}, {zone})"
        elif self._lost_zone(stored, wanted, path):
            x, is_instant = f"to_utc_timestamp({_instant_in_utc(x)}, {zone})", True
        if self.in_iceberg_view and is_instant != (wanted.kind is Kind.TIMESTAMPTZ):  # a cast would use the session's
            x = _wall_clock_in_utc(x) if is_instant else _instant_in_utc(x)
        if wanted.width and (stored.trimmed or stored.kind is not Kind.STRING):
            return f"rpad({x}, {wanted.width}, ' ')"
        return x


def _instant_in_utc(x: str) -> str:
    return f"timestamp_seconds(CAST(CAST({x} AS timestamp_ntz) - {_EPOCH} AS decimal(18,6)))"


def _wall_clock_in_utc(x: str) -> str:
    return f"({_EPOCH} + make_dt_interval(0, 0, 0, CAST(unix_micros({x}) AS decimal(19,0)) / 1000000))"
