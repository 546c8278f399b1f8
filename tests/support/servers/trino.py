"""Trino on the tests' metastore and local files. ICELIFT_TRINO names a conda prefix that has trino-server.

The catalogs `hive`, `iceberg` and `delta` redirect a table of another's format to it. `hive_alone` does not, and
`hive_micros` reads timestamps to the microsecond.
"""

import json
import os
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request, urlopen

from trino.dbapi import connect

from support.servers.process import HOST, free_ports, running

JVM_OPTIONS = [
    "-Xmx1500m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseG1GC",
    "-Duser.timezone=UTC",
    "-Djava.net.preferIPv4Stack=true",
    "-Djdk.attach.allowAttachSelf=true",
]
_HIVE = {"connector.name": "hive", "hive.security": "allow-all", "hive.non-managed-table-writes-enabled": "true"}
_REDIRECTS = {"hive.iceberg-catalog-name": "iceberg", "hive.delta-lake-catalog-name": "delta"}
CATALOGS = {
    "hive": _HIVE | _REDIRECTS,
    "hive_micros": _HIVE | _REDIRECTS | {"hive.timestamp-precision": "MICROSECONDS"},
    "hive_alone": _HIVE,
    "iceberg": {"connector.name": "iceberg", "iceberg.hive-catalog-name": "hive"},
    "delta": {"connector.name": "delta_lake", "delta.hive-catalog-name": "hive"},
}
PLUGINS = ("hive", "iceberg", "delta-lake")


@dataclass
class Trino:
    port: int

    def rows(self, statement, zone="UTC", catalog="hive", source="tests", **session):
        """As tuples. `session` has session properties, as in **{"hive.timestamp_precision": "MICROSECONDS"}."""
        settings = {"user": "tests", "catalog": catalog, "timezone": zone, "session_properties": session}
        settings["source"] = source
        with closing(connect(HOST, self.port, max_attempts=1, **settings)) as connection:
            return [tuple(row) for row in connection.cursor().execute(statement).fetchall()]

    def history(self):
        """The coordinator's list of recent queries, as its API gives it."""
        with urlopen(Request(f"http://{HOST}:{self.port}/v1/query", headers={"X-Trino-User": "tests"})) as answer:
            return json.load(answer)

    def types(self, relation, **settings):
        return {name: kind for name, kind, *_ in self.rows(f"describe {relation}", **settings)}


@contextmanager
def trino(folder, metastore_uri):
    if not os.environ.get("ICELIFT_TRINO"):
        raise RuntimeError("Trino is needed. Run make test-all, or set ICELIFT_TRINO to a prefix with trino-server.")
    folder, prefix = Path(folder).resolve(), Path(os.environ["ICELIFT_TRINO"]).resolve()
    home, [port] = prefix / "opt/trino-server", free_ports(1)
    config = {
        "coordinator": "true",
        "node-scheduler.include-coordinator": "true",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://{HOST}:{port}",
        "query.max-memory-per-node": "600MB",
    }
    _write(folder / "etc/config.properties", config)
    for name, properties in CATALOGS.items():
        _write(folder / f"etc/catalog/{name}.properties", properties | {"hive.metastore.uri": metastore_uri})
    (folder / "plugin").mkdir()
    for name in PLUGINS:  # loading all of them takes several times as long
        (folder / "plugin" / name).symlink_to(home / "plugin" / name)
    settings = {
        "config": "etc/config.properties",
        "plugin.dir": folder / "plugin",
        "node.environment": "tests",
        "node.id": "tests",
        **dict.fromkeys(("node.bind-ip", "node.internal-address", "node.external-address"), HOST),
    }
    command = [prefix / "bin/java", *JVM_OPTIONS, *(f"-D{key}={value}" for key, value in settings.items())]
    command += ["-cp", home / "lib/*", "io.trino.server.TrinoServer"]
    server = Trino(port)
    # This query needs a worker, and the server answers others before it has found itself as one.
    with running("trino", command, folder, lambda: server.rows("select * from information_schema.schemata")):
        yield server


def _write(path, properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
