"""The properties of a source table that must not be copied to an Iceberg table."""

from __future__ import annotations

import re

from icelift.core.redaction import is_secret, redact


def key_pattern(names: str) -> re.Pattern[str]:
    """For keys given with spaces between them, in which * stands for any text."""
    return re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in names.split()), re.IGNORECASE)


# Iceberg libraries obey these, and PyIceberg takes its storage settings from table properties too.
_STEERING = key_pattern(
    "write.* read.* commit.* gc.* history.* schema.name-mapping.* engine.* compatibility.* encryption.* iceberg.* "
    "icelift.* icelift-* format format-version table_type metadata_location previous_metadata_location location uuid "
    "snapshot-count current-schema current-schema-* current-snapshot current-snapshot-* default-partition-spec "
    "default-sort-order sort-order identifier-fields provider external storage_handler spark.sql.* "
    "io-impl py-io-impl io.* client.* s3.* hdfs.* adls.* gcs.* oss.* hf.* glue.* pyarrow.*"
)


def steers_iceberg(key: str) -> bool:
    return bool(_STEERING.fullmatch(key))


def holds_secret(key: str, value: str) -> bool:
    return is_secret(key) or redact(value) != value
