"""The connection to a Hive metastore, for sources and targets alike, and all that differs between Hive's releases."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

from hive_metastore import ttypes
from hive_metastore.ThriftHiveMetastore import Client
from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated
from thrift.Thrift import TApplicationException, TException
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TSaslClientTransport, TTransportException

from icelift.catalogs.failures import UnreachableError
from icelift.catalogs.spec import CatalogSpec
from icelift.core.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")
_METASTORE_PORT = 9083
_KERBEROS = "hive.kerberos-authentication"
_VIEW_TYPES = ("VIRTUAL_VIEW", "MATERIALIZED_VIEW")
_NO_STATISTICS = {"DO_NOT_UPDATE_STATS": "true"}
# Hive 3 withholds an insert-only table, or its whole batch, from a client without this. We must see one to refuse it.
_CAPABILITIES = ttypes.ClientCapabilities([ttypes.ClientCapability.INSERT_ONLY_TABLES])

# Without a handler, Python would print Thrift's account of each failed connection next to ours.
logging.getLogger("thrift").addHandler(logging.NullHandler())


class ThriftClient(Client):  # type: ignore[misc]
    """The generated client, with each call that some release of Hive lacks in a form that every release answers."""

    def get_table(self, dbname: str, tbl_name: str) -> Any:
        request, older = ttypes.GetTableRequest(dbname, tbl_name, _CAPABILITIES), super().get_table
        return _first_known(lambda: self.get_table_req(request).table, lambda: older(dbname, tbl_name))

    def get_table_objects_by_name(self, dbname: str, tbl_names: list[str]) -> Any:
        request, older = ttypes.GetTablesRequest(dbname, tbl_names, _CAPABILITIES), super().get_table_objects_by_name
        return _first_known(
            lambda: self.get_table_objects_by_name_req(request).tables, lambda: older(dbname, tbl_names)
        )

    def get_partitions_by_names(self, db_name: str, tbl_name: str, names: list[str]) -> Any:
        request, older = ttypes.GetPartitionsByNamesRequest(db_name, tbl_name, names), super().get_partitions_by_names
        return _first_known(
            lambda: older(db_name, tbl_name, names), lambda: self.get_partitions_by_names_req(request).partitions
        )

    def view_names(self, database: str) -> Any:
        """A release that cannot list by type gives the tables' too."""
        return _first_known(
            lambda: [name for kind in _VIEW_TYPES for name in self.get_tables_by_type(database, "*", kind)],
            lambda: self.get_all_tables(database),
        )

    def not_null_constraints(self, table: Any) -> list[Any]:
        request = ttypes.NotNullConstraintsRequest(table.catName or "hive", table.dbName, table.tableName)
        return _first_known(lambda: self.get_not_null_constraints(request).notNullConstraints, list) or []

    def alter_table_uncounted(self, table: Any, expecting: dict[str, str]) -> None:
        """The metastore does not count the files for its statistics. `expecting` is the rest of the call's context."""
        context = ttypes.EnvironmentContext(_NO_STATISTICS | expecting)
        self.alter_table_with_environment_context(table.dbName, table.tableName, table, context)

    def alter_partitions_uncounted(self, database: str, table: str, partitions: list[Any]) -> None:
        context = ttypes.EnvironmentContext(_NO_STATISTICS)
        _first_known(
            lambda: self.alter_partitions_with_environment_context(database, table, partitions, context),
            lambda: self.alter_partitions(database, table, partitions),
        )


def _first_known(call: Callable[[], Any], instead: Callable[[], Any]) -> Any:
    """Each release of Hive adds calls, and Hive 4 removed some."""
    try:
        return call()
    except TApplicationException as error:
        if error.type != TApplicationException.UNKNOWN_METHOD:
            raise
    return instead()


class _Unharmed(AbstractContextManager[T]):
    """Thrift's exceptions are immutable, so one that passes through `contextmanager` would turn into a TypeError."""

    def __init__(self, inner: AbstractContextManager[T]) -> None:
        self._inner = inner

    def __enter__(self) -> T:
        return self._inner.__enter__()

    def __exit__(self, *raised: Any) -> bool | None:
        try:
            return self._inner.__exit__(*raised)
        except TypeError as error:
            if raised[1] is None or error.__context__ is not raised[1]:
                raise
            return False


def thrift_context(function: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T]]:
    return lambda *arguments, **keywords: _Unharmed(contextmanager(function)(*arguments, **keywords))


@thrift_context
def metastore_client(spec: CatalogSpec) -> Iterator[ThriftClient]:
    """A connection to the first of the catalog's URIs that answers. Use it inside `explaining`."""
    client, transport = _first_to_answer(spec)
    with closing(transport):
        yield client


def _first_to_answer(spec: CatalogSpec) -> tuple[ThriftClient, Any]:
    problems = []
    for uri in spec.properties["uri"].split(","):
        try:
            return _connect(spec, uri.strip())
        except TException as error:
            problems.append(_connection_problem(spec, error))
    raise UnreachableError("; ".join(dict.fromkeys(problems)))


def _connect(spec: CatalogSpec, uri: str) -> tuple[ThriftClient, Any]:
    address = urlsplit(uri)
    socket = TSocket(address.hostname, address.port or _METASTORE_PORT, socket_keepalive=True)
    socket.setTimeout(spec.connect_seconds * 1000)
    try:
        if spec.flag(_KERBEROS):
            transport = _open_with_kerberos(spec, socket)
        else:
            transport = TBufferedTransport(socket)
            transport.open()
        client = ThriftClient(TBinaryProtocolAccelerated(transport))
        with suppress(TApplicationException):  # any answer shows that a metastore will talk to us
            client.getStatus()
        if ugi := spec.properties.get("ugi"):
            user, _, groups = ugi.partition(":")
            client.set_ugi(user, groups.split(",") if groups else [])
    except BaseException:
        socket.close()
        raise
    socket.setTimeout(spec.read_seconds * 1000)
    return client, transport


def _open_with_kerberos(spec: CatalogSpec, socket: Any) -> Any:
    if not (find_spec("puresasl") and (find_spec("kerberos") or find_spec("winkerberos"))):
        raise UsageError(f'The {spec} uses Kerberos, which needs more packages: pip install "icelift[kerberos]".')
    service = spec.properties.get("hive.kerberos-service-name", "hive")
    try:
        transport = TSaslClientTransport(socket, host=socket.host, service=service)
        transport.open()
    except TTransportException:
        raise
    except Exception as error:
        message = f"Kerberos could not sign in to the {spec}: {error}. Run kinit, and check hive.kerberos-service-name."
        raise UsageError(message) from error
    return transport


def _connection_problem(spec: CatalogSpec, error: Exception) -> str:
    inner = getattr(error, "inner", None)
    if str(error).startswith(("Could not connect", "failed to resolve")):
        return str(getattr(inner, "strerror", None) or inner or error)
    hint = "" if spec.flag(_KERBEROS) else f"; one that uses Kerberos needs {_KERBEROS}: true"
    return f"the port is open, but no metastore answered ({error}){hint}"
