"""The config's `maintenance` section: policies by catalog, namespace and table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from icelift.catalogs.config_documents import expand, unknown_key
from icelift.core.columns import Path, fold
from icelift.core.errors import UsageError
from icelift.core.maintenance_policy import POLICY_KEYS, Layer, parse_settings
from icelift.core.syntax import Scanner, show_path

Policies = dict[Path, dict[str, Any]]  # by the folded names of a scope; no names stand for every table
_KEYS = [key.replace("_", "-") for key in POLICY_KEYS]
_EVERY_TABLE = ("*", "default")


def parse_policies(section: Any, where: str) -> Policies:
    if not isinstance(section, dict):
        raise UsageError(f"{where} must hold names, such as lake.sales, each with its settings indented below.")
    policies: Policies = {}
    for name, settings in section.items():
        if not isinstance(settings, dict | None):
            raise UsageError(
                f"{where}: {name} must have settings indented below it. Settings for every table go under `default:`."
            )
        if (scope := _scope(str(name), where)) in policies:
            raise UsageError(f"{where}: {name} is given twice: names ignore case.")
        policies[scope] = _settings(settings or {}, f"{where}: {name}")
    return policies


def _scope(name: str, where: str) -> Path:
    if name.strip().lower() in _EVERY_TABLE:
        return ()
    scanner = Scanner(name.strip().removesuffix(".*"), where)
    names = scanner.path()
    if not scanner.done:
        scanner.fail("catalog, catalog.db or catalog.db.table")
    return tuple(map(fold, names))


def _settings(given: Mapping[Any, Any], where: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for typed, value in given.items():
        key = str(typed).strip().lower().replace("-", "_")
        if key not in POLICY_KEYS:
            hint = "Join names with dots, as in lake.sales." if isinstance(value, dict) else ""
            raise unknown_key(where, str(typed), _KEYS, hint or f"The keys are: {', '.join(_KEYS)}.")
        if key in values or isinstance(value, dict):
            raise UsageError(f"{where}: {typed} takes one value, once.")
        values[key] = expand(value, f"{where}: {typed}") if isinstance(value, str) else value
    return parse_settings(values, lambda key: f"{where}: {key.replace('_', '-')}")


def layers_for(policies: Policies, spellings: Sequence[Path]) -> tuple[list[Layer], list[Layer]]:
    """Those above the table, widest first, and those of the table itself. `spellings` are its full names."""
    found = [
        (len(scope) - len(name), Layer(f"config: {show_path(scope) or 'default'}", values))
        for scope, values in sorted(policies.items(), key=lambda item: len(item[0]))
        for name in (spellings if scope else spellings[:1])
        if tuple(map(fold, name[: len(scope)])) == scope
    ]
    found.sort(key=lambda pair: pair[0])
    return [layer for depth, layer in found if depth], [layer for depth, layer in found if not depth]
