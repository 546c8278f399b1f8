from contextlib import ExitStack, closing

import pytest

from icelift.catalogs.target import parse_target
from support import catalogs
from support.catalogs import NAME


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def open_target(tmp_path, fresh_name, stack):
    def open_target(config, properties=(), table="t", location=None):
        name = catalogs.table_name("declared" if "catalog" in config else "embedded", fresh_name, table)
        if properties:
            config = config | {"catalog": {NAME: config["catalog"][NAME] | properties}}
        return stack.enter_context(closing(parse_target(name, catalogs.loaded(config, tmp_path), location)))

    return open_target


@pytest.fixture
def config(kind, request, tmp_path, fresh_name, stack):
    return stack.enter_context(catalogs.config_for(kind, request, tmp_path, fresh_name))


@pytest.fixture
def target(config, open_target):
    return open_target(config)


@pytest.fixture
def rest(tmp_path, stack):
    return stack.enter_context(catalogs.rest_config(tmp_path))
