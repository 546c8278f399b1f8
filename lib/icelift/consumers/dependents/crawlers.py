"""The Glue crawlers that could write a table's entry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from icelift.catalogs.clients import glue_client
from icelift.catalogs.spec import CatalogSpec
from icelift.core.findings import Code, Finding, warning
from icelift.core.locations import contains
from icelift.core.syntax import show_path


def crawlers_of(spec: CatalogSpec, database: str, table: str, roots: Sequence[str]) -> Iterator[Finding]:
    if spec.kind != "glue":
        return
    for page in glue_client(spec).get_paginator("get_crawlers").paginate():
        for crawler in page.get("Crawlers", ()):
            if target := _target_of(crawler.get("Targets", {}), database, table, roots):
                message = (
                    f"The Glue crawler {crawler['Name']} crawls {target}, and would overwrite the Iceberg entry of "
                    f"{show_path((spec.name, database, table))}. Stop it and its schedule before the switch, "
                    "or take that target out of it."
                )
                yield warning(Code.DEPENDENT_CRAWLER, message)


def _target_of(targets: Mapping[str, Any], database: str, table: str, roots: Sequence[str]) -> str | None:
    for target in targets.get("CatalogTargets", ()):
        if target["DatabaseName"].lower() == database and table in map(str.lower, target["Tables"]):
            return "the table by name"
    paths: list[str] = [target.get("Path") for target in targets.get("S3Targets", ())]
    paths += [path for target in targets.get("DeltaTargets", ()) for path in target.get("DeltaTables", ())]
    for path in filter(None, paths):
        folder = path if "://" in path else f"s3://{path}"  # Glue takes a bare bucket/prefix too
        if any(contains(folder, root) or contains(root, folder) for root in roots):
            return folder
    return None
