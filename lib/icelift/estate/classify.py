"""From a table's figures and findings to its class, its strategy, an estimate, and what the user must settle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from icelift.catalogs.capabilities import Capabilities
from icelift.core.findings import Code, Finding, Severity
from icelift.core.locations import parent
from icelift.core.options import Options
from icelift.core.results.estate import DECISION_TOPICS, Complexity, Decision, TableAssessment
from icelift.core.results.impact import TableImpact, Verdict
from icelift.core.results.migration import Amount
from icelift.core.units import GB, MB, TB, counted, format_size
from icelift.planning.strategy import Choice, choose_by_catalog, choose_by_files
from icelift.sources.kinds import kind_labelled

# Core seconds with full verification, rounded from docs/reference/performance.md.
_PER_FILE = 0.01  # on S3; a local disk takes under half of that
_PER_MB_VERIFIED = 0.05
_PER_MB_REWRITTEN = 0.2
_PER_MB_COPIED = 0.01
_SKEWED = 10
_LONG_REWRITE = 10 * GB  # about half an hour of one core
_OF_BORROWING = (Code.BORROWED_FILES, Code.VACUUM, Code.LIFECYCLE_RULE)
_OF_KEEPING = (Code.ORC_REGISTERED, Code.SMALL_FILES)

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


class _Ground(NamedTuple):
    """Why a table is not simple."""

    text: str
    is_complex: bool = False


def with_neighbours(tables: Sequence[TableAssessment]) -> list[TableAssessment]:
    """Tables share a location where a folder of one is, or lies in, a folder of the other."""
    owners: dict[str, set[str]] = {}
    for table in tables:
        for folder in table.folders:
            owners.setdefault(folder, set()).add(table.source)
    shared: dict[str, set[str]] = {table.source: set() for table in tables}
    for folder, inner in owners.items():
        while folder:
            outer = owners.get(folder, set())
            for ours, theirs in ((inner, outer), (outer, inner)):
                for source in ours:
                    shared[source] |= theirs - {source}
            folder = parent(folder)
    return [replace(table, shares_location_with=tuple(sorted(shared[table.source]))) for table in tables]


def classified(
    table: TableAssessment, capabilities: Capabilities, impact: TableImpact | None = None
) -> TableAssessment:
    if table.error:
        return replace(
            table, complexity="complex", because=("it cannot be migrated as it is",), decisions=_decisions_for(table)
        )
    choice = _choice(table, capabilities)
    moot = (*_OF_BORROWING, *_OF_KEEPING) if choice.strategy == "ctas" else _OF_BORROWING if choice.copies else ()
    rewrite = table.bytes if choice.strategy == "ctas" else table.unsafe_bytes
    copied = table.bytes - rewrite if choice.copies else 0
    work = table.bytes * _PER_MB_VERIFIED + rewrite * _PER_MB_REWRITTEN + copied * _PER_MB_COPIED
    seconds = table.files * _PER_FILE + work / MB
    table = replace(
        table,
        strategy=choice.strategy,
        reason=choice.reason,
        rewrite_bytes=rewrite,
        copies=choice.copies,
        copy_bytes=copied,
        core_hours=round(seconds / 3600, 6),
        findings=tuple(finding for finding in table.findings if finding.code not in moot),
    )
    grounds = sorted((*_grounds(table), *_of_jobs(impact)), key=lambda ground: not ground.is_complex)
    complexity: Complexity = "simple" if not grounds else "complex" if grounds[0].is_complex else "medium"
    because = tuple(ground.text for ground in grounds)
    return replace(table, complexity=complexity, because=because, decisions=_decisions_for(table))


def _choice(table: TableAssessment, capabilities: Capabilities) -> Choice:
    if forced := choose_by_catalog(capabilities, Options()):
        return forced
    if table.shares_location_with:
        return Choice("ctas", "another table uses the same folder, so the files could never be handed over")
    threat = None
    if cleanup := kind_labelled(table.kind).cleanup_command:
        threat = f"a {cleanup} of the source would delete borrowed files"
    elif any(finding.code is Code.LIFECYCLE_RULE for finding in table.findings):
        threat = "a lifecycle rule of the bucket would take borrowed files away"
    unsafe = Amount(bool(table.unsafe_bytes), table.unsafe_bytes)
    return choose_by_files(Amount(bytes=table.bytes - table.unsafe_bytes), unsafe, Options(), threat)


def _grounds(table: TableAssessment) -> Iterator[_Ground]:
    """The risks and the effort. A small rewrite is neither."""
    if table.shares_location_with:
        yield _Ground(f"it shares a location with {table.shares_location_with[0]}", is_complex=True)
    if table.bytes > 100 * GB or table.files > 50_000:
        is_huge = table.rewrite_bytes > TB or table.files > 1_000_000
        yield _Ground(f"it has {format_size(table.bytes)} in {counted(table.files, 'file')}", is_complex=is_huge)
    if table.rewrite_bytes > _LONG_REWRITE:
        yield _Ground(f"{format_size(table.rewrite_bytes)} must be rewritten")
    if any(finding.code is Code.SUBFOLDER for finding in table.findings):
        yield _Ground("it has subfolders that are no partitions")
    if table.views:
        yield _Ground(f"it is read by {counted(len(table.views), 'view')}")
    if table.skew >= _SKEWED and table.bytes > _LONG_REWRITE:
        yield _Ground(f"its largest partition is {table.skew:,.0f} times the median")
    if codes := list(dict.fromkeys(finding.code for finding in _risks(table))):
        yield _Ground(f"it has warnings to look at: {', '.join(codes)}")


def _of_jobs(impact: TableImpact | None) -> Iterator[_Ground]:
    if impact is None or impact.jobs is None:
        return
    if unsafe := sum(job.verdict.is_unsafe for job in impact.jobs):
        yield _Ground(f"{counted(unsafe, 'job')} could change in meaning", is_complex=True)
    if failing := sum(job.verdict is Verdict.FAILS for job in impact.jobs):
        yield _Ground(f"{counted(failing, 'job')} would fail")
    if impact.unread:
        yield _Ground(f"{counted(len(impact.unread), 'part')} of the workload could not be read")


def _decisions_for(table: TableAssessment) -> tuple[Decision, ...]:
    found = sorted(_open_points(table), key=lambda point: DECISION_TOPICS.index(point[0]))
    return tuple(Decision(topic, _QUESTIONS[topic], detail) for topic, detail in found)


def _risks(table: TableAssessment) -> list[Finding]:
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
    for finding in _risks(table):
        if finding.code is not Code.CHAR_PADDING:
            yield "left-out" if finding.code in _LEFT_OUT else "warnings", finding.message
    if chars := [finding.column or "" for finding in _risks(table) if finding.code is Code.CHAR_PADDING]:
        yield CHAR, _listed(chars)
    if table.hive_timestamps:
        yield TIMESTAMPS, _listed(table.hive_timestamps)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {rest:,} more" if (rest := len(names) - _NAMED) > 0 else "")
