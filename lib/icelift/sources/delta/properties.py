"""Which of a Delta table's properties are the user's own, and so carry over."""

from __future__ import annotations

from icelift.sources.delta.snapshot import Snapshot
from icelift.sources.table_properties import holds_secret, steers_iceberg


def sort_properties(snapshot: Snapshot) -> tuple[tuple[tuple[str, str], ...], list[str]]:
    """The properties that carry over, and the keys of the user's that must not."""
    own = {key: value for key, value in snapshot.configuration.items() if not key.lower().startswith("delta.")}
    withheld = sorted(key for key, value in own.items() if holds_secret(key, value) or steers_iceberg(key))
    kept = {key: value for key, value in own.items() if key not in withheld}
    if snapshot.description:
        kept["comment"] = snapshot.description
    return tuple(sorted(kept.items())), withheld
