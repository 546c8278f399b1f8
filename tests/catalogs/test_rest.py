"""What is special to a REST catalog as the target."""

import json
from contextlib import closing
from urllib.parse import parse_qs

import pytest

from icelift.catalogs.creation import begin_table
from icelift.catalogs.placeholder import is_placeholder
from icelift.catalogs.target import parse_target
from icelift.core.errors import LostRaceError, OutcomeUnknownError, RefusedError, UsageError
from support import catalogs
from support.catalogs import s3_storage
from support.publishing import ROWS, first_commit, publish, rows_of, shape
from support.rest_catalog import answer, intercepting, refusal
from support.servers.proxy import proxy

SECRET = "s3cr3t-value"


def is_commit(request):
    return b'"requirements"' in request.body


@pytest.mark.parametrize(
    ("status", "raised"),
    [(400, UsageError), (403, UsageError), (404, LostRaceError), (409, LostRaceError)]
    + [(status, OutcomeUnknownError) for status in (500, 503, 504)],
)
def test_the_outcomes_of_a_commit_are_told_apart(rest, open_target, status, raised):
    config, front = rest
    intercepting(front, lambda request, _: is_commit(request) and refusal(status))
    with pytest.raises(raised):
        publish(open_target(config))
    assert sum(map(is_commit, front.requests)) == 1


def test_a_busy_server_is_asked_again(rest, open_target):
    config, front = rest
    busy = [refusal(503)]
    intercepting(front, lambda request, _: busy and busy.pop())
    assert open_target(config).load() is None
    assert not any("authorization" in request.headers for request in front.requests)


def test_a_web_page_is_no_catalog(rest, open_target):
    config, front = rest
    front.intercept = lambda request: (200, {}, "<html>")
    with pytest.raises(UsageError, match="not an Iceberg REST catalog"):
        open_target(config).load()


@pytest.mark.parametrize("staging", ["refused", "ignored"])
def test_a_server_without_staging_gets_a_placeholder(rest, open_target, staging):
    def without_staging(request, _):
        staged = b'"stage-create":true' in request.body
        request.body = request.body.replace(b'"stage-create":true', b'"stage-create":false')
        return staged and staging == "refused" and refusal(400)

    config, front = rest
    intercepting(front, without_staging)
    target = open_target(config)
    start = begin_table(target, *shape())
    assert is_placeholder(start.table)
    first_commit(start, shape()).to(target)
    assert (target.require().schema().fields, rows_of(target.require())) == (shape()[0].fields, ROWS)


def test_a_server_that_renumbers_on_commit_is_found_out(rest, open_target):
    def renumbering(request, serve):
        if is_commit(request):
            status, headers, body = serve(request)
            return status, headers, body.replace('"id": 3,', '"id": 8,')
        return None

    config, front = rest
    intercepting(front, renumbering)
    with pytest.raises(RefusedError, match="changed the schema"):
        publish(open_target(config))


def test_nested_namespaces_are_created(rest, tmp_path):
    with closing(parse_target("lake.a.b.t", catalogs.loaded(rest[0], tmp_path))) as target:
        assert publish(target).name() == ("a", "b", "t")


@pytest.mark.parametrize("way", ["token", "credential", "auth"])
def test_signing_in(rest, open_target, way):
    config, front = rest

    def guard(request, _):
        if request.path.endswith("/oauth/tokens"):
            sent = parse_qs(request.body.decode()).get("client_secret") or [request.headers["authorization"]]
            if sent[0] in (SECRET, "Basic bWU6czNjcjN0LXZhbHVl"):
                return answer({"access_token": SECRET, "token_type": "bearer", "expires_in": 3600})
            return answer({"error": "invalid_client", "error_description": f"bad {sent[0]}"}, 401)
        return request.headers["authorization"] != f"Bearer {SECRET}" and refusal(401, str(request.headers))

    def signed_in(secret):
        oauth2 = {"client_id": "me", "client_secret": secret, "token_url": f"{front.endpoint}/v1/oauth/tokens"}
        ways = {"token": secret, "credential": f"me:{secret}", "auth": {"type": "oauth2", "oauth2": oauth2}}
        return open_target(config, {way: ways[way]})

    intercepting(front, guard)
    assert SECRET not in publish(signed_in(SECRET)).metadata.model_dump_json()
    with pytest.raises(UsageError, match="denied access") as error:
        signed_in("wrong-secret").load()
    assert "wrong-secret" not in str(error.value)


@pytest.mark.extra
@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_credentials_reach_the_table(seaweed, fresh_name, open_target, stack, form):
    config, front = catalogs.seaweed_config(seaweed, fresh_name), stack.enter_context(proxy(seaweed.rest_uri))
    config["storage"] |= {"s3.access-key-id": "reader", "s3.secret-access-key": "reader"}

    def vend(request, serve):
        status, headers, body = serve(request)
        if b'"metadata"' not in body or is_commit(request):
            return status, headers, body
        reply = json.loads(body)
        scoped = [{"prefix": reply["metadata"]["location"], "config": s3_storage(seaweed)}]
        return answer(reply | {form: s3_storage(seaweed) if form == "config" else scoped})

    intercepting(front, vend)
    target = open_target(config, {"uri": front.endpoint, "header.X-Iceberg-Access-Delegation": "vended-credentials"})
    table = publish(target)
    assert rows_of(table) == ROWS
    assert (target.grants(table)["s3.access-key-id"], target.storage["s3.access-key-id"]) == ("testing", "reader")
    assert not target.capabilities.outside_files
