"""What carries over from a Delta table besides its columns, and notes on what does not."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from icelift.core.columns import Column, Kind, Path, fold
from icelift.core.findings import Code, Finding, note
from icelift.formats.json_documents import MALFORMED
from icelift.sources.delta.schema import DeltaSchema
from icelift.sources.delta.snapshot import Snapshot
from icelift.sources.table_properties import holds_secret, steers_iceberg


def sort_properties(snapshot: Snapshot) -> tuple[tuple[tuple[str, str], ...], list[str]]:
    """The properties that carry over, and the keys of the user's that must not."""
    own = {key: value for key, value in snapshot.configuration.items() if not key.lower().startswith("delta.")}
    withheld = sorted(key for key, value in own.items() if holds_secret(key, value) or steers_iceberg(key))
    kept = {key: value for key, value in own.items() if key not in withheld}
    if snapshot.description:
        kept["comment"] = snapshot.description
    return tuple(sorted(kept.items())), withheld


_DOMAINS = ("delta.clustering", "delta.liquid")  # the second is the preview's
_PREVIEW_PROPERTY = "delta.liquid.clusteringColumns"


def clustering_paths(snapshot: Snapshot, columns: Sequence[Column]) -> tuple[Path, ...] | None:
    """The columns by their logical names, or None if the log names some that cannot be found."""
    domain = next((snapshot.domains[name] for name in _DOMAINS if name in snapshot.domains), None)
    try:
        if domain is None:
            names = snapshot.configuration.get(_PREVIEW_PROPERTY, "").split(",")
            return tuple(_find(columns, name.strip(), physical=False) for name in names if name.strip())
        return tuple(_find(columns, entry, physical=True) for entry in json.loads(domain)["clusteringColumns"])
    except MALFORMED:
        return None


def _find(columns: Sequence[Column], entry: Any, *, physical: bool) -> Path:
    """An entry is a list of names, an object that holds one, or a single name that may be dotted."""

    def by_name(siblings: Sequence[Column]) -> dict[str, Column]:
        return {column.key if physical else fold(column.name): column for column in siblings}

    if isinstance(entry, str):
        entry = [entry] if fold(entry) in by_name(columns) else [part.strip("`") for part in entry.split(".")]
    path: Path = ()
    for name in entry["physicalName"] if isinstance(entry, dict) else entry:
        column = by_name(columns)[fold(name)]
        path, columns = (*path, column.name), column.children if column.kind is Kind.STRUCT else ()
    if not path or column.nested:
        raise ValueError("not a column that rows can be sorted by")
    return path


_CONSTRAINT = "delta.constraints."
_COLUMN_RULES = {
    "delta.generationExpression": "Generation expressions do not carry over: {names}. "
    "The stored values do, and writers must compute new ones.",
    "delta.identity.": "Identity columns become plain columns: {names}. "
    "The stored values carry over, and writers must supply new ones.",
    "CURRENT_DEFAULT": "Column defaults do not carry over: {names}. Writers must supply the values.",
}
_SETTINGS = {
    "delta.enableChangeDataFeed": "The change data feed does not carry over: its files and columns stay out. "
    "Iceberg's changelog view covers changes made after the migration.",
    "delta.appendOnly": "delta.appendOnly does not carry over: the Iceberg table accepts updates and deletes.",
    "delta.enableRowTracking": "Row tracking does not carry over: row ids and row commit versions stay out.",
}


def left_behind(snapshot: Snapshot, schema: DeltaSchema) -> Iterator[Finding]:
    yield _note(f"History does not carry over: the table gets the rows of Delta version {snapshot.version} only.")
    checks = [key[len(_CONSTRAINT) :] for key in sorted(snapshot.configuration) if key.lower().startswith(_CONSTRAINT)]
    if rules := [*checks, *(f"the invariant on {name}" for name in schema.marked("delta.invariants"))]:
        yield _note(
            f"CHECK constraints and invariants do not carry over: {', '.join(rules)}. Writers must enforce them."
        )
    for prefix, text in _COLUMN_RULES.items():
        if names := schema.marked(prefix):
            yield _note(text.format(names=", ".join(names)), names)
    yield from (_note(text) for key, text in _SETTINGS.items() if snapshot.enabled(key))


def properties_left_behind(keys: Sequence[str]) -> Finding:
    return _note(f"Table properties that look like secrets, or would steer Iceberg, stay out: {', '.join(keys)}.")


def clustering_left_behind() -> Finding:
    return _note("The clustering columns in the log match none to sort by, so they do not carry over. Pass --sort-by.")


def _note(message: str, columns: Sequence[str] = ()) -> Finding:
    return note(Code.NOT_CARRIED_OVER, message, column=columns[0] if len(columns) == 1 else None)
