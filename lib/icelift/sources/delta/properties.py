"""Which of a Delta table's properties are the user's own, and so carry over."""

from __future__ import annotations

import re

from icelift.core.redaction import is_secret, redact
from icelift.sources.delta.snapshot import Snapshot

_STEERS_ICEBERG = re.compile(
    r"(icelift|iceberg|write|read|commit|history|gc|compatibility|encryption|engine|schema\.name-mapping)\..*"
    r"|format|format-version|uuid|snapshot-count|current-(schema|snapshot)(-.*)?|default-(partition-spec|sort-order)"
    r"|sort-order|identifier-fields|location|provider|external|table_type|(previous_)?metadata_location"
    r"|(py-)?io-impl|(io|client|s3|hdfs|adls|gcs|oss|hf|glue|pyarrow)\..*"  # table properties also set up FileIO
    r"|storage_handler|spark\.sql\..*",
    re.IGNORECASE,
)


def sort_properties(snapshot: Snapshot) -> tuple[tuple[tuple[str, str], ...], list[str]]:
    """The properties that carry over, and the keys of the user's that must not."""
    own = {key: value for key, value in snapshot.configuration.items() if not key.lower().startswith("delta.")}
    withheld = sorted(
        key for key, value in own.items() if is_secret(key) or redact(value) != value or _STEERS_ICEBERG.fullmatch(key)
    )
    kept = {key: value for key, value in own.items() if key not in withheld}
    if snapshot.description:
        kept["comment"] = snapshot.description
    return tuple(sorted(kept.items())), withheld
