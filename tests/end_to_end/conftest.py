import pytest

from support.hive_source import Hive
from support.hive_tables import GlueTables


@pytest.fixture
def glue(lake, moto, fresh_name):
    """For what happens after the listing, which is the same from either catalog."""
    return Hive(lake, GlueTables(moto), fresh_name)
