"""What is special to Glue as the target."""

import json

import pytest

from icelift.catalogs.glue_client import glue_client
from icelift.core.errors import OutcomeUnknownError, RefusedError, RetryableError, UsageError
from support.publishing import ROWS, next_commit, publish, rows_of, shape
from support.rest_catalog import intercepting
from support.servers.proxy import proxy

pytestmark = pytest.mark.parametrize("kind", ["glue"])


@pytest.fixture
def front(moto, stack):
    return stack.enter_context(proxy(moto.endpoint))


def failing(front, action, status, code, times=1):
    left = [(status, {}, json.dumps({"__type": code, "message": "no"}))] * times
    intercepting(front, lambda r, _: r.headers["x-amz-target"].endswith(action) and left and left.pop())


def test_the_entry_copies_what_fits(target):
    publish(target, shape(doc="two\nlines" * 40), {"comment": "c" * 3000, "owner": "ana", "k" * 256: "v"})
    next_commit(target).to(target)
    entry = glue_client(target.spec).get_table(DatabaseName=target.identifier[0], Name="t")["Table"]
    assert (entry["Description"], entry["Owner"]) == ("c" * 2048, "ana")
    assert entry["StorageDescriptor"]["Columns"][0]["Comment"] == ("two lines" * 40)[:255]
    assert "k" * 256 in target.require().properties.keys() - entry["Parameters"].keys()


def test_a_property_cannot_replace_the_pointer(target):
    with pytest.raises(UsageError, match="metadata_location would hide"):
        publish(target, properties={"metadata_location": "s3://old"})


def test_a_view_takes_the_name(target):
    target.ensure_namespace()
    view = {"Name": "t", "TableType": "VIRTUAL_VIEW"}
    glue_client(target.spec).create_table(DatabaseName=target.identifier[0], TableInput=view)
    with pytest.raises(RefusedError, match="not an Iceberg table"):
        target.load()


def test_another_account_is_reached_by_its_id(config, open_target):
    publish(open_target(config, {"glue.id": "012345670123"}))
    assert open_target(config).load() is None
    assert rows_of(open_target(config, {"glue.id": "012345670123"}).require()) == ROWS


def test_a_role_is_assumed(config, open_target, moto):
    role = {"glue.role-arn": "arn:aws:iam::210987654321:role/writer", "glue.sts-endpoint": moto.endpoint}
    publish(open_target(config, role))
    assert open_target(config).load() is None
    assert open_target(config, {"glue.id": "210987654321"}).load()


def test_throttling_is_retried_and_then_reported(config, open_target, front):
    failing(front, "GetTable", 400, "ThrottlingException", times=3)
    target = open_target(config, {"glue.endpoint": front.endpoint, "glue.max-retries": 1})
    with pytest.raises(RetryableError, match="is busy or failing"):
        target.load()
    assert target.load() is None


@pytest.mark.parametrize(
    ("status", "code", "raised"),
    [(400, "AccessDeniedException", UsageError), (500, "InternalServiceException", OutcomeUnknownError)],
)
def test_only_a_certain_no_frees_the_folder(config, open_target, front, status, code, raised):
    failing(front, "CreateTable", status, code)
    target = open_target(config, {"glue.endpoint": front.endpoint, "glue.max-retries": 0})
    folder = target.new_location
    with pytest.raises(raised):
        publish(target)
    assert (target.new_location == folder) == (raised is UsageError)
