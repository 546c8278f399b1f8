"""What a page is made of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from icelift.core.findings import Finding, Severity
from icelift.core.units import format_size

_TONES = {
    "fine": "good",
    "needs-setting": "fair",
    "fails-loudly": "fair",
    "unknown": "bad",
    "changes-meaning": "bad",
    **dict.fromkeys(("ok", "simple", "healthy", "done", "met"), "good"),
    **dict.fromkeys(("medium", "warning", "pending", "not-run", "excluded"), "fair"),
    **dict.fromkeys(
        ("complex", "critical", "error", "failed", "crashed", "refused", "differs", "invalid", "not met"), "bad"
    ),
}


class Cell(NamedTuple):
    text: str
    number: float | None = None  # that it is sorted by
    tone: str = ""
    anchor: str | None = None


def number(value: int | None) -> Cell:
    return Cell("", -1) if value is None else Cell(f"{value:,}", value)


def size(value: int) -> Cell:
    return Cell(format_size(value), value)


def badge(word: str) -> Cell:
    return Cell(word, tone=_TONES.get(word, "plain"))


@dataclass(frozen=True)
class Facts:
    kind: ClassVar = "facts"
    rows: Sequence[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Grid:
    kind: ClassVar = "grid"
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Chart:
    kind: ClassVar = "chart"
    title: str
    rows: Sequence[tuple[str, Cell]]  # a label, and the figure that its bar stands for

    @property
    def most(self) -> float:
        return max(cell.number or 0 for _, cell in self.rows) or 1


Block = Facts | Grid | Chart


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    badge: Cell | None = None
    anchor: str | None = None  # of a table's own section


class Page(NamedTuple):
    title: str
    status: Cell
    lead: str
    sections: Sequence[Section]


def grid(title: str, head: Sequence[str], rows: Iterable[Iterable[Cell | str]]) -> Grid:
    return Grid(title, head, [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows])


def findings_grid(findings: Iterable[Finding]) -> Grid:
    ordered = sorted(findings, key=lambda finding: -list(Severity).index(finding.severity))
    return grid(
        "Findings", ("severity", "code", "message"), ((badge(f.severity), f.code.value, f.message) for f in ordered)
    )


def sizes_chart(histograms: Iterable[Sequence[tuple[int, int]]]) -> Chart:
    counts = sum((Counter(dict(histogram)) for histogram in histograms), Counter[int]())
    limits = [4**power for power in range(32) if counts and min(counts) <= 4**power <= max(counts)]
    return Chart(
        "Files by size", [(f"under {format_size(limit).replace('.0', '')}", number(counts[limit])) for limit in limits]
    )


def tally_chart(title: str, labels: Iterable[tuple[str, str]]) -> Chart:
    """Each label comes with the word that gives its colour."""
    counts = Counter(labels).most_common(15)
    return Chart(title, [(label, number(count)._replace(tone=badge(word).tone)) for (label, word), count in counts])
