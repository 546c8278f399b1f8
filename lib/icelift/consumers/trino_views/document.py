"""The document in which Trino keeps a view, and the marked changes that icelift makes to its SQL.

A change carries the text that it replaced. So the changes for two tables of one view can be undone in either order.
"""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

_ENCODED = re.compile(r"/\* Presto View: (.*) \*/", re.DOTALL)
_CHANGE = re.compile(r"/\*icelift (\w+) ([\w=-]+) (\w+)\*/(.*?)/\*icelift end\*/", re.DOTALL)


class Replacement(NamedTuple):
    """A span of a view's SQL, and the text to put there."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class ViewDocument:
    """Trino's JSON for one view."""

    fields: dict[str, Any]

    @classmethod
    def decode(cls, text: str) -> ViewDocument | None:
        """None for another engine's view, a materialized one, and a damaged one."""
        try:
            fields = json.loads(b64decode(encoded[1])) if (encoded := _ENCODED.fullmatch(text.strip())) else {}
            is_whole = isinstance(fields["originalSql"], str) and cls(fields).types
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        return cls(fields) if is_whole else None

    def encode(self) -> str:
        return f"/* Presto View: {b64encode(json.dumps(self.fields).encode()).decode()} */"

    @property
    def sql(self) -> str:
        return str(self.fields["originalSql"])

    @property
    def catalog(self) -> str:
        """With `schema`, where its maker's session stood."""
        return str(self.fields.get("catalog") or "").lower()

    @property
    def schema(self) -> str:
        return str(self.fields.get("schema") or "").lower()

    @property
    def types(self) -> dict[str, str]:
        return {column["name"].lower(): column["type"] for column in self.fields["columns"]}

    def changed(self, table: tuple[str, ...], changes: Iterable[Replacement]) -> ViewDocument:
        sql = self.sql
        for start, end, text in sorted(changes, reverse=True):
            mark = f"{_tag(table)} {urlsafe_b64encode(sql[start:end].encode()).decode()} {_digest(text)}"
            sql = f"{sql[:start]}/*icelift {mark}*/{text}/*icelift end*/{sql[end:]}"
        return ViewDocument(self.fields | {"originalSql": sql})

    def unchanged(self, table: tuple[str, ...] | None = None) -> ViewDocument:
        """Without the changes for this table, or for any. One that someone has edited stays."""

        def undone(change: re.Match[str]) -> str:
            tag, before, digest, text = change.groups()
            is_undone = digest == _digest(text) and (table is None or tag == _tag(table))
            return urlsafe_b64decode(before).decode() if is_undone else change[0]

        return ViewDocument(self.fields | {"originalSql": _CHANGE.sub(undone, self.sql)})

    def is_still(self, earlier: ViewDocument) -> bool:
        """Whether only comments, the owner and icelift's own changes differ."""
        ours, theirs = (
            (one.unchanged().sql, list(one.types.items()), one.catalog, one.schema) for one in (self, earlier)
        )
        return ours == theirs


def _tag(table: tuple[str, ...]) -> str:
    return _digest(json.dumps(table))


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]
