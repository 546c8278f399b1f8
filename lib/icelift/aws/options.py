"""What the command line says of a migration, beyond its request."""

from __future__ import annotations

from dataclasses import dataclass

from icelift.catalogs.config import Config
from icelift.catalogs.spec import TRUE
from icelift.core.errors import RefusedError
from icelift.core.findings import Code, fault
from icelift.core.results.aws import EngineName, Migration


@dataclass(frozen=True)
class StepOptions:
    """The options of one `aws migration` command."""

    engine: EngineName = "managed"
    migration_id: str | None = None
    follows: bool | None = None  # None leaves it to the command
    timeout: float | None = None
    requires_kms: bool = False
    ignored: tuple[str, ...] = ()  # settings of the request


def requires_kms(config: Config) -> bool:
    return config.aws.get("require-kms", "").lower() in TRUE


def wrong_state(migration: Migration, advice: str) -> RefusedError:
    message = f"The migration {migration.id} is in the state {migration.state}. {advice}"
    return RefusedError.because(fault(Code.WRONG_PHASE, message))
