"""Finding the values that a rewrite would lose, before anything is written. Reads only the columns at risk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from icelift.core.columns import dotted
from icelift.core.findings import Code, Finding, fault, warning
from icelift.core.syntax import show_path
from icelift.core.units import counted
from icelift.engine import frames
from icelift.rows.conversion import Check, Flaw
from icelift.rows.readers import FILE, path_of
from icelift.rows.source_rows import SourceRows


@dataclass(frozen=True)
class Loss:
    check: Check
    rows: int
    file: str


def find_losses(source: SourceRows) -> list[Loss]:
    checks: list[Check] = []
    flaws = []
    with source.explaining_failures():
        for group in source.groups():
            at_risk = {column: found for column in source.shape.columns if (found := source.checks(group, column))}
            if at_risk:
                flaws.append(
                    source.flaws(group, list(at_risk)).selectExpr(f"position + {len(checks)} as position", FILE)
                )
                checks += [check._replace(condition="") for found in at_risk.values() for check in found]
        if not flaws:
            return []
        from pyspark.sql.functions import expr

        counts = frames.union(flaws).groupBy("position").agg(expr("count(1)"), expr(f"min({FILE})")).collect()
    losses: dict[Check, Loss] = {}
    for position, rows, uri in sorted(counts):
        check = checks[position]
        earlier = losses.get(check, Loss(check, 0, path_of(uri)))
        losses[check] = Loss(check, earlier.rows + rows, earlier.file)
    return list(losses.values())


def describe_losses(losses: list[Loss], *, null_incompatible: bool, truncate_nanoseconds: bool) -> Iterator[Finding]:
    """An error for each loss that the user has not allowed, and a warning for each that they have."""
    for loss in losses:
        check, name = loss.check, dotted(loss.check.path)
        found = f"in {counted(loss.rows, 'row')}, first in {loss.file}"
        what = f"{check.source_type} values that {check.target_type} cannot hold"
        remedy = f'Choose a type with --cast "{show_path(check.path)} TYPE", or pass --incompatible-values set-null.'
        if check.flaw is Flaw.NANOSECONDS:
            what = "digits below a microsecond, which Iceberg cannot hold,"
            remedy = "Pass --nanoseconds truncate to cut them off."
        report, code = fault, Code.INCOMPATIBLE_VALUE
        if check.flaw is Flaw.NULL_IN_REQUIRED:
            code, what, remedy = Code.NULL_IN_REQUIRED, "no value, though it is required,", "Make the column optional."
        elif check.flaw is Flaw.NANOSECONDS and truncate_nanoseconds:
            report, code, remedy = warning, Code.NANOSECONDS_TRUNCATED, "They are cut off."
        elif null_incompatible:
            report, code, remedy = warning, Code.VALUES_NULLED, "They become null."
        yield report(
            code, f"Column {name!r} has {what} {found}. {remedy}", file=loss.file, column=name, count=loss.rows
        )
