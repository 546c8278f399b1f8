"""The classes in `java`, compiled by the Janino that Spark ships, so that they fit whatever Spark is running."""

from __future__ import annotations

import atexit
import shutil
import tempfile
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

from icelift.spark.internals import java_context, jvm_of
from icelift.spark.launch import has_class, is_local

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_jars: dict[str, Path] = {}
_sent: set[tuple[Path, str]] = set()  # with the application whose executors have it
_LOCK = threading.Lock()


def install(spark: SparkSession, witness: str, folders: Sequence[str]) -> None:
    """On the driver and the executors. `witness` is one of the classes whose sources are in these folders."""
    jvm, context = jvm_of(spark), spark.sparkContext
    with _LOCK:
        if witness not in _jars and has_class(spark, witness):
            return  # another Python of this JVM has done it, and Janino would mix its classes up with new ones
        jar = _jars[witness] = _jars.get(witness) or _built(jvm, folders)
        if not has_class(spark, witness):
            add_to_driver(spark, str(jar))
        if not is_local(spark) and (jar, context.applicationId) not in _sent:
            java_context(context).addJar(jar.as_uri())
            _sent.add((jar, context.applicationId))


def add_to_driver(spark: SparkSession, jar: str) -> None:
    """To the first of Spark's loaders, which local tasks share. ADD JAR gives the thread a later one."""
    jvm = jvm_of(spark)
    thread, kind = jvm.Thread.currentThread(), jvm.Class.forName("org.apache.spark.util.MutableURLClassLoader")
    loader = current = thread.getContextClassLoader()
    if not kind.isInstance(loader):  # a platform's own, which takes no jar
        no_jars = jvm.java.lang.reflect.Array.newInstance(jvm.Class.forName("java.net.URL"), 0)
        thread.setContextClassLoader(loader := jvm.org.apache.spark.util.MutableURLClassLoader(no_jars, current))
    while is_local(spark) and kind.isInstance(loader.getParent()):
        loader = loader.getParent()
    loader.addURL(jvm.java.io.File(jar).toURI().toURL())


def _built(jvm: Any, folders: Sequence[str]) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="icelift-classes-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # an executor may join, and ask for it, at any time
    with ZipFile(jar := folder / f"icelift-{folders[0]}.jar", "w") as archive:
        for name, content in _compiled(jvm, _sources(folders)).items():
            archive.writestr(name, content)
    return jar


def _sources(folders: Sequence[str]) -> dict[str, str]:
    listed = (file for folder in folders for file in (files(__package__) / "java" / folder).iterdir())
    return {file.name: file.read_text() for file in listed if file.name.endswith(".java")}


def _compiled(jvm: Any, sources: dict[str, str]) -> dict[str, bytes]:
    loader = jvm.Thread.currentThread().getContextClassLoader()
    resources = jvm.org.codehaus.commons.compiler.util.resource
    kind = loader.loadClass("org.codehaus.commons.compiler.util.resource.Resource")
    units, classes = jvm.java.lang.reflect.Array.newInstance(kind, len(sources)), jvm.java.util.HashMap()
    for index, (name, text) in enumerate(sources.items()):
        units[index] = resources.StringResource(name, text)
    compiler = jvm.org.codehaus.janino.Compiler()
    compiler.setTargetVersion(8)
    compiler.setIClassLoader(jvm.org.codehaus.janino.ClassLoaderIClassLoader(loader))
    compiler.setClassFileFinder(resources.ResourceFinder.EMPTY_RESOURCE_FINDER)
    compiler.setClassFileCreator(resources.MapResourceCreator(classes))
    compiler.compile(units)
    return {name: bytes(classes[name]) for name in classes}
