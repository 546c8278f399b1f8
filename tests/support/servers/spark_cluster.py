"""A Spark standalone cluster on loopback: a master and two workers of one core each."""

import os
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pyspark

from support.servers.process import HOST, connect, free_ports, running

SPARK_HOME = Path(pyspark.__file__).parent


@contextmanager
def spark_cluster(folder, environment, *, pinned=False):
    """Gives the master's URL. A `pinned` worker's executor has one core for its compiler and its Python too."""
    port, *others = free_ports(6)
    url, launcher = f"spark://{HOST}:{port}", SPARK_HOME / "bin/spark-class"
    own = {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_DAEMON_MEMORY": "512m",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    daemons = {
        "master": ["org.apache.spark.deploy.master.Master", "--port", port, "--webui-port", others[4]],
        **{
            f"worker{n}": [
                *("org.apache.spark.deploy.worker.Worker", url, "--port", others[n], "--webui-port", others[2 + n]),
                *("--cores", 1, "--memory", "2g", "--work-dir", folder / f"work{n}"),
            ]
            for n in (0, 1)
        },
    }
    with ExitStack() as stack:
        for name, command in daemons.items():
            probe = partial(connect, command[command.index("--port") + 1])
            pin = ["taskset", "--cpu-list", name[-1]] if pinned and name != "master" else []
            stack.enter_context(
                running(name, [*pin, launcher, *command, "--host", HOST], folder, probe, dict(environment) | own)
            )
        yield url


def without_this_python():
    """So that neither the driver nor an executor can find icelift but in the shipped archive."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYSPARK", "VIRTUAL_ENV"))}
    return kept | {"PATH": os.pathsep.join(p for p in os.environ["PATH"].split(os.pathsep) if ".venv" not in p)}
