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
    folder, installed = Path(folder).resolve(), Path(os.environ["ICELIFT_HDFS"]).resolve()
    java_home = Path(os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1])
    classpath = os.pathsep.join(map(str, installed.glob("*.jar")))
    [port] = free_ports(1)
    uri = f"hdfs://{HOST}:{port}"
    command = [java_home / "bin/java", *JVM_OPTIONS, "-cp", classpath, Path(__file__).with_name("Hdfs.java")]
    with running("hdfs", [*command, folder / "data", port], folder, (folder / "ready").stat):
        # libhdfs reads these when it starts its JVM. Spark's JVM must not inherit them.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ARROW_LIBHDFS_DIR", str(installed))
            patch.setenv("JAVA_HOME", str(java_home))
            patch.setenv("CLASSPATH", classpath)
            patch.setenv("LIBHDFS_OPTS", " ".join([*JVM_OPTIONS, "-Xrs"]))
            Stores().at(uri).is_folder(uri)
        yield uri
