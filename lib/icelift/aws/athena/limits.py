"""What Athena will not read or keep of a planned table."""

from __future__ import annotations

from collections.abc import Iterator

from icelift.catalogs.target import Target
from icelift.core.columns import TIMESTAMPS, Kind, dotted, walk
from icelift.core.findings import Code, Finding, note, warning
from icelift.planning.placement import Action
from icelift.planning.plan import Plan

_NAMED = 5


def athena_limits(plan: Plan, target: Target | None, *, is_from_glue: bool) -> Iterator[Finding]:
    """Nothing where neither side is in a catalog that Athena has."""
    is_seen = bool(target and target.spec and target.spec.kind in ("glue", "s3tables"))
    if not (is_seen or is_from_glue):
        return
    if target and not is_seen:
        yield warning(
            Code.ATHENA_LIMIT, "Athena reads the source, but will not see the target: it needs Glue or S3 Tables."
        )
        return
    columns = list(walk(plan.source.shape.columns))

    def named(*kinds: Kind) -> list[str]:
        return [dotted(path) for path, column in columns if column.kind in kinds]

    if odd := named(Kind.UUID, Kind.FIXED):
        message = f"Athena has no type for uuid or fixed, as in {_listed(odd)}. To query them, --cast them to binary."
        yield warning(Code.ATHENA_LIMIT, message, column=odd[0], count=len(odd))
    if times := named(*TIMESTAMPS):
        message = (
            "Athena supports timestamps to the millisecond. Its OPTIMIZE, UPDATE and MERGE can drop "
            f"the microseconds of {_listed(times)}, so compact with icelift maintain."
        )
        yield warning(Code.ATHENA_LIMIT, message, column=times[0], count=len(times))
    if upper := [dotted(path) for path, column in columns if column.name != column.name.lower()]:
        yield note(
            Code.ATHENA_LIMIT,
            f"Athena shows names in lower case, {_listed(upper)} too.",
            column=upper[0],
            count=len(upper),
        )
    if plan.keeps_int96:
        yield warning(
            Code.ATHENA_LIMIT, "Athena may fail on the INT96 timestamps that stay in place. Leave --int96 keep out."
        )
    if plan.files_to(Action.REGISTER).num_rows:
        message = (
            "Athena's DROP TABLE and VACUUM delete data files, and are not known to heed gc.enabled. "
            "Run neither while the table borrows the source's files."
        )
        yield warning(Code.ATHENA_LIMIT, message)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_NAMED])) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
