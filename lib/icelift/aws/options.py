"""What the command line says of a migration, beyond its request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast, get_args

from icelift.catalogs.config import Config
from icelift.catalogs.spec import TRUE
from icelift.core.errors import RefusedError, UsageError
from icelift.core.findings import Code, fault
from icelift.core.options import choose, flag_of, is_on, words_of
from icelift.core.results.aws import EngineName, Migration
from icelift.core.units import parse_duration

_ONLY_FOR = {
    "spark": ("source", "target", "location", "out", "ignore_settings"),
    "managed": ("follow", "timeout", "force"),
}


@dataclass(frozen=True)
class Steering:
    engine: EngineName = "managed"
    migration_id: str | None = None
    follows: bool | None = None  # None leaves it to the command
    timeout: float | None = None
    requires_kms: bool = False
    ignored: tuple[str, ...] = ()  # settings of the request


def parse_steering(given: Mapping[str, Any], config: Config) -> Steering:
    given = {key: value for key, value in given.items() if value is not None}
    engine = cast(EngineName, choose(given.get("engine", "managed"), "--engine", get_args(EngineName)))
    for owner, keys in _ONLY_FOR.items():
        if owner != engine and (key := next((key for key in keys if key in given), None)):
            raise UsageError(f"{flag_of(key)} is for --engine {owner}. Pass that, or leave the option out.")
    if not str(given.get("migration_id", "id")).strip():  # an unset shell variable must not mean "the latest"
        raise UsageError("--migration-id is empty. Give an id, or leave the option out.")
    timeout = given.get("timeout")
    return Steering(
        engine,
        given.get("migration_id"),
        is_on(given, "follow") if "follow" in given else None,
        None if timeout is None else parse_duration(timeout, "--timeout", bare_seconds=not isinstance(timeout, str)),
        requires_kms(given, config),
        tuple(words_of(given.get("ignore_settings", ()))),
    )


def requires_kms(given: Mapping[str, Any], config: Config) -> bool:
    return is_on(given, "require_kms") or config.aws.get("require-kms", "").lower() in TRUE


def wrong_state(migration: Migration, advice: str) -> RefusedError:
    message = f"The migration {migration.id} is in the state {migration.state}. {advice}"
    return RefusedError.because(fault(Code.WRONG_PHASE, message))
