"""HDFS, through pyarrow and Hadoop's libhdfs."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from pyarrow import fs

from icelift.core.errors import UsageError
from icelift.storage.arrow_storage import ArrowStorage


def hdfs_storage(properties: Mapping[str, str]) -> ArrowStorage:
    return ArrowStorage(functools.partial(_file_system, dict(properties)))


def name_node(properties: Mapping[str, str], root: str) -> tuple[str, int]:
    """The host and port for libhdfs. Those in the location win, because Spark reads the same files by them."""
    scheme, _, authority = root.partition("://")
    host, _, port = authority.partition(":")
    if not host:
        host = properties.get("hdfs.host", "")
    if not port and host == properties.get("hdfs.host"):
        port = properties.get("hdfs.port", "")
    if port and not (port.isdecimal() and int(port) < 2**16):
        raise UsageError(f"{root}: the port {port!r} is not a port number. Check the location and hdfs.port.")
    # Port 0 leaves it to Hadoop's configuration, as a name service or a mount table needs.
    return (f"{scheme}://{host}" if host else "default"), int(port or 0)


def _file_system(properties: Mapping[str, str], root: str) -> fs.FileSystem:
    host, port = name_node(properties, root)
    try:
        return _connect(host, port, properties.get("hdfs.user"), properties.get("hdfs.kerberos_ticket"))
    except (ImportError, OSError) as error:
        problem = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(
            f"{root}: cannot start the HDFS client ({problem}). Check the host, and that every node has Java and "
            "libhdfs: set JAVA_HOME, HADOOP_HOME or ARROW_LIBHDFS_DIR, and CLASSPATH=$(hadoop classpath --glob)."
        ) from error


@functools.cache
def _connect(host: str, port: int, user: str | None, ticket: str | None) -> fs.FileSystem:
    # Replication 0 is the cluster's own. pyarrow would ask for 3 copies even of a single node.
    return fs.HadoopFileSystem(host, port, user=user, kerb_ticket=ticket, replication=0)
