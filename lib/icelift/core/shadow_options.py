"""What steers a shadow's steps. `commands` declares its options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icelift.core.option_model import same_named
from icelift.core.results.shadow import Dialect, Stage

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


def shadow_options_of(values: Mapping[str, Any]) -> ShadowOptions:
    """From a model's values."""
    converted: dict[str, Any] = {"dialect": values.get("view_dialect")}
    return ShadowOptions(**same_named(ShadowOptions, values) | converted)
