"""What the user must settle about an assessed table, from its findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.findings import Code, Finding, Severity
from icelift.core.results.estate import DECISION_TOPICS, Decision, TableAssessment

TIMESTAMPS, CHAR = "timestamps", "char"
_NAMED = 5
# Warnings that bear on no row and no answer of a query.
_HARMLESS = (
    Code.BORROWED_FILES,
    Code.SAMPLED,
    Code.ORC_REGISTERED,
    Code.NAMES_LOWERED,
    Code.PARTITION_AS_TEXT,
    Code.UNCOMMITTED_FILE,
)
_QUESTIONS = {
    "refused": "Cannot be migrated as it is. Mend the cause, or leave it skipped.",
    "shared-location": "Tables share a folder. Migrate each as a copy, or skip the one that is only another name.",
    "left-out": "Some data would be left out. Check that nobody needs it.",
    "subfolders": "Subfolders that are no partitions are included. Check that they belong to the table.",
    "views": "Views read the table. Plan to check them at the cutover.",
    "warnings": "Read these warnings before you run the table.",
    CHAR: "CHAR values keep their padding, so cc = 'US' stops matching a CHAR(3). `char: trim` takes it off.",
    TIMESTAMPS: (
        "Outside UTC, Hive timestamps keep Spark's answers under `timestamps: instant`, the default, "
        "and Trino's and Athena's under `timestamps: local`."
    ),
}
_LEFT_OUT = (Code.UNREGISTERED_FOLDER, Code.UNDECLARED_COLUMN, Code.PARTITION_GONE)


def decisions_for(table: TableAssessment) -> tuple[Decision, ...]:
    found = sorted(_open_points(table), key=lambda point: DECISION_TOPICS.index(point[0]))
    return tuple(Decision(topic, _QUESTIONS[topic], detail) for topic, detail in found)


def risks(table: TableAssessment) -> list[Finding]:
    return [f for f in table.findings if f.severity is Severity.WARNING and f.code not in _HARMLESS]


def _open_points(table: TableAssessment) -> Iterator[tuple[str, str]]:
    if table.error:
        yield "refused", table.error
    if table.shares_location_with:
        yield "shared-location", f"with {_listed(table.shares_location_with)}"
    if table.error:
        return
    yield from (("subfolders", f"such as {f.file}") for f in table.findings if f.code is Code.SUBFOLDER)
    if table.views:
        yield "views", _listed(table.views)
    for finding in risks(table):
        if finding.code is not Code.CHAR_PADDING:
            yield "left-out" if finding.code in _LEFT_OUT else "warnings", finding.message
    if chars := [finding.column or "" for finding in risks(table) if finding.code is Code.CHAR_PADDING]:
        yield CHAR, _listed(chars)
    if table.hive_timestamps:
        yield TIMESTAMPS, _listed(table.hive_timestamps)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {rest:,} more" if (rest := len(names) - _NAMED) > 0 else "")
