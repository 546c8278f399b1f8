"""An Avro schema as columns. Readers agree on its structure and names, and differ on scalars and unions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icelift.core.columns import Column, Kind
from icelift.core.hive_types import WIDENING_UNIONS
from icelift.formats.json_documents import parse_document, text_of

Node = Mapping[str, Any]
SCALARS = {
    "null": Kind.VOID,
    "boolean": Kind.BOOLEAN,
    "int": Kind.INT,
    "long": Kind.LONG,
    "float": Kind.FLOAT,
    "double": Kind.DOUBLE,
    "bytes": Kind.BINARY,
    "fixed": Kind.BINARY,
    "string": Kind.STRING,
    "enum": Kind.STRING,
}
_RECORDS = ("record", "error")


class AvroDialect(NamedTuple):
    """Where one reader of Avro schemas departs from the others."""

    scalar: Callable[[Node], Column]
    union: Callable[[Sequence[Column]], Column]  # of two or more branches beside null, where none holds the others
    fields: Callable[[Sequence[Column], Sequence[Node]], tuple[Column, ...]]  # a record's, with their declarations


def parse_avro_schema(text: str | bytes, dialect: AvroDialect) -> Column:
    """Raises one of MALFORMED if the text is no schema.

    A named type is shared by its uses, so a short schema can stand for a vast tree. Ask `excess` before walking it.
    """
    return _Walk(dialect).column("", parse_document(text), "")


@dataclass
class _Walk:
    dialect: AvroDialect
    by_full_name: dict[str, Column] = field(default_factory=dict)
    by_short_name: dict[str, Column] = field(default_factory=dict)

    def column(self, name: str, schema: Any, namespace: str) -> Column:
        return replace(self._type(schema, namespace), name=name)

    def _type(self, schema: Any, namespace: str) -> Column:
        if isinstance(schema, list):
            branches = [one for branch in schema if (one := self._type(branch, namespace)).kind is not Kind.VOID]
            if widest := WIDENING_UNIONS.get(frozenset(branch.kind for branch in branches)):
                return Column("", widest)
            return self.dialect.union(branches) if len(branches) > 1 else next(iter(branches), Column("", Kind.VOID))
        node = {"type": schema} if isinstance(schema, str) else schema
        match node["type"]:
            case "record" | "error" | "enum" | "fixed":
                return self._define(node, namespace)
            case "array":
                return Column("", Kind.LIST, (self.column("element", node["items"], namespace),))
            case "map":
                key = Column("key", Kind.STRING, required=True)
                return Column("", Kind.MAP, (key, self.column("value", node["values"], namespace)))
            case str(word):
                return self.dialect.scalar(node) if word in SCALARS else self._look_up(word, namespace)
        return self._type(node["type"], namespace)

    def _define(self, node: Node, enclosing: str) -> Column:
        full = _full_name(node["name"], node.get("namespace", enclosing) or "")
        namespace, _, short = full.rpartition(".")
        if node["type"] in _RECORDS:
            unfinished = Column("", Kind.UNSUPPORTED, doc=f"the recursive record {short}")
            self.by_full_name[full] = self.by_short_name[short] = unfinished
            children = [self.column(text_of(one["name"]), one["type"], namespace) for one in node["fields"]]
            column = Column("", Kind.STRUCT, self.dialect.fields(children, node["fields"]))
        else:
            column = self.dialect.scalar(node)
        self.by_full_name[full] = self.by_short_name[short] = column
        return column

    def _look_up(self, name: str, namespace: str) -> Column:
        exact = self.by_full_name.get(_full_name(name, namespace)) or self.by_full_name.get(name)
        return exact or self.by_short_name[name.rpartition(".")[2]]


def _full_name(name: str, namespace: str) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name.removeprefix(".")
