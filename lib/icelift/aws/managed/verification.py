"""Our own full verification of a table that S3 Tables has written."""

from __future__ import annotations

from dataclasses import replace

from icelift.aws.managed.service import Reply
from icelift.aws.request import Request
from icelift.core.errors import DataDiffersError
from icelift.core.findings import Code, fault
from icelift.core.options import Options, parse_options
from icelift.migration.source_comparison import prove_equal
from icelift.state.context import Context


def prove(context: Context, source: str, migration: Reply, table: Reply, options: Options) -> None:
    """Under the policies that the service says it used."""
    if not (location := table.get("metadataLocation")):
        message = "The table has no metadata, so nothing was migrated into it. Run aws migration sync."
        raise DataDiffersError.because(fault(Code.TABLE_UNREADABLE, message))
    context.admit([table["warehouseLocation"]], {})
    opened, report = context.open_metadata(location), context.report
    report.metadata_location, report.snapshot_id = location, opened.metadata.current_snapshot_id
    used = Request(migration)
    allowed, advice = parse_options(used.leniency), " Nothing was completed. aws migration sync follows new files."
    options = replace(options, drop_unmatched=allowed.drop_unmatched, null_incompatible=allowed.null_incompatible)
    prove_equal(context, opened, source, None, options, advice, takes_all=used.takes_all)
