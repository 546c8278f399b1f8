"""The commands of a shadow migration."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from icelift.commands.common import (
    ConfirmGroup,
    EmptySourceGroup,
    IncompleteSourceGroup,
    JobOptions,
    OneTable,
    StrayWriteGroup,
    TableOrEstate,
)
from icelift.commands.migration import NewTable
from icelift.core.checks import ComparisonGroup, GateGroup, SampleGroup
from icelift.core.controls import DEFAULT_WAITS
from icelift.core.errors import UsageError
from icelift.core.option_model import Form, OptionModel, option
from icelift.core.option_types import PYTHON_DURATION, TEXT, Seconds, filled, items, seconds
from icelift.core.options import LevelGroup, RewrittenColumnGroup, ZOrderGroup
from icelift.core.results.shadow import Dialect, Stage


def _waits(value: object, label: str) -> tuple[float, ...]:
    waits = [wait for item in items(value) for wait in (item.split(",") if isinstance(item, str) else [item])]
    if len(waits) != len(DEFAULT_WAITS):
        raise UsageError(f"{label} takes one duration for each of the three steps, as in 30d,14d,30d.")
    return tuple(seconds(wait, label) for wait in waits)


_WAITS = Form(_waits, "DURATIONS", f"str | Sequence[{PYTHON_DURATION}]", is_list=True)
_View = Annotated[str, filled(replace(TEXT, metavar="VIEW"), "catalog.db.view")]
_RUN = ("run",)


class ShadowGroup(OptionModel):
    """How a shadow is set up. The table remembers these, so one that is left out stays None."""

    section = "Shadow"

    view: _View | None = option(
        "A view for consumers to query, as `catalog.db.view`, which icelift makes and swaps.", estate=_RUN
    )
    view_dialect: Dialect | None = option("`trino` is for Trino and Athena.", otherwise="spark", estate=_RUN)
    trino_view: _View | None = option("A view for Trino and Athena, beside a `--view` for Spark.", estate=_RUN)
    sync: bool | None = option("`false` if your own pipelines write both copies.", otherwise="true", estate=_RUN)
    waits: Annotated[tuple[float, ...], _WAITS] | None = option(
        "The wait before each of the three steps.", otherwise="30d,14d,30d", estate=_RUN
    )


class SettleGroup(OptionModel):
    """For comparing two copies that are being written."""

    settle: Seconds = option(
        "The longest that a batch takes to reach both copies.", default="5m", estate=("shadow reconcile",)
    )


class WriterPauseGroup(OptionModel):
    """For a step during which the dual writers wait."""

    max_pause: Seconds = option("Give up if a batch is still under way after this long.", default="15m")


class PhaseChange(OneTable, WriterPauseGroup, StrayWriteGroup, ConfirmGroup):
    """What a step forward and a step back share."""

    to: Stage | None = option("The phase to reach. If the table is there, nothing is done.", otherwise="the next phase")


class ShadowStartOptions(NewTable, ShadowGroup, ZOrderGroup, RewrittenColumnGroup, JobOptions):
    """It follows its source as it is now, so it has no `source_version`."""

    command = "shadow start"
    positional = ("source", "target")


class ShadowReconcileOptions(TableOrEstate, SettleGroup, ComparisonGroup, GateGroup, JobOptions):
    """It compares as `verify` does."""

    command = "shadow reconcile"
    positional = ("target",)


class ShadowRepairOptions(
    OneTable, SettleGroup, WriterPauseGroup, SampleGroup, EmptySourceGroup, ConfirmGroup, JobOptions
):
    """It needs `yes` to drop rows that only the table has."""

    command = "shadow repair"
    positional = ("target",)


class ShadowAdvanceOptions(PhaseChange, IncompleteSourceGroup, JobOptions):
    """It needs `yes` to retire."""

    command = "shadow advance"
    positional = ("target",)

    wait: Seconds | None = option("The wait for this step alone. It is recorded.", otherwise="from the shadow's waits")
    force: bool = option("Take the step though its gate is closed. It needs `--to`, and is recorded.")


class ShadowRevertOptions(PhaseChange, JobOptions):
    """From `iceberg-only`, it is a rollback."""

    command = "shadow revert"
    positional = ("target",)

    discard_changes: bool = option("Give up what only the Iceberg table has.")


class DualWriteOptions(OneTable, LevelGroup, JobOptions):
    """One batch of a `DualWriter`."""

    command = "write"
