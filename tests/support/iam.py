"""What IAM would be asked for each recorded call, and whether a policy allows it."""

import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

from support.s3_tables import ACCOUNT

_GLUE = f"arn:aws:glue:us-east-1:{ACCOUNT}"
_ON_OBJECTS = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "POST": "PutObject"}


def needs_of(requests):
    """Pairs of an action and a resource."""
    return {need for one in requests for need in (_of_glue if "X-Amz-Target" in one.headers else _of_s3)(one)}


def _of_glue(request):
    action, body = "glue:" + request.headers["X-Amz-Target"].rpartition(".")[2], json.loads(request.body)
    if action == "glue:GetCrawlers":
        yield action, "*"
        return
    yield action, f"{_GLUE}:catalog"
    for part in body.get("Entries", [body]) if "Optimizer" in action else [body]:
        database = part.get("DatabaseName") or part.get("databaseName") or part.get("DatabaseInput", part).get("Name")
        if database:
            yield action, f"{_GLUE}:database/{database}"
        if database and "Database" not in action:
            table = part.get("TableName") or part.get("tableName") or part.get("TableInput", part).get("Name")
            yield action, f"{_GLUE}:table/{database}/{table or 'any'}"


def _of_s3(request):
    url = urlsplit(request.path)
    if url.path == "/ListPermissions":
        yield "lakeformation:ListPermissions", "*"
        return
    query, (bucket, _, key) = parse_qs(url.query, keep_blank_values=True), unquote(url.path[1:]).partition("/")
    arn = f"arn:aws:s3:::{bucket}"
    if key:
        deletion = "AbortMultipartUpload" if "uploadId" in query else "DeleteObject"
        yield f"s3:{_ON_OBJECTS.get(request.method, deletion)}", f"{arn}/{key}"
        if source := request.headers.get("x-amz-copy-source"):
            yield "s3:GetObject", f"arn:aws:s3:::{unquote(source).lstrip('/')}"
    elif "delete" in query:
        yield from (
            ("s3:DeleteObject", f"{arn}/{one}") for one in re.findall("<Key>(.*?)</Key>", request.body.decode())
        )
    elif "lifecycle" in query:
        yield "s3:GetLifecycleConfiguration", arn
    else:
        assert request.method == "HEAD" or "list-type" in query, request.path
        yield "s3:ListBucket", arn


def allows(policy, action, resource):
    return any(
        action in statement["Action"] and any(_matches(pattern, resource) for pattern in statement["Resource"])
        for statement in policy["Statement"]
    )


def denied(policy, needs):
    assert needs
    return sorted(need for need in needs if not allows(policy, *need))


def _matches(pattern, resource):
    parts = re.findall(r"\$\{(.)\}|(.)", pattern)
    return re.fullmatch("".join({"*": ".*", "?": "."}.get(c, re.escape(text or c)) for text, c in parts), resource)
