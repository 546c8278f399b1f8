"""Watching what is written to a metastore or to Glue, and getting in before it."""

from contextlib import contextmanager

import pytest
from botocore.client import BaseClient
from hive_metastore.ThriftHiveMetastore import Client

_METASTORE_WRITES = [name for name in vars(Client) if name.startswith(("create_", "alter_", "add_", "drop_"))]


@contextmanager
def around_writes(hook):
    """Each write becomes hook(number, name, send). Gives the list of their names, without the hook's own writes."""
    seen, busy = [], []

    def through(name, send):
        if busy:
            return send()
        seen.append(name)
        busy.append(name)
        try:
            return hook(len(seen) - 1, name, send)
        finally:
            busy.clear()

    def wrapped(name, stock):
        return lambda *arguments, **named: through(name, lambda: stock(*arguments, **named))

    def api_call(client, name, arguments, stock=BaseClient._make_api_call):
        reads = name.startswith(("Get", "BatchGet"))
        return stock(client, name, arguments) if reads else through(name, lambda: stock(client, name, arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", api_call)
        for name in _METASTORE_WRITES:
            patch.setattr(Client, name, wrapped(name, getattr(Client, name)))
        yield seen


def catalog_writes(first=lambda send: send()):
    """The first write is made by `first`."""
    return around_writes(lambda number, name, send: send() if number else first(send))


def after(action):
    def first(send):
        action()
        return send()

    return first
