"""What may go into a commit, and what its outcome means."""

from __future__ import annotations

from collections.abc import Mapping

from pyiceberg import exceptions
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import ValidatableTableRequirement

from icelift.catalogs.failures import Cause, cause_of, detail_of, status_of
from icelift.catalogs.field_ids import has_shape
from icelift.catalogs.pointer_entries import POINTER_KEYS
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import IceliftError, LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from icelift.core.findings import Code, fault

_LOST = (
    exceptions.CommitFailedException,
    exceptions.TableAlreadyExistsError,
    exceptions.NoSuchTableError,
    exceptions.NoSuchNamespaceError,
    exceptions.NoSuchIcebergTableError,
)


class AssertRefNames(ValidatableTableRequirement):
    """No branch or tag has been added. REST has no such requirement, so only the other catalogs hold it."""

    type: str = "icelift-assert-ref-names"
    names: frozenset[str]

    def validate(self, base_metadata: TableMetadata | None) -> None:  # type: ignore[override]
        if base_metadata and base_metadata.refs.keys() - self.names:
            raise exceptions.CommitFailedException("A branch or tag has been added")


def check_properties(spec: CatalogSpec | None, properties: Mapping[str, str]) -> None:
    """PyIceberg copies a table's properties over the very parameters that point Glue at the table."""
    if spec and spec.kind == "glue":
        for key in POINTER_KEYS:
            if key in properties and (key, properties[key].upper()) != ("table_type", "ICEBERG"):
                raise UsageError(f"The table property {key} would hide the table from the {spec}. Remove it.")


def commit_failure(spec: CatalogSpec | None, table: str, error: Exception) -> IceliftError:
    """Only a certain "no" is anything but an unknown outcome."""
    if isinstance(error.__cause__, exceptions.WaitingForLockException):
        return LostRaceError(
            f"Another writer holds the metastore's lock on {table}. Run the command again: "
            "the lock of a killed process ends after hive.txn.timeout."
        )
    if isinstance(error, LostRaceError | RefusedError):
        return type(error)(str(error), error.findings)
    if isinstance(error, _LOST) or status_of(error) == 404:
        return LostRaceError(f"Another writer changed {table} first. Run the command again.")
    if spec and (cause := cause_of(error)) in (Cause.DENIED, Cause.REJECTED):
        return UsageError(f"Nothing was committed to {table}. " + cause.value.format(spec, detail_of(error)))
    return OutcomeUnknownError(
        f"The commit to {table} gave no answer ({detail_of(error)}). It may have happened. Run the command again."
    )


def check_kept(table: str, sent: TableMetadata, stored: TableMetadata) -> None:
    """A REST server applies the updates by its own rules."""
    if not has_shape(stored, sent.schema(), sent.spec(), sent.sort_order()):
        message = (
            f"The catalog changed the schema, spec or order of {table} as it committed, so the table may read wrongly. "
            "Do not use it, and do not purge it, as it may borrow files. Use another catalog."
        )
        raise RefusedError.because(fault(Code.TARGET_UNSUPPORTED, message))
