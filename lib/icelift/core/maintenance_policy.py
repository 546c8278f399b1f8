"""A maintenance policy: what a table should look like, and the thresholds that trigger each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, get_args

from icelift.core.columns import Path
from icelift.core.errors import UsageError
from icelift.core.option_model import Form, OptionModel, option
from icelift.core.option_types import (
    COLUMNS,
    FILE_SIZE,
    PYTHON_LIST,
    FileSize,
    Seconds,
    number,
    or_none,
    share,
    some_of,
)
from icelift.core.results.maintenance import Setting
from icelift.core.syntax import show_path
from icelift.core.units import GB, MB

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


def _steps(value: object, label: str) -> tuple[StepName, ...]:
    named = some_of((*STEPS, "all", "none")).parse(value, label)
    if not named:  # an unset shell variable must not mean "do nothing"
        raise UsageError(f"{label} is empty. Name steps, or give all or none.")
    return tuple(step for step in STEPS if step in named or "all" in named)


def _columns(when_none: str) -> Form:
    def parse(value: object, label: str) -> tuple[Path, ...]:
        paths = tuple(dict.fromkeys(COLUMNS.parse(value, label)))
        return () if paths == (("none",),) else paths

    return replace(COLUMNS, parse=parse, show=lambda paths: ", ".join(map(show_path, paths)) or when_none)


_STEPS = Form(_steps, "NAMES", PYTHON_LIST, is_list=True, show=lambda steps: ", ".join(steps) or "none")
Budget = Annotated[int | None, or_none(FILE_SIZE)]


class FileSizeGroup(OptionModel):
    """What a table's files are measured against."""

    section = "Maintenance policy"

    target_file_size: FileSize = option(
        "The size that files should have.",
        "The table property `write.target-file-size-bytes` also sets it.",
        default="512MB",
    )


class OrphanAgeGroup(OptionModel):
    """When a file that the table does not name counts as an orphan."""

    section = "Maintenance policy"

    orphan_age: Seconds = option(
        "A younger file is never an orphan.", "It must exceed the longest write.", default="3d"
    )


class ProofGroup(OptionModel):
    """How a rewrite is proved."""

    section = "Maintenance policy"

    verify: Literal["full", "metadata"] = option(
        "`full` proves a rewrite by checksum, and `metadata` by its row counts.", default="full"
    )


class OptimizerGroup(OrphanAgeGroup):
    """The settings that Glue's table optimizers have too."""

    section = "Maintenance policy"

    steps: Annotated[tuple[StepName, ...], _STEPS] = option(
        f"Some of {', '.join(f'`{step}`' for step in STEPS)}; or `all` or `none`.", default="all"
    )
    compaction: Compaction = option(
        "The order of compacted files.",
        "`auto` is z-order if `--z-order-by` is set, otherwise the table's sort order, if it has one. `binpack` is "
        "none. `sort` needs a sort order.",
        default="auto",
    )
    min_files: Annotated[int, number(2)] = option(
        "Merge a partition's small files when it has this many, at least 2.", default="5"
    )
    snapshot_age: Seconds = option(
        "Expire older snapshots.", "The table property `history.expire.max-snapshot-age-ms` also sets it.", default="5d"
    )
    min_snapshots: Annotated[int, number(1)] = option(
        "Keep this many snapshots, however old.",
        "It wins over `--max-snapshots`. The table property `history.expire.min-snapshots-to-keep` also sets it.",
        default="1",
    )


class PolicyGroup(OptimizerGroup, FileSizeGroup, ProofGroup):
    """Each setting of a policy. A default applies only where neither the config nor the table says otherwise."""

    section = "Maintenance policy"

    z_order_by: Annotated[tuple[Path, ...], _columns("none")] = option(
        "Cluster compacted rows by the ranks of these columns.", default="none"
    )
    small_file: Annotated[float, share(0, 0.99)] = option(
        "A file under this share of the target size is small. Up to 99%.", default="75%"
    )
    large_file: Annotated[float, share(1.2, 99)] = option(
        "A file over this share of the target size is split. At least 120%.", default="180%"
    )
    deleted_rows: Annotated[float, share(0, 1)] = option(
        "Apply a partition's deletes at this share of its rows.", default="10%"
    )
    max_delete_files: Annotated[int, number(0)] = option(
        "Also apply them above this many equality delete files.", default="20"
    )
    old_layouts: Literal["rewrite", "keep"] = option(
        "`keep` does not rewrite a file just for its earlier partitioning or order.", default="rewrite"
    )
    budget: Budget = option("The most bytes to rewrite in a table, or `none`.", default="100GB")
    spare_manifests: Annotated[int, number(1)] = option("Merge manifests when that saves this many.", default="20")
    max_snapshots: Annotated[int | None, or_none(number(1))] = option(
        "Keep at most this many snapshots, however young.",
        "It wins over `--snapshot-age`, but a table's own age property turns a wider policy's off.",
        default="none",
    )
    metadata_files: Annotated[int, number(1)] = option(
        "Earlier metadata files to keep.",
        "The table property `write.metadata.previous-versions-max` also sets it. The step `metadata` sets that "
        "property to this value, which then does not count as the table's own.",
        default="100",
    )
    statistics_drift: Annotated[float, share(0, 99)] = option(
        "Statistics are stale once this share of the rows has been written since.", default="10%"
    )
    statistics_columns: Annotated[tuple[Path, ...], _columns("the first 100")] | None = option(
        "The columns whose distinct values are counted.",
        "They must be top-level, not nested, `uuid`, `time` or binary, and have no dot or backtick in their name.",
        otherwise="the first 100",
    )


# Iceberg's own settings, each with what turns its whole number into ours.
_PROPERTIES: dict[str, tuple[str, Callable[[int], Any]]] = {
    "write.target-file-size-bytes": ("target_file_size", lambda size: max(1, size)),
    "history.expire.max-snapshot-age-ms": ("snapshot_age", lambda age: age / 1000),
    "history.expire.min-snapshots-to-keep": ("min_snapshots", lambda count: max(1, count)),
    "write.metadata.previous-versions-max": ("metadata_files", lambda count: max(1, count)),
}


def parse_settings(given: Mapping[str, Any], where: Callable[[str], str]) -> dict[str, Any]:
    """Of the config's `maintenance` section. `where` says what an error calls a key."""
    return PolicyGroup.parse(given, where).chosen(PolicyGroup)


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
    policy, options = Policy(**values), PolicyGroup.options()
    shown = {key: options[key].form.show(getattr(policy, key)) for key in POLICY_KEYS}
    return policy, [Setting(key.replace("_", "-"), shown[key], origins[key]) for key in POLICY_KEYS]
