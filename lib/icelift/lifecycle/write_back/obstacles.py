"""Migrations and sources to which rows cannot be written back."""

from __future__ import annotations

from icelift.core.columns import dotted
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.options import Options
from icelift.sources.hive.spark_table import provider_of
from icelift.sources.source import Source

WRITTEN_FORMATS = ("parquet", "orc")


def obstacle_to_write_back(source: Source, options: Options) -> str | None:
    """As a clause. A folder of Parquet files is written whole, in the table's own columns, so nothing is in its way."""
    if not (source.entry or source.delta_root):
        return None
    if options.drops:
        return f"the table lacks the source's column {dotted(options.drops[0])!r}"
    if options.source_timezone != "UTC":
        return "--source-timezone has shifted the table's timestamps"
    if source.entry and not source.delta_root:
        if (provider := provider_of(source.entry)) and provider not in WRITTEN_FORMATS:
            return f"the source is a Spark table USING {provider}, and icelift writes only Parquet and ORC"
        if source.entry.flag("projection.enabled") and source.entry.parameter("storage.location.template"):
            return "the source's location template leaves no place for new partitions"
    return None


def no_write_back(obstacle: str, remedy: str = "Copy the changes yourself") -> RefusedError:
    message = f"The changes cannot be written back, because {obstacle}. {remedy}, or pass --discard-changes."
    return RefusedError.because(fault(Code.NO_WRITE_BACK, message))
