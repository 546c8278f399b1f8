"""Finding the values that a rewrite would lose, before anything is written. Reads only the columns at risk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from icelift.core.columns import dotted
from icelift.core.findings import Code, Finding, Severity
from icelift.core.options import Options
from icelift.core.remedies import ANEW, flag, retyping
from icelift.core.syntax import show_path
from icelift.core.units import counted
from icelift.formats.footer import Layout
from icelift.readers.conversion import Check, Flaw
from icelift.readers.file_names import FILE, path_of
from icelift.readers.source_rows import ScanGroup, SourceRows
from icelift.spark import frames

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Loss:
    """The rows that fail one check, with an example."""

    check: Check
    rows: int
    file: str
    value: str  # from that file


def find_losses(source: SourceRows, at_hand: tuple[DataFrame, Layout] | None = None) -> list[Loss]:
    """In the source's files, or in rows that are at hand."""
    rows_at_hand = at_hand[0] if at_hand else None
    checks: list[Check] = []
    flaws = []
    with source.explaining_failures():
        for group in [ScanGroup(at_hand[1], frozenset(), source.files)] if at_hand else source.groups():
            at_risk = {column: found for column in source.shape.columns if (found := source.checks(group, column))}
            if at_risk:
                failed = source.flaws(group, list(at_risk), rows_at_hand)
                flaws.append(failed.selectExpr(f"position + {len(checks)} as position", "shown", FILE))
                checks += [check._replace(condition="", shown="") for found in at_risk.values() for check in found]
        if not flaws:
            return []
        from pyspark.sql.functions import expr

        counts = (
            frames.union(flaws).groupBy("position").agg(expr("count(1)"), expr(f"min(struct({FILE}, shown))")).collect()
        )
    losses: dict[Check, Loss] = {}
    for position, rows, (uri, value) in sorted(counts):
        check = checks[position]
        earlier = losses.get(check, Loss(check, 0, path_of(uri), value))
        losses[check] = replace(earlier, rows=earlier.rows + rows)
    return list(losses.values())


def describe_losses(losses: list[Loss], options: Options, *, table_exists: bool) -> Iterator[Finding]:
    """An error for each loss that the user has not allowed, and a warning for each that they have."""
    for loss in losses:
        severity, code, what, remedy = _judge(loss.check, options, table_exists)
        name = dotted(loss.check.path)
        example = f", such as {loss.value!r}" if loss.value and options.shows_values else ""
        message = f"Column {name!r} has {what} in {counted(loss.rows, 'row')}{example}, first in {loss.file}. {remedy}"
        yield Finding(code, message, severity, loss.file, name, loss.rows)


def _judge(check: Check, options: Options, table_exists: bool) -> tuple[Severity, Code, str, str]:
    is_key = len(check.path) > 1 and check.path[-1] == "key"
    if check.flaw is Flaw.NULL_IN_REQUIRED:
        if is_key:
            remedy = "A map's key cannot be null, so give it a type that holds every key."
        elif table_exists:
            remedy = f"To allow that, run evolve {flag('--drop-not-null', show_path(check.path))}."
        else:
            remedy = "Make it optional, in the source's catalog or with --schema."
        return Severity.ERROR, Code.NULL_IN_REQUIRED, "no value, though it is required,", remedy
    if check.flaw is Flaw.UNLIKE_FOLDER:
        remedy = "The folder's value replaces it, as it does when Spark reads the source."
        return Severity.WARNING, Code.VALUES_REPLACED, "another value in the file than in the folder's name", remedy

    if check.flaw is Flaw.CALENDAR:
        remedy = (
            "Hive 2 wrote them in the Julian calendar, and Presto, Athena and Hive 3.1 in the Gregorian one. The file "
            "does not say which, and the two lie up to 10 days apart. Pass --calendar julian or --calendar gregorian."
        )
        return Severity.ERROR, Code.ENGINES_DISAGREE, "dates before 1582-10-15", remedy

    what = f"{check.source_type} values that {check.target_type} cannot hold"
    keeping = retyping(check.path, check.holder, options) if check.holder else "convert them with ctas --compute"
    remedy = f"To keep them, {keeping}{ANEW * table_exists}."
    remedy += "" if is_key else " To null them, pass --incompatible-values set-null."
    if check.flaw is Flaw.NO_SUCH_CAST:
        what = f"{check.source_type} values, for which there is no cast to {check.target_type},"
    elif check.flaw is Flaw.NANOSECONDS:
        what, remedy = "digits below a microsecond, which Iceberg cannot hold,", "Pass --nanoseconds truncate."
        if options.truncate_nanoseconds:
            return Severity.WARNING, Code.NANOSECONDS_TRUNCATED, what, "They are cut off."
    if options.null_incompatible:
        return Severity.WARNING, Code.VALUES_NULLED, what, "They become null."
    return Severity.ERROR, Code.INCOMPATIBLE_VALUE, what, remedy
