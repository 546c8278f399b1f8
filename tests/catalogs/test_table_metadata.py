"""Metadata that the specification allows, but that PyIceberg's models do not."""

import copy
import json

import pytest
from pyiceberg.table.update import SetPropertiesUpdate

from icelift.catalogs.metadata_parser import UnreadableMetadataError, decode, parse_metadata
from icelift.catalogs.metadata_updates import document_of, updated

FIELDS = [{"id": 1, "name": "a", "required": False, "type": "int"}]
EARLIEST = {
    "format-version": 1,
    "location": "/t",
    "last-updated-ms": 5,
    "last-column-id": 1,
    "schema": {"type": "struct", "fields": FIELDS},
    "partition-spec": [{"name": "a", "transform": "identity", "source-id": 1}],
    "current-snapshot-id": 7,
    "snapshots": [{"snapshot-id": 7, "timestamp-ms": 5, "manifest-list": "/l", "summary": {}}],
}


def committed(document):
    given = copy.deepcopy(document)
    base = parse_metadata(given)
    after = document_of(updated(base, [SetPropertiesUpdate(updates={"a": "b"})], "/old"), base, given)
    assert given == document
    return json.loads(json.dumps(after))


def test_the_first_tables_get_what_they_lack_and_keep_one_uuid():
    after = committed(EARLIEST)
    assert after["table-uuid"] == str(parse_metadata(EARLIEST).table_uuid)
    assert after["partition-specs"] == [{"spec-id": 0, "fields": [EARLIEST["partition-spec"][0] | {"field-id": 1000}]}]
    assert after["refs"] == {"main": {"snapshot-id": 7, "type": "branch"}}
    assert (after["snapshots"], after["schemas"]) == (EARLIEST["snapshots"], [after["schema"]])
    assert "last-sequence-number" not in after


def test_format_version_1_does_not_hand_out_a_partition_field_id_twice():
    assert committed(EARLIEST | {"last-partition-id": 1004})["last-partition-id"] == 1004


def test_format_version_3_with_types_and_transforms_that_pyiceberg_lacks():
    schema = {
        "type": "struct",
        "schema-id": 0,
        "fields": [*FIELDS, FIELDS[0] | {"id": 2, "name": "v", "type": "variant"}],
    }
    field = {"name": "z", "field-id": 1000, "transform": "bucket2[4]", "source-ids": [1, 2]}
    own = {"schemas": [schema], "partition-specs": [{"spec-id": 0, "fields": [field]}], "next-row-id": 9}
    document = {key: EARLIEST[key] for key in ("location", "last-updated-ms", "last-column-id")}
    after = committed(document | own | {"format-version": 3, "last-sequence-number": 0, "current-snapshot-id": None})
    assert own.items() <= after.items()
    assert after["current-snapshot-id"] is None


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\x1f\x8b\x08", "cut short"),
        (b"[]", "not table metadata"),
        (json.dumps({"format-version": 2}).encode(), "lacks the field 'schema'"),
        (json.dumps(EARLIEST | {"format-version": 9}).encode(), "Unknown format version: 9"),
        (json.dumps(EARLIEST | {"last-column-id": "s3cret"}).encode(), "its field last-column-id is not valid$"),
        (json.dumps(EARLIEST | {"snapshots": [{"snapshot-id": 7, "manifests": []}]}).encode(), "no manifest list"),
    ],
    ids=["gzip", "list", "no schema", "version", "value", "no list"],
)
def test_what_cannot_be_read_is_said(content, complaint):
    with pytest.raises(UnreadableMetadataError, match=complaint):
        parse_metadata(decode(content))
