"""Reading every footer once. The statistics stay on the executors; the driver learns only the layouts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from icelift.core.columns import Path, walk_keys
from icelift.core.errors import LostRaceError, RefusedError, RetryableError
from icelift.core.findings import Code, Finding, fault
from icelift.core.inventory import Inventory, Reading, rows_of
from icelift.core.locations import scheme_of
from icelift.core.remedies import flag, or_exclude
from icelift.core.results.migration import Amount
from icelift.core.source_kind import SourceKind
from icelift.core.units import counted
from icelift.formats.footer import Digits, Footer, Layout, UnusableFileError
from icelift.formats.inspection import for_arrow_if_it_can, inspect_file, scanned_bytes
from icelift.readers.arrow_reader import needed_digits
from icelift.readers.deleted_rows import less_deleted
from icelift.readers.engine_readers import footers_by_engine
from icelift.readers.read_failures import explain_crash
from icelift.sources.hive.acid_folders import COMPACT
from icelift.sources.hive.crawler import CLOUDTRAIL_RECORDS, JSON_PATH, QUOTED
from icelift.spark.failures import is_crash
from icelift.spark.isolation import sparing_the_driver
from icelift.spark.session import Engine
from icelift.spark.shards import Shards, shard
from icelift.storage import Storage, Stores
from icelift.storage.base import ArchivedError

_NAMED_PER_CODE = 20
_REMOTE_THREADS = 32
_DIGESTS = "CloudTrail-Digest"
_REMEDIES = {
    Code.NOT_DATA: "It may hold rows, so it is not skipped. Convert it",
    Code.OTHER_TABLE_FORMAT: "The files beside it still hold those rows. Use that table, or copy its rows with Spark.",
    Code.UNSUPPORTED_TABLE: "Give its transactional table as --source, after a major compaction if it is that already.",
    Code.UNSUPPORTED_FEATURE: COMPACT,
    Code.DEFAULT_VALUE: "Have Spark's rewrite_data_files write the source's files again, with rewrite-all.",
    Code.ENGINES_DISAGREE: "Pass --match-columns position if it was renamed, or else --match-columns name.",
    Code.OVER_LIMIT: "Write it again with fewer columns or larger row groups",
    Code.DAMAGED_FILE: "Restore it or wait for its writer",
}


class SurveyedShard(NamedTuple):
    """The footers of some files, or what kept them from being read."""

    files: pa.Table
    footers: list[Footer]
    problems: list[Finding]  # where there are any, `footers` has gaps and the survey is refused
    vanished: str | None
    trouble: str | None  # of the network, which may pass


@dataclass(frozen=True)
class LayoutUse:
    """A layout, and the files that have it."""

    layout: Layout
    example: str
    amount: Amount
    always_null: frozenset[Path] = frozenset()  # the keys of leaves that hold nothing in any of these files
    digits: Mapping[Path, Digits] = field(default_factory=dict)  # that the values of too wide decimals need
    maybe_null: frozenset[Path] = frozenset()  # like `always_null`, but for footers that do not say

    def __add__(self, other: LayoutUse) -> LayoutUse:
        digits = {path: found | other.digits[path] for path, found in self.digits.items()}
        amount, always_null = self.amount + other.amount, self.always_null & other.always_null
        return LayoutUse(self.layout, self.example, amount, always_null, digits, self.maybe_null & other.maybe_null)


@dataclass(frozen=True)
class Survey:
    """The distinct layouts of the listed files, and the shards that hold their footers."""

    shards: Shards[SurveyedShard]
    uses: tuple[LayoutUse, ...]
    files: pa.Table  # the inventory's columns, with `rows` and `layout`

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return tuple(use.layout for use in self.uses)


class _Summary(NamedTuple):
    uses: list[LayoutUse]
    rows: pa.Array
    layout: pa.Array  # indices into `uses`
    problems: list[Finding]
    problem_counts: Counter[Code]
    vanished: str | None = None
    trouble: str | None = None
    are_hit: pa.ChunkedArray | None = None  # by deletes


def survey(engine: Engine, stores: Stores, inventory: Inventory) -> Survey:
    files = inventory.files
    read = partial(
        read_footers, stores, inventory.readings, inventory.kind, footers_by_engine(engine, stores, inventory)
    )
    try:
        shards = shard(engine, files, scanned_bytes(files)).map(partial(sparing_the_driver, read))
        summaries = shards.collect(_summarise)
    except Exception as error:
        if not is_crash(error):
            raise
        raise explain_crash(engine, files, read, kind=inventory.kind) from error
    _refuse_failures(inventory, summaries)
    return _joined(shards, summaries, files)


def _refuse_failures(inventory: Inventory, summaries: list[_Summary]) -> None:
    if trouble := next(filter(None, (summary.trouble for summary in summaries)), None):
        raise RetryableError(f"{trouble}. Nothing was published. Run the command again.")
    if vanished := next(filter(None, (summary.vanished for summary in summaries)), None):
        if inventory.kind.has_log:
            message = (
                f"{vanished} is gone, but version {inventory.version} of the {inventory.kind.title} table needs it. "
                f"If a {inventory.kind.cleanup_command} removed it, migrate a later version. Otherwise restore it."
            )
            raise RefusedError.because(fault(Code.UNREADABLE_FILE, message, file=vanished))
        raise LostRaceError(f"{vanished} vanished after it was listed. Run the command again.")
    if problems := list(_named_problems(summaries)):
        raise RefusedError.because(*problems)


def _joined(shards: Shards[SurveyedShard], summaries: list[_Summary], files: pa.Table) -> Survey:
    """Each shard has numbered its own layouts, and here they get one numbering."""
    uses: dict[Layout, LayoutUse] = {}
    for use in (use for summary in summaries for use in summary.uses):
        uses[use.layout] = uses[use.layout] + use if use.layout in uses else use
    index = {layout: position for position, layout in enumerate(uses)}
    layouts = [pa.array([index[use.layout] for use in s.uses], pa.int32()).take(s.layout) for s in summaries]
    are_hit = pa.chunked_array([chunk for s in summaries if s.are_hit for chunk in s.are_hit.chunks], pa.bool_())
    files = _with_deletes(files, pc.if_else(are_hit, files["deletes"], None))
    files = files.append_column("rows", pa.chunked_array([s.rows for s in summaries], pa.int64()))
    return Survey(shards, tuple(uses.values()), files.append_column("layout", pa.chunked_array(layouts, pa.int32())))


def read_footers(
    stores: Stores, readings: Sequence[Reading], kind: SourceKind, known: Mapping[str, Footer], files: pa.Table
) -> SurveyedShard:
    troubles, storage_at = list[str](), stores.for_many_files()

    def read(file: tuple[str, int, str, int, str | None]) -> Footer | Finding | str | None:
        path, size, file_format, reading, deletes = file
        if troubles:  # each further file would wait out the same retries
            return None
        if path in known:
            return known[path]
        try:
            footer = inspect_file(storage_at(path), path, size, file_format, readings[reading])
            footer = less_deleted(stores, path, size, footer, deletes) if deletes else footer
            if kind.owns_files and stores.is_table_bucket(path):  # Spark's reader lists a file before it opens it
                footer = footer._replace(layout=for_arrow_if_it_can(footer.layout))
            if footer.layout.row_deletes:
                raise UnusableFileError(Code.OTHER_TABLE_FORMAT, "lists rows that an Iceberg table has deleted")
            return _with_digits(storage_at(path), path, size, footer)
        except UnusableFileError as error:
            return _unusable(path, error, readings[reading], kind)
        except FileNotFoundError:
            return path
        except ArchivedError:
            message = f"{path} is archived, so no engine can read it. Restore it to a storage class that is online."
            return fault(Code.ARCHIVED_OBJECT, message, file=path)
        except ConnectionError as error:
            troubles.append(f"Storage failed at {path}: {error.strerror or error}")
            return None
        except OSError as error:
            message = f"{path} cannot be read: {error.strerror or error}. {or_exclude('Mend that', path, kind)}"
            return fault(Code.UNREADABLE_FILE, message, file=path)

    listed = list(rows_of(files, "path", "size", "format", "reading", "deletes"))
    if listed and scheme_of(listed[0][0]) != "file":
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            results = list(pool.map(read, listed))
    else:
        results = list(map(read, listed))
    if files["deletes"].null_count < files.num_rows:  # a partition's deletes may miss most of its files
        are_hit = pa.array([isinstance(result, Footer) and result.deleted_rows > 0 for result in results])
        files = _with_deletes(files, pc.if_else(are_hit, files["deletes"], None))
    return SurveyedShard(
        files,
        [result for result in results if isinstance(result, Footer)],
        [result for result in results if isinstance(result, Finding)],
        next((result for result in results if isinstance(result, str)), None),
        next(iter(troubles), None),
    )


def _with_deletes(files: pa.Table, deletes: pa.ChunkedArray) -> pa.Table:
    return files.set_column(files.schema.get_field_index("deletes"), "deletes", deletes)


def _unusable(path: str, error: UnusableFileError, reading: Reading, kind: SourceKind) -> Finding:
    remedy = _REMEDIES.get(error.code, "Write the file again without that")
    if CLOUDTRAIL_RECORDS in reading.settings:
        is_digest = _DIGESTS in path.split("/")
        remedy = f"It is no log. Pass {flag('--exclude', f'**/{_DIGESTS}/**')}." if is_digest else "Mend the file"
    elif noted := next((key for key, _ in reading.settings if key in (QUOTED, JSON_PATH)), None):
        remedy = f"Mend the file or the table's {noted}, or pass --crawler-settings ignore"
    if not remedy.endswith("."):
        remedy = or_exclude(remedy, path, kind)
    return fault(error.code, f"{path} {error.complaint}. {remedy}", file=path, column=error.column)


def _with_digits(storage: Storage, path: str, size: int, footer: Footer) -> Footer:
    if not footer.layout.needs_arrow or footer.layout.format != "parquet":
        return footer
    try:
        return footer._replace(digits=needed_digits(storage, path, size, footer.layout))
    except (ValueError, pa.ArrowException) as error:
        raise UnusableFileError(Code.DAMAGED_FILE, "has decimals that cannot be decoded") from error


def by_layout(footers: Iterable[Footer]) -> tuple[list[Layout], list[int]]:
    """The distinct layouts, and each footer's among them. Hashing a layout is slow, so objects are tried first."""
    index: dict[Layout, int] = {}
    by_object: dict[int, int] = {}
    positions = []
    for footer in footers:
        if id(footer.layout) not in by_object:
            by_object[id(footer.layout)] = index.setdefault(footer.layout, len(index))
        positions.append(by_object[id(footer.layout)])
    return list(index), positions


def _summarise(surveyed: SurveyedShard) -> _Summary:
    counts = Counter(problem.code for problem in surveyed.problems)
    if surveyed.problems or surveyed.vanished or surveyed.trouble:
        named = list(_first_of_each(surveyed.problems))
        return _Summary([], pa.array([]), pa.array([]), named, counts, surveyed.vanished, surveyed.trouble)
    layouts, positions = by_layout(surveyed.footers)
    members: list[list[tuple[str, int, Footer]]] = [[] for _ in layouts]
    for position, (path, size), footer in zip(
        positions, rows_of(surveyed.files, "path", "size"), surveyed.footers, strict=True
    ):
        members[position].append((path, size, footer))
    uses = [_use(layout, files) for layout, files in zip(layouts, members, strict=True)]
    rows = pa.array([footer.rows for footer in surveyed.footers], pa.int64())
    return _Summary(
        uses, rows, pa.array(positions, pa.int32()), [], counts, are_hit=pc.is_valid(surveyed.files["deletes"])
    )


def _use(layout: Layout, files: list[tuple[str, int, Footer]]) -> LayoutUse:
    paths = [path for path, column in walk_keys(layout.columns) if not column.children]
    always_null = frozenset(
        path for index, path in enumerate(paths) if all(footer.leaves[index].all_null for _, _, footer in files)
    )
    maybe_null = frozenset(
        path
        for index, path in enumerate(paths)
        if all((leaf := footer.leaves[index]).nulls in (None, leaf.values) for _, _, footer in files)
    )
    digits: dict[Path, Digits] = {}
    for index, found in (pair for _, _, footer in files for pair in footer.digits):
        digits[paths[index]] = digits.get(paths[index], found) | found
    amount = Amount(len(files), sum(size for _, size, _ in files), sum(footer.rows for _, _, footer in files))
    return LayoutUse(layout, files[0][0], amount, always_null, digits, maybe_null)


def _first_of_each(problems: Iterable[Finding]) -> Iterator[Finding]:
    seen: Counter[Code] = Counter()
    for problem in problems:
        seen[problem.code] += 1
        if seen[problem.code] <= _NAMED_PER_CODE:
            yield problem


def _named_problems(summaries: list[_Summary]) -> Iterator[Finding]:
    yield from _first_of_each(problem for summary in summaries for problem in summary.problems)
    for code, count in sum((summary.problem_counts for summary in summaries), Counter[Code]()).items():
        if (rest := count - _NAMED_PER_CODE) > 0:
            yield fault(code, f"The same goes for {counted(rest, 'more file')}.", count=rest)
