"""What a Delta table has that its Iceberg table will not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.findings import Code, Finding, note
from icelift.sources.delta.schema import Schema
from icelift.sources.delta.snapshot import Snapshot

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


def left_behind(snapshot: Snapshot, schema: Schema) -> Iterator[Finding]:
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
