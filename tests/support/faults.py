"""Stopping a command at a chosen write to storage or to a catalog, as a kill would.

As a script, it runs icelift and sends itself SIGKILL: python -m support.faults WRITE ARGUMENTS...
"""

import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from botocore.client import BaseClient
from hive_metastore.ThriftHiveMetastore import Client
from sqlalchemy.orm import Session

import icelift
from icelift.spark import isolation
from icelift.storage.local import LocalStorage
from support.hive_tables import GlueTables


class Killed(BaseException):
    pass


@contextmanager
def watching(before_write, *, spark=True):
    """Calls `before_write` with a name that is the same in every run, such as ("write ledgers/#.parquet", 1)."""
    counts = Counter()

    def watch(owner, method, describe):
        original = getattr(owner, method)

        def watched(self, *arguments, **keywords):
            if kind := describe(*arguments):
                counts[kind] += 1
                before_write((kind, counts[kind]))
            return original(self, *arguments, **keywords)

        patches.setattr(owner, method, watched)

    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(isolation, "isolated", lambda work, *arguments: work(*arguments))  # so Arrow's writes count too
        watch(LocalStorage, "write", lambda path, _: f"write {_pattern(path)}")
        watch(LocalStorage, "write_from", lambda path, _: f"write {_pattern(path)}")
        watch(LocalStorage, "create", lambda path, _: f"create {_pattern(path)}")
        watch(LocalStorage, "move", lambda _, to: f"move {_pattern(to)}")
        watch(LocalStorage, "delete", lambda _: "delete")
        watch(LocalStorage, "delete_folder", lambda path: f"delete {_pattern(path)}")
        watch(Session, "commit", lambda: "commit")
        watch(BaseClient, "_make_api_call", lambda call, _: not call.startswith(("Get", "List", "BatchGet")) and call)
        for method in filter(re.compile("(alter|add|drop|create)_(table|partition)").match, vars(Client)):
            watch(Client, method, lambda *_, method=method: method)
        if spark:
            from pyspark.sql.readwriter import DataFrameWriter, DataFrameWriterV2

            watch(DataFrameWriter, "save", lambda *_: "spark save")
            watch(DataFrameWriterV2, "append", lambda: "spark append")
        yield


def _pattern(path):
    return re.sub(r"[0-9a-f-]{5,}|\d+", "#", "/".join(path.split("/")[-2:]))


def run_until_new_write(command, passed):
    """Stops at the first write that is not in `passed`, and lets no clean-up write either. Gives it, or None."""
    stopped = []

    def before_write(write):
        if stopped or write not in passed:
            stopped.append(write)
            raise Killed

    with watching(before_write):
        try:
            assert command() == 0
        except Killed:
            return stopped[0]
    assert not stopped
    return None


def stop_at_every_write(live, command, check_midway, check_end, *, afresh):
    """Each run gets one write further. With `afresh`, each stop is also rerun to the end, and then all is reset."""
    passed, reset = [], checkpoint(live) if afresh else None
    while write := run_until_new_write(command, passed):
        passed.append(write)
        check_midway()
        if afresh:
            assert command() == 0, write
            check_end()
            reset()
    check_end()
    return [kind for kind, _ in passed]


def checkpoint(live):
    """Gives a function that puts the files and the catalog back as they are now."""
    copies = Path(tempfile.mkdtemp(dir=live.lake.folder))
    folders = {folder: copies / folder.name for folder in (live.lake.source, live.lake.warehouse)}
    for folder, copy in folders.items():
        folder.mkdir(exist_ok=True)
        shutil.copytree(folder, copy)
    tables = getattr(live, "tables", None)
    reset_catalog = tables and (_glue_checkpoint if isinstance(tables, GlueTables) else _metastore_checkpoint)(live)

    def reset():
        if reset_catalog:
            reset_catalog()
        for folder, copy in folders.items():
            if _files(folder) != _files(copy):  # icelift would doubt a source whose files had all been touched
                shutil.rmtree(folder)
                shutil.copytree(copy, folder)

    return reset


def _files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def _metastore_checkpoint(live):
    with live.tables.client() as client:
        saved = [
            (client.get_table(live.database, n), client.get_partitions(live.database, n, -1)) for n in live.names()
        ]

    def reset():
        with live.tables.client() as client:
            for name in live.names():
                client.drop_table(live.database, name, False)
            for table, partitions in saved:
                client.create_table(table)
                client.add_partitions(partitions)

    return reset


def _glue_checkpoint(live):
    glue, database = live.tables.glue, {"DatabaseName": live.database}

    def writable(entry, shape):
        return {key: value for key, value in entry.items() if key in glue.meta.service_model.shape_for(shape).members}

    def partitions(name):
        pages = glue.get_paginator("get_partitions").paginate(**database, TableName=name)
        return [writable(partition, "PartitionInput") for page in pages for partition in page["Partitions"]]

    def indexes(name):
        found = glue.get_partition_indexes(**database, TableName=name)["PartitionIndexDescriptorList"]
        return [{"IndexName": index["IndexName"], "Keys": [key["Name"] for key in index["Keys"]]} for index in found]

    tables = glue.get_tables(**database)["TableList"]
    saved = [(writable(t, "TableInput"), partitions(t["Name"]), indexes(t["Name"])) for t in tables]

    def reset():
        for name in live.names():
            glue.delete_table(**database, Name=name)
        for table, own, indexed in saved:
            keys = table.get("PartitionKeys") or [{"Name": "p", "Type": "int"}]  # partitions cannot be made without
            glue.create_table(**database, TableInput=table | {"PartitionKeys": keys}, PartitionIndexes=indexed)
            glue.batch_create_partition(**database, TableName=table["Name"], PartitionInputList=own)
            glue.update_table(**database, TableInput=table)

    return reset


if __name__ == "__main__":
    with watching(
        lambda write: f"{write[0]} {write[1]}" == sys.argv[1] and os.kill(os.getpid(), signal.SIGKILL), spark=False
    ):
        sys.exit(icelift.main(sys.argv[2:]))
