"""The cells and blocks that several features share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from icelift.core.findings import Finding, Severity
from icelift.core.quoting import printable
from icelift.core.results.estate import AssessedColumn
from icelift.core.results.migration import ColumnSummary
from icelift.core.units import format_size
from icelift.render.document import Cell, Chart, Findings, Message, Table, Tone, row, shortened

DRY_RUN = "This was a dry run. Nothing was changed."
_CHARTED = 15
_WORDS: dict[Tone, tuple[str, ...]] = {
    "good": ("ok", "simple", "healthy", "done", "met", "fine"),
    "fair": ("medium", "warning", "pending", "not-run", "excluded", "needs-setting", "fails-loudly"),
    "bad": (
        *("complex", "critical", "error", "failed", "crashed", "refused", "differs", "invalid", "not met"),
        *("unknown", "changes-meaning"),
    ),
}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words}


def number(value: int | None, tone: Tone | None = None) -> Cell:
    return Cell("", -1) if value is None else Cell(f"{value:,}", value, tone)


def decimal(value: float) -> Cell:
    return Cell(f"{value:,.1f}", value)


def size(value: int) -> Cell:
    return Cell(format_size(value), value)


def badge(word: str) -> Cell:
    return Cell(str(word), tone=_TONES.get(word, "plain"))


def code(text: str | None) -> Cell:
    return Cell(text or "", tone="code")


def tally(counts: Iterable[tuple[str, int]]) -> str:
    """Of tables, as a sentence."""
    return (", ".join(f"{count:,} {name}" for name, count in counts if count) or "No tables") + "."


def findings_block(findings: Iterable[Finding], *, source: str | None = None, error: str | None = None) -> Findings:
    """A terminal does not repeat the finding that the error begins with."""

    def message(finding: Finding) -> Message:
        text = finding.message
        is_the_error = (error or "").startswith(printable(text))
        return Message(badge(finding.severity), finding.code.value, text, shortened(text, source), is_the_error)

    gravest_first = sorted(findings, key=lambda finding: -list(Severity).index(finding.severity))
    return Findings(list(map(message, gravest_first)))


def schema_table(columns: Iterable[ColumnSummary | AssessedColumn]) -> Table:
    rows = [row(column.name, f"{column.type} not null" if column.required else column.type) for column in columns]
    return Table(("column", "type"), rows, title="Schema", detail_head=True)


def sizes_chart(histograms: Iterable[Sequence[tuple[int, int]]]) -> Chart:
    counts = sum((Counter(dict(histogram)) for histogram in histograms), Counter[int]())
    limits = [4**power for power in range(32) if counts and min(counts) <= 4**power <= max(counts)]
    bars = [(f"under {format_size(limit).replace('.0', '')}", number(counts[limit])) for limit in limits]
    return Chart(bars, title="Files by size")


def tally_chart(title: str, labels: Iterable[tuple[str, str]]) -> Chart:
    """Each label comes with the word that gives its colour."""
    counts = Counter(labels).most_common(_CHARTED)
    return Chart([(label, number(count, badge(word).tone)) for (label, word), count in counts], title=title)
