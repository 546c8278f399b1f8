"""Who was granted what on a table, in a metastore or in Lake Formation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from icelift.catalogs.clients import metastore_client
from icelift.catalogs.spec import CatalogSpec
from icelift.core.findings import Code, Finding, note
from icelift.core.syntax import show_path

_SERVICE = "lakeformation"


def grants_on(spec: CatalogSpec, database: str, table: str) -> Iterator[Finding]:
    """One note for each principal."""
    keeper, lookup = ("Lake Formation", _in_lake_formation) if spec.kind == "glue" else ("The metastore", _in_metastore)
    held: dict[str, set[str]] = defaultdict(set)
    for principal, privilege in lookup(spec, database, table):
        held[principal].add(privilege.upper())
    for principal, privileges in sorted(held.items()):
        message = (
            f"{keeper} grants {', '.join(sorted(privileges))} on {show_path((spec.name, database, table))} to "
            f"{principal}. Check that this principal can also reach the Iceberg table's own location."
        )
        yield note(Code.DEPENDENT_GRANT, message)


def _in_metastore(spec: CatalogSpec, database: str, table: str) -> Iterator[tuple[str, str]]:
    from hive_metastore.ttypes import HiveObjectRef, HiveObjectType, PrincipalType

    kinds = {PrincipalType.USER: "user", PrincipalType.ROLE: "role", PrincipalType.GROUP: "group"}
    with metastore_client(spec) as client:  # without a principal, it lists those of all
        granted = client.list_privileges(None, None, HiveObjectRef(HiveObjectType.TABLE, database, table))
    for grant in granted:
        yield f"{kinds.get(grant.principalType, 'principal')} {grant.principalName}", grant.grantInfo.privilege


def _in_lake_formation(spec: CatalogSpec, database: str, table: str) -> Iterator[tuple[str, str]]:
    from icelift.storage.aws import aws_client

    # Every glue.* setting carries over, the endpoint too: a catalog that names one must not be looked for at AWS.
    properties = {
        _SERVICE + key.removeprefix("glue") if key.startswith("glue.") else key: value
        for key, value in spec.properties.items()
    }
    client = aws_client(_SERVICE, properties, _SERVICE)
    catalog = {"CatalogId": spec.properties["glue.id"]} if spec.properties.get("glue.id") else {}
    request = {**catalog, "Resource": {"Table": {**catalog, "DatabaseName": database, "Name": table}}}
    while True:  # boto3 has no paginator for this call
        page = client.list_permissions(**request)
        for grant in page.get("PrincipalResourcePermissions", ()):
            for privilege in grant.get("Permissions", ()):
                yield grant["Principal"]["DataLakePrincipalIdentifier"], privilege
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]
