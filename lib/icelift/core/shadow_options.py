"""The options of the shadow commands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

from icelift.core.errors import UsageError
from icelift.core.options import choose, flag_of
from icelift.core.results.shadow import Dialect, Stage
from icelift.core.units import parse_duration

DEFAULT_WAITS = tuple(days * 86_400.0 for days in (30, 14, 30))


@dataclass(frozen=True)
class ShadowOptions:
    """None is for what was not given, since the table remembers most of these."""

    view: str | None = None
    dialect: Dialect | None = None
    sync: bool | None = None
    waits: tuple[float, ...] | None = None
    wait: float | None = None
    to: Stage | None = None
    settle: float = 5 * 60
    trino_view: str | None = None


def parse_shadow_options(given: Mapping[str, Any]) -> ShadowOptions:
    given = {key: value for key, value in given.items() if value is not None}

    def chosen(key: str, *choices: str) -> str | None:
        return choose(given[key], flag_of(key), choices) if key in given else None

    def seconds(key: str, value: Any) -> float:
        return parse_duration(value, flag_of(key), bare_seconds=not isinstance(value, str))

    waits = given["waits"].split(",") if isinstance(given.get("waits"), str) else given.get("waits")
    if waits is not None and not (isinstance(waits, Sequence) and len(waits) == len(DEFAULT_WAITS)):
        raise UsageError("--waits takes one duration for each of the three steps, as in 30d,14d,30d.")
    for key in ("view", "trino_view"):
        if key in given and not str(given[key]).strip():  # an unset shell variable must not mean "swap nothing"
            raise UsageError(f"{flag_of(key)} is empty. Give catalog.db.view, or leave the option out.")
    sync, to = chosen("sync", "true", "false", "on", "off"), chosen("to", *Stage)
    return ShadowOptions(
        view=given.get("view"),
        trino_view=given.get("trino_view"),
        dialect=cast(Dialect | None, chosen("view_dialect", *get_args(Dialect))),
        sync=None if sync is None else sync in ("true", "on"),
        waits=None if waits is None else tuple(seconds("waits", wait) for wait in waits),
        wait=seconds("wait", given["wait"]) if "wait" in given else None,
        to=None if to is None else Stage(to),
        settle=seconds("settle", given.get("settle", ShadowOptions.settle)),
    )
