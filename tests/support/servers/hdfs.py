"""HDFS from Hadoop's mini cluster. ICELIFT_HDFS names a folder with its jars and libhdfs.so."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from icelift.storage import Stores
from support.servers.metastore import JVM_OPTIONS
from support.servers.process import HOST, free_ports, running


@contextmanager
def hdfs(folder):
    """Gives the cluster's URI."""
    if not os.environ.get("ICELIFT_HDFS"):
        pytest.skip("Set ICELIFT_HDFS to a folder with libhdfs.so and the jars of hadoop-client-minicluster.")
    folder, java_home = Path(folder).resolve(), Path(_libhdfs_environment()["JAVA_HOME"])
    classpath = _libhdfs_environment()["CLASSPATH"]
    [port] = free_ports(1)
    uri = f"hdfs://{HOST}:{port}"
    command = [java_home / "bin/java", *JVM_OPTIONS, "-cp", classpath, Path(__file__).with_name("Hdfs.java")]
    with running("hdfs", [*command, folder / "data", port], folder, (folder / "ready").stat):
        # libhdfs reads these when it starts its JVM. Spark's JVM must not inherit them.
        with pytest.MonkeyPatch.context() as patch:
            for name, value in _libhdfs_environment().items():
                patch.setenv(name, value)
            Stores().at(uri).is_folder(uri)
        yield uri


@contextmanager
def hdfs_on_executors(spark):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spark.sparkContext, "environment", spark.sparkContext.environment | _libhdfs_environment())
        yield


def _libhdfs_environment():
    installed = Path(os.environ["ICELIFT_HDFS"]).resolve()
    return {
        "ARROW_LIBHDFS_DIR": str(installed),
        "JAVA_HOME": os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parents[1]),
        "CLASSPATH": os.pathsep.join(map(str, installed.glob("*.jar"))),
        "LIBHDFS_OPTS": " ".join([*JVM_OPTIONS, "-Xrs"]),
    }
