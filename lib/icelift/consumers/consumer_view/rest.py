"""A view in an Iceberg REST catalog. PyIceberg cannot replace one, and escapes the name of one that it creates."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any, cast

from pyiceberg.catalog.rest import VIEW_ENDPOINTS_SUPPORTED, Capability, Endpoint, Endpoints, IdentifierKind
from pyiceberg.catalog.rest.response import _handle_non_200_response
from pyiceberg.exceptions import NamespaceAlreadyExistsError, NoSuchViewError
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.view.metadata import ViewMetadata, ViewVersion
from requests import HTTPError

from icelift.catalogs.factory import open_declared
from icelift.catalogs.rest import Rest
from icelift.catalogs.spec import CatalogSpec
from icelift.consumers.consumer_view.definition import MARK, Definition
from icelift.consumers.consumer_view.existing_view import ELSEWHERE, Found
from icelift.consumers.consumer_view.query import query_of
from icelift.consumers.consumer_view.type_names import iceberg_schema
from icelift.core.errors import UsageError
from icelift.metastore.editing import Write

_NEEDED = {Capability.V1_LOAD_VIEW} | {
    Endpoint.from_string(f"POST /v1/{{prefix}}/{path}") for path in (Endpoints.create_view, Endpoints.load_view)
}
_LAST_ADDED = -1


class RestViews:
    def __init__(self, spec: CatalogSpec, identifier: tuple[str, ...]) -> None:
        self._spec, self._identifier = spec, identifier
        self._catalog = cast(Rest, open_declared(spec, {}))

    def close(self) -> None:
        self._catalog.close()

    def find(self) -> Found:
        self._check_support()
        try:
            live = self._catalog.load_view(self._identifier).metadata
        except NoSuchViewError:
            holder = "table" if self._catalog.table_exists(self._identifier) else None
            return Found(holder, {}, lambda view: partial(self._create, view))
        return Found("view", live.properties, partial(self._replacement, live))

    def _check_support(self) -> None:
        served = self._catalog._supported_endpoints
        vouched = str(self._catalog.properties.get(VIEW_ENDPOINTS_SUPPORTED)).lower() == "true"
        if not (served >= _NEEDED or (vouched and Capability.V1_LOAD_VIEW in served)):
            raise UsageError(
                f"The {self._spec} does not say that it serves views. {ELSEWHERE} "
                f"If this one does, but lists no endpoints, set {VIEW_ENDPOINTS_SUPPORTED}: true."
            )

    def _create(self, view: Definition) -> None:
        if not self._catalog.namespace_exists(view.namespace):
            for depth in range(1, len(view.namespace) + 1):
                with suppress(NamespaceAlreadyExistsError):
                    self._catalog.create_namespace(view.namespace[:depth])
        body = {
            "name": self._identifier[-1],
            "schema": _schema(view).model_dump(mode="json"),
            "view-version": _version(view, version_id=1, schema_id=0).model_dump(mode="json"),
            "properties": view.mark.parameters(),
        }
        self._post(Endpoints.create_view, body)

    def _replacement(self, live: ViewMetadata, view: Definition) -> Write | None:
        body = {
            "identifier": {"namespace": view.namespace, "name": self._identifier[-1]},
            "requirements": [{"type": "assert-view-uuid", "uuid": live.view_uuid}],
            "updates": _updates(live, view),
        }
        return partial(self._post, Endpoints.load_view, body) if body["updates"] else None

    def _post(self, endpoint: str, body: dict[str, Any]) -> None:
        catalog = self._catalog
        url = catalog.url(endpoint, True, **catalog._split_identifier_for_path(self._identifier, IdentifierKind.VIEW))
        try:
            catalog._session.post(url, json=body).raise_for_status()
        except HTTPError as error:
            _handle_non_200_response(error, {})


def _updates(live: ViewMetadata, view: Definition) -> list[dict[str, Any]]:
    """A schema or version that the view once had is named by its id, as a server would not add it again."""
    updates: list[dict[str, Any]] = []
    schema = _schema(view)
    same = (known.schema_id for known in live.schemas if assign_fresh_schema_ids(known).fields == schema.fields)
    if (schema_id := next(same, None)) is None:
        schema_id = max(known.schema_id for known in live.schemas) + 1
        added = schema.model_dump(mode="json") | {"schema-id": schema_id}
        updates.append({"action": "add-schema", "schema": added, "last-column-id": schema.highest_field_id})
    version = _version(view, max(known.version_id for known in live.versions) + 1, schema_id)
    earlier = [known.version_id for known in live.versions if _meaning(known) == _meaning(version)]
    if not earlier:
        updates.append({"action": "add-view-version", "view-version": version.model_dump(mode="json")})
    if live.current_version_id not in earlier:
        updates.append({"action": "set-current-view-version", "view-version-id": max(earlier, default=_LAST_ADDED)})
    mark = view.mark.parameters()
    if not mark.items() <= live.properties.items():
        updates.append({"action": "set-properties", "updates": mark})
    if surplus := [key for key in live.properties if key.startswith(MARK) and key not in mark]:
        updates.append({"action": "remove-properties", "removals": surplus})
    return updates


def _schema(view: Definition) -> Schema:
    return iceberg_schema((item.column for item in view.columns), view.dialect)


def _version(view: Definition, version_id: int, schema_id: int) -> ViewVersion:
    """Without a default catalog, Spark looks in the view's own, by whatever name it has there."""
    return ViewVersion.model_validate(
        {
            "version-id": version_id,
            "schema-id": schema_id,
            "summary": {"engine-name": "icelift"},
            "representations": [{"type": "sql", "sql": query_of(view), "dialect": view.dialect}],
            "default-catalog": view.trino_catalog if view.dialect == "trino" else None,
            "default-namespace": view.namespace,
        }
    )


def _meaning(version: ViewVersion) -> dict[str, Any]:
    return version.model_dump(exclude={"version_id", "timestamp_ms", "summary"})
