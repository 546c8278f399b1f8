"""A small Iceberg REST server, as a proxy's interceptor, for what SeaweedFS lacks: register, rename and a plain drop.

Like Iceberg's own server, it forgets a staged table, and builds a new one from the creating commit alone.
"""

import json
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.table import CommitTableRequest, StagedTable

from icelift.catalogs.metadata_files import LostMetadataError
from icelift.catalogs.metadata_parser import decode
from icelift.catalogs.sql import Sql

STATUS = {
    exceptions.NoSuchTableError: 404,
    exceptions.NoSuchNamespaceError: 404,
    exceptions.TableAlreadyExistsError: 409,
    exceptions.NamespaceAlreadyExistsError: 409,
    exceptions.CommitFailedException: 409,
}


def answer(content, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(content)


def refusal(status, message="no"):
    return answer({"error": {"message": message, "type": "Refusal", "code": status}}, status)


class RestServer:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.catalog = Sql("served", uri=f"sqlite:///{folder}/served.db", warehouse=str(folder))

    def __call__(self, request):
        parts = [unquote(part) for part in urlsplit(request.path).path.split("/")[2:]]
        parent = parse_qs(urlsplit(request.path).query).get("parent", [])
        try:
            return answer(self.serve(request.method, parts, json.loads(request.body or "{}"), parent) or {})
        except tuple(STATUS) as error:
            return refusal(STATUS[type(error)], str(error))
        except LostMetadataError as error:
            message = f"Failed to open input stream for file: {error.findings[0].file}"
            return answer({"error": {"message": message, "type": "NotFoundException", "code": 404}}, 404)

    def serve(self, method, parts, body, parent):
        catalog = self.catalog
        namespace = tuple(parts[1].split("\x1f")) if len(parts) > 1 else ()
        match method, parts:
            case "GET", ["config"]:
                return {"defaults": {}, "overrides": {}}
            case "GET", ["namespaces"]:
                return {"namespaces": catalog.list_namespaces(*parent)}
            case "GET", ["namespaces", _, "tables"]:
                names = catalog.list_tables(namespace)
                return {"identifiers": [{"namespace": name[:-1], "name": name[-1]} for name in names]}
            case "POST", ["namespaces"]:
                return catalog.create_namespace(tuple(body["namespace"]))
            case "GET", ["namespaces", _]:
                return {"namespace": namespace, "properties": catalog.load_namespace_properties(namespace)}
            case "POST", ["namespaces", _, "tables"]:
                return self.create(namespace, CreateTableRequest.model_validate({"location": None, **body}))
            case "POST", ["namespaces", _, "register"]:
                return described(catalog.register_table((*namespace, body["name"]), body["metadata-location"]))
            case "GET", ["namespaces", _, "tables", name]:
                return described(catalog.load_table((*namespace, name)))
            case "POST", ["namespaces", _, "tables", name]:
                commit = CommitTableRequest.model_validate(body)
                table = StagedTable((*namespace, name), None, "", None, catalog)
                catalog.commit_table(table, commit.requirements, commit.updates)
                return described(catalog.load_table((*namespace, name)))
            case "DELETE", ["namespaces", _, "tables", name]:
                return catalog.drop_table((*namespace, name))
            case "POST", ["tables", "rename"]:
                catalog.rename_table(
                    *((*body[end]["namespace"], body[end]["name"]) for end in ("source", "destination"))
                )
                return None
        raise AssertionError(f"No endpoint for {method} {parts}")

    def create(self, namespace, request):
        name = (*namespace, request.name)
        given = name, request.table_schema, request.location, request.partition_spec, request.write_order
        if request.stage_create:
            location = request.location or "/".join((self.catalog.properties["warehouse"], *name))
            staged = self.catalog._create_staged_table(name[-2:], given[1], location, *given[3:], request.properties)
            return described(staged)
        return described(self.catalog.create_table(*given, request.properties))


def described(table):
    if isinstance(table, StagedTable):
        return {"metadata-location": None, "metadata": json.loads(table.metadata.model_dump_json())}
    return {"metadata-location": table.metadata_location, "metadata": decode(table.content)}


def intercepting(front, first):
    otherwise = front.intercept or front.forward
    front.intercept = lambda request: first(request, otherwise) or otherwise(request)
