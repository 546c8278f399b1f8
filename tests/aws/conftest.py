import pytest

from icelift.aws import managed
from support.aws_account import aws_account


@pytest.fixture
def account(dry_lake, moto, fresh_name, monkeypatch):
    """A test that needs Spark asks for that too."""
    monkeypatch.setattr(managed, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(managed, "FIRST_POLL_SECONDS", 0.001)
    with aws_account(dry_lake, moto, fresh_name) as found:
        yield found
