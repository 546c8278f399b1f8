"""Carrying what was written to the Iceberg table back to the source, and proving it there."""

from icelift.switchover.write_back.baseline import read_baseline
from icelift.switchover.write_back.changed_rows import Baseline
from icelift.switchover.write_back.routes import WriteBack, plan_write_back

__all__ = ["Baseline", "WriteBack", "plan_write_back", "read_baseline"]
