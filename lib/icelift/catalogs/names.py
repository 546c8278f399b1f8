"""The names that each kind of catalog takes for namespaces and tables."""

from __future__ import annotations

import re
from typing import NamedTuple

from icelift.catalogs.spec import CatalogSpec, Kind
from icelift.core.errors import UsageError


class _Rule(NamedTuple):
    folds: bool
    namespace_length: int
    table_length: int


_RULES: dict[Kind, _Rule] = {
    "hive": _Rule(True, 128, 256),
    "glue": _Rule(True, 252, 255),
    "s3tables": _Rule(False, 255, 255),
}


def identifier_in(spec: CatalogSpec, names: tuple[str, ...], option: str) -> tuple[str, ...]:
    """The names as the catalog will store them."""
    if not (rule := _RULES.get(spec.kind)):
        return names
    if len(names) > 2:
        raise UsageError(f"{option}: catalog {spec.name!r} has no nested namespaces. Give {spec.name}.db.table.")
    for name, length in zip(names, (rule.namespace_length, rule.table_length), strict=True):
        if not re.fullmatch(rf"[0-9a-z_]{{1,{length}}}", name, re.ASCII | (re.IGNORECASE if rule.folds else 0)):
            letters = "letters" if rule.folds else "lower-case letters"
            raise UsageError(
                f"{option}: catalog {spec.name!r} does not take the name {name!r}. "
                f"Use up to {length} ASCII {letters}, digits and underscores."
            )
    return tuple(map(str.lower, names))
