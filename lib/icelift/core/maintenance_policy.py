"""A maintenance policy: what a table should look like, and the thresholds that trigger each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, get_args

from icelift.core.columns import Path
from icelift.core.errors import UsageError
from icelift.core.options import choose, listed, whole_number
from icelift.core.results.maintenance import Setting
from icelift.core.syntax import Scanner, show_path
from icelift.core.units import GB, MB, format_duration, format_size, parse_duration, parse_size, percent

StepName = Literal["compact", "deletes", "manifests", "expire", "metadata", "orphans", "statistics"]
STEPS: tuple[StepName, ...] = get_args(StepName)  # in the order that they run
Compaction = Literal["auto", "binpack", "sort", "z-order"]
DAY = 86_400.0
SET_BY_POLICY = "icelift-set-by-policy"  # names a property that maintain has set, and so is not the table's own wish


@dataclass(frozen=True)
class Policy:
    steps: tuple[StepName, ...] = STEPS
    compaction: Compaction = "auto"
    z_order_by: tuple[Path, ...] = ()
    target_file_size: int = 512 * MB
    small_file: float = 0.75  # of the target
    large_file: float = 1.8
    min_files: int = 5
    deleted_rows: float = 0.1
    max_delete_files: int = 20
    old_layouts: Literal["rewrite", "keep"] = "rewrite"
    budget: int | None = 100 * GB
    verify: Literal["full", "metadata"] = "full"
    spare_manifests: int = 20
    snapshot_age: float = 5 * DAY
    min_snapshots: int = 1
    max_snapshots: int | None = None
    metadata_files: int = 100
    orphan_age: float = 3 * DAY
    statistics_drift: float = 0.1
    statistics_columns: tuple[Path, ...] = ()


POLICY_KEYS = tuple(field.name for field in fields(Policy))


class Layer(NamedTuple):
    """Parsed values by their field's name, and where they come from."""

    origin: str
    values: Mapping[str, Any]


class _Form(NamedTuple):
    parse: Callable[[Any, str], Any]
    show: Callable[[Any], str] = str


def _choice(*choices: str) -> _Form:
    return _Form(lambda given, where: choose(str(given).strip(), where, choices))


def _count(lowest: int) -> _Form:
    return _Form(lambda given, where: whole_number(given, where, lowest, 10**9))


def _share(lowest: float, highest: float) -> _Form:
    def parse(given: Any, where: str) -> float:
        text = str(given).strip()
        try:
            share = float(text[:-1]) / 100 if text.endswith("%") else math.nan
        except ValueError:
            share = math.nan
        if not lowest <= share <= highest:
            raise UsageError(f"{where}: {given!r} is not a percentage from {percent(lowest)} to {percent(highest)}.")
        return share

    return _Form(parse, percent)


def _or_none(form: _Form) -> _Form:
    return _Form(
        lambda given, where: None if str(given).strip().lower() == "none" else form.parse(given, where),
        lambda value: "none" if value is None else form.show(value),
    )


def _size(given: Any, where: str) -> int:
    if not (size := parse_size(given, where)):
        raise UsageError(f"{where} must be more than 0, as in 512MB.")
    return size


def _texts(given: Any) -> list[str]:
    return [str(item) for item in given] if isinstance(given, list | tuple) else [str(given)]


def _steps(given: Any, where: str) -> tuple[StepName, ...]:
    names = [name for text in _texts(given) for name in text.replace(",", " ").split()]
    if not names:  # an unset shell variable must not mean "do nothing"
        raise UsageError(f"{where} is empty. Name steps, or give all or none.")
    chosen = {choose(name, where, (*STEPS, "all", "none")) for name in names}
    return tuple(step for step in STEPS if chosen & {step, "all"})


def _columns(given: Any, where: str) -> tuple[Path, ...]:
    paths = tuple(dict.fromkeys(listed(_texts(given), where, Scanner.path)))
    return () if paths == (("none",),) else paths


_SIZE = _Form(_size, format_size)
_AGE = _Form(
    lambda given, where: parse_duration(given, where, bare_seconds=not isinstance(given, str)), format_duration
)
_COLUMNS = _Form(_columns, lambda paths: ", ".join(map(show_path, paths)) or "none")
_FORMS = {
    "steps": _Form(_steps, lambda steps: ", ".join(steps) or "none"),
    "compaction": _choice(*get_args(Compaction)),
    "z_order_by": _COLUMNS,
    "target_file_size": _SIZE,
    "small_file": _share(0, 0.99),
    "large_file": _share(1.2, 99),
    "min_files": _count(2),
    "deleted_rows": _share(0, 1),
    "max_delete_files": _count(0),
    "old_layouts": _choice("rewrite", "keep"),
    "budget": _or_none(_SIZE),
    "verify": _choice("full", "metadata"),
    "spare_manifests": _count(1),
    "snapshot_age": _AGE,
    "min_snapshots": _count(1),
    "max_snapshots": _or_none(_count(1)),
    "metadata_files": _count(1),
    "orphan_age": _AGE,
    "statistics_drift": _share(0, 99),
    "statistics_columns": _COLUMNS._replace(show=lambda paths: _COLUMNS.show(paths) if paths else "the first 100"),
}
# Iceberg's own settings, each with what turns its whole number into ours.
_PROPERTIES: dict[str, tuple[str, Callable[[int], Any]]] = {
    "write.target-file-size-bytes": ("target_file_size", lambda size: max(1, size)),
    "history.expire.max-snapshot-age-ms": ("snapshot_age", lambda age: age / 1000),
    "history.expire.min-snapshots-to-keep": ("min_snapshots", lambda count: max(1, count)),
    "write.metadata.previous-versions-max": ("metadata_files", lambda count: max(1, count)),
}


def parse_settings(given: Mapping[str, Any], where: Callable[[str], str]) -> dict[str, Any]:
    """Keys that are no part of a policy are passed over."""
    return {key: form.parse(given[key], where(key)) for key, form in _FORMS.items() if given.get(key) is not None}


def property_layers(properties: Mapping[str, str]) -> list[Layer]:
    layers = []
    for name, (key, convert) in _PROPERTIES.items():
        if name in properties and properties.get(SET_BY_POLICY) != f"{name}={properties[name]}":
            if not properties[name].strip().isdecimal():
                raise UsageError(f"The table property {name} is {properties[name]!r}. Set it to a whole number.")
            uncapped = {"max_snapshots": None} if key == "snapshot_age" else {}  # a count would cut that age short
            layers.append(Layer(f"table property {name}", {key: convert(int(properties[name])), **uncapped}))
    return layers


def combined(layers: Iterable[Layer]) -> tuple[Policy, Sequence[Setting]]:
    """A later layer wins."""
    values: dict[str, Any] = {}
    origins = dict.fromkeys(POLICY_KEYS, "built in")
    for layer in layers:
        values |= layer.values
        origins |= dict.fromkeys(layer.values, layer.origin)
    policy = Policy(**values)
    return policy, [
        Setting(key.replace("_", "-"), _FORMS[key].show(getattr(policy, key)), origins[key]) for key in POLICY_KEYS
    ]
