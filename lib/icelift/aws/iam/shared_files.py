"""What `finalize` reads of other tables, to learn whether they use the same files. It never opens their data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing

from icelift.aws.iam.document import Account, Allow, literal
from icelift.catalogs.capabilities import capabilities_of
from icelift.catalogs.spec import CatalogSpec
from icelift.catalogs.target import Target
from icelift.core.errors import IceliftError
from icelift.core.findings import Code, warning
from icelift.core.locations import canonical
from icelift.metastore.entries import Unlisted, problem_of
from icelift.metastore.factory import open_metastore
from icelift.migration.shared_files import folder_searched
from icelift.state.context import Context
from icelift.storage.s3_paths import S3Path, is_s3

_MOST_NAMED = 20  # of one name in one bucket, beyond which a pattern stands for them


def neighbour_reads(context: Context, account: Account) -> list[Allow]:
    folders: set[str] = set()
    for name in context.config.catalog_names:
        try:
            if spec := context.config.catalog_named(name):
                folders.update(map(canonical, filter(is_s3, _folders_in(context, spec))))
        except IceliftError as error:
            _gap(context, f"the tables of {name}", problem_of(error))
    return [
        Allow("ListBuckets", ("s3:ListBucket",), tuple(map(account.bucket, sorted(folders)))),
        Allow("SearchNeighbours", ("s3:GetObject",), tuple(_resources(account, sorted(folders)))),
    ]


def _folders_in(context: Context, spec: CatalogSpec) -> Iterator[str]:
    if not capabilities_of(spec).is_metastore:
        _gap(context, f"the other tables of {spec.name}", "Allow that too, unless the catalog hands out credentials.")
        return
    with closing(Target((), context.config, spec)) as catalog, catalog.explaining():
        for entry in open_metastore(spec).entries():
            if isinstance(entry, Unlisted):
                _gap(context, f"the tables in {spec.name}.{entry.database}", problem_of(entry.error))
                continue
            try:
                yield from filter(None, [folder_searched(entry.table)])
            except IceliftError as error:
                _gap(context, f"{spec.name}.{entry.table.database}.{entry.table.name}", problem_of(error))


def _resources(account: Account, folders: Iterable[str]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for folder in folders:
        path = S3Path.of(folder)
        above, _, name = path.key.rstrip("/").rpartition("/")
        alike[account.bucket(folder), name if above else ""].append(folder)
    for (bucket, name), own in alike.items():
        if name and len(own) > _MOST_NAMED:
            yield f"{bucket}/*/{literal(name)}/*"
        else:
            yield from map(account.objects, own)


def _gap(context: Context, what: str, why: str) -> None:
    context.reporter.add(
        warning(Code.POLICY_GAP, f"finalize reads the metadata of {what}, which the policy lacks. {why}")
    )
