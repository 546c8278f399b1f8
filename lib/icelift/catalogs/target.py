"""The table that a command is about, and the catalog that names it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    NamespaceAlreadyExistsError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.table import StagedTable, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate

from icelift.catalogs import embedded
from icelift.catalogs.config import Config
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.locations import join
from icelift.core.syntax import Scanner, show_path
from icelift.storage import Stores

_STATE_FOLDER = "_icelift"


@dataclass(frozen=True)
class Target:
    identifier: tuple[str, ...]
    config: Config

    def __str__(self) -> str:
        return show_path(self.identifier)

    @cached_property
    def catalog(self) -> Catalog:
        """Creates the embedded catalog, so code that only looks goes through `load`."""
        return embedded.open_catalog(self.config.warehouse)

    @property
    def stores(self) -> Stores:
        return Stores()

    @cached_property
    def new_location(self) -> str:
        """A folder that no table has used: one that was renamed still lives under its old name."""
        usual = join(self.config.warehouse, *map(_folder_name, self.identifier))
        storage = self.stores.at(usual)
        return next(
            folder
            for folder in chain([usual], (f"{usual}.{number}" for number in count(2)))
            if not any(entry.path.endswith(".metadata.json") for entry in storage.walk(join(folder, "metadata")))
        )

    @property
    def state_folder(self) -> str:
        root = self.config.state or join(self.config.warehouse, _STATE_FOLDER)
        return join(root, *map(_folder_name, self.identifier))

    def load(self) -> Table | None:
        if not embedded.exists(self.config.warehouse):
            return None
        try:
            return self.catalog.load_table(self.identifier)
        except NoSuchTableError:
            return None
        except FileNotFoundError as error:
            message = f"The catalog lists {self}, but its metadata is gone: {error}. Restore it, or drop the entry."
            raise RefusedError.because(fault(Code.TABLE_UNREADABLE, message)) from error

    def require(self) -> Table:
        if table := self.load():
            return table
        raise UsageError(f"There is no table {self} in {self.config.warehouse}. Check --target and --warehouse.")

    def commit(
        self, metadata: TableMetadata, requirements: Sequence[TableRequirement], updates: Sequence[TableUpdate]
    ) -> str:
        """Apply the updates in one commit, and give the new metadata location. `metadata` is their result."""
        namespace = self.identifier[:-1]
        if not self.catalog.namespace_exists(namespace):
            with suppress(NamespaceAlreadyExistsError, *embedded.RACE_ERRORS):
                self.catalog.create_namespace(namespace)
        table = StagedTable(self.identifier, metadata, "", self.stores.file_io(), self.catalog)
        try:
            return self.catalog.commit_table(table, tuple(requirements), tuple(updates)).metadata_location
        except (CommitFailedException, TableAlreadyExistsError) as error:
            raise LostRaceError(f"Another writer changed {self} first. Run the command again.") from error
        except Exception as error:
            raise OutcomeUnknownError(
                f"The commit to {self} gave no answer ({error}). It may have happened. Run the command again."
            ) from error

    def close(self) -> None:
        if "catalog" in vars(self):
            self.catalog.close()


def parse_target(text: str, config: Config) -> Target:
    if folder := next((folder for folder in (config.warehouse, config.state) if folder and "#" in folder), None):
        raise UsageError(f"Iceberg's readers cut {folder} at the #. Choose a --warehouse and --state without one.")
    scanner = Scanner(text, "--target")
    names = scanner.path()
    if not scanner.done or len(names) < 2:
        raise UsageError(f"--target {text!r} is not db.table. Put backticks around a name with spaces or punctuation.")
    if len(names) > 2:
        if names[0] != embedded.NAME:
            raise UsageError(f"--target: there is no catalog {names[0]!r}. For the embedded one, give just db.table.")
        names = names[1:]
    return Target(names, config)


def _folder_name(name: str) -> str:
    """The name itself where every reader's path parser takes it. No table's folder starts with _."""
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,127}", name, re.ASCII):
        return name
    slug = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:64]
    return f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:8]}".lstrip("-")
